"""Each kind of decoder, with LiteRT's graphs for its network."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zoo._core.numpy_ops import log_softmax
from zoo.config import ModelConfig
from zoo.decoding.methods.autoregressive import LeftToRight
from zoo.decoding.methods.base import Decoding, Memory
from zoo.decoding.methods.non_autoregressive import FromFrames, LengthFirst, OnCanvas, WithBlanks
from zoo.decoding.search import RowStep, Step, pick
from zoo.lite.caches import Cache, Projection
from zoo.lite.library import Buffer, several
from zoo.lite.positions import Positions, hiding
from zoo.lite.session import Session

Array = np.ndarray


class Embedding:
    """As `TokenEmbedding`."""

    def __init__(self, session: Session, config: ModelConfig, graph: str = "embed") -> None:
        self._session, self._config, self._graph = session, config, graph

    def __call__(self, inputs: Array, reverse: bool = False) -> Array:
        if reverse:
            return self.output_projection()(inputs)
        ids = inputs.ravel().clip(0)  # Padding may be -1.
        shape = (*inputs.shape, self._config.hidden_dim)
        return self._session.apply(self._graph, "states", shape, ids=ids)

    def output_projection(self) -> Callable[[Array], Array]:
        return dense(self._session, "logits", self._config.vocabulary_size)


def dense(session: Session, graph: str, size: int) -> Callable[[Array], Array]:
    return lambda x: session.apply(
        graph, "logits", (*x.shape[:-1], size), states=x.reshape(-1, x.shape[-1])
    )


class _Network(Decoding):
    def __init__(self, session: Session, config: ModelConfig) -> None:
        self.config, self.embedding, self._session = config, Embedding(session, config), session
        self._positions = Positions(session, config, "decoder", self.causal)
        self._head_dim = config.head_dim or config.hidden_dim // config.num_heads
        self._parts = 2 * config.num_decoder_layers  # keys and values
        self._projection: Projection | None = None
        self._attention: list[Array] | None = None

    def project(self, memory: Memory) -> Projection:
        """The last is kept, since a program may pass over one memory several times."""
        if not (self._projection and self._projection.states is memory.states):
            self._projection, (rows, length) = None, memory.mask.shape
            shape = (rows, self.config.num_heads, length, self._head_dim)
            outputs = {f"memory_{i}": x for i, x in enumerate(several(self._parts, shape))}
            self._session.run("project", {"states": memory.states}, outputs)
            self._projection = Projection(memory.states, outputs)
        return self._projection

    def forget(self) -> None:
        self._projection = None

    def cross_attention(self, run: Callable[[], Any]) -> list[Array]:
        found: list[Array] = []
        self._attention = found
        try:
            run()
        finally:
            self._attention = None
        return found

    def _decode(
        self,
        states: Array,
        memory: Memory,
        rows: list[int],
        inputs: dict[str, Any],
        outputs: dict[str, Buffer],
    ) -> Array:
        """A pass for those `rows` of the memory."""
        given, decoded = Buffer.of(states), Buffer.empty(*states.shape)
        folded = Buffer(given.array.reshape(len(rows), -1, states.shape[-1]))
        inputs |= {
            "states": given,
            "folded": folded,
            "memory_bias": hiding(memory.mask[rows, None]),
        }
        inputs |= self.project(memory).inputs(rows)
        if self._attention is not None:
            shape = (len(rows), self.config.num_heads, folded.array.shape[1], memory.mask.shape[1])
            for layer in range(self.config.num_decoder_layers):
                outputs[f"weights_{layer}"] = Buffer.empty(*shape)
                self._attention.append(outputs[f"weights_{layer}"].array)
        self._session.run(
            "attend" if self._attention else "decode", inputs, outputs | {"decoded": decoded}
        )
        return decoded.array


class _LeftToRight(LeftToRight, _Network):
    def read(self, tokens: Array, memory: Memory) -> Array:
        return self._read(tokens, memory, list(range(len(memory.mask))))

    def start(self, memory: Memory, paths: int, length: Any) -> tuple[RowStep, Cache]:
        def for_rows(rows: Array | None) -> Step:
            own = list(range(len(memory.mask))) if rows is None else rows.tolist()

            def step(tokens: Array, cache: Cache, index: Array) -> tuple[Array, Cache]:
                states = self._read(tokens, memory, own, cache, index)
                return self.embedding(states, reverse=True), cache

            return step

        return RowStep(for_rows), self._cache(len(memory.mask) * paths)

    def aligned(
        self, memory: Memory, prompt: Array, tokens: Array, heads: Sequence[Sequence[int]]
    ) -> tuple[Array, Array]:
        """Row by row, and without padding: each takes more memory than a whole search."""
        log_probs, lead = np.zeros(tokens.shape, "float32"), prompt.shape[1] - 1
        weights = np.zeros((len(heads), *tokens.shape, memory.mask.shape[1]), "float32")

        def align(row: int, own: Array) -> None:
            read, states = np.r_[prompt[row], own[:-1]][None], []
            layers = self.cross_attention(lambda: states.append(self._read(read, memory, [row])))
            weights[:, row, : len(own)] = [layers[layer][0, head, lead:] for layer, head in heads]
            logits = self.embedding(states[0][:, lead:], reverse=True)
            log_probs[row, : len(own)] = pick(log_softmax(logits), own[None])

        for row, own in enumerate(tokens):
            align(row, own[: np.sum(own != self.config.end_id) + 1])
        return log_probs, weights

    def _cache(self, rows: int) -> Cache:
        return Cache(self._parts, rows, self.config.num_heads, self._head_dim)

    def _read(
        self,
        tokens: Array,
        memory: Memory,
        rows: list[int],
        kept: Cache | None = None,
        index: Any = 0,
    ) -> Array:
        cache, (height, count) = kept or self._cache(len(tokens)), tokens.shape
        start, steps, slots = (
            np.reshape(index, (-1, 1)),
            np.arange(count),
            np.arange(cache.shape[2]),
        )
        places = start + steps
        inputs = cache.inputs | {
            "bias": self._positions.bias(steps[None], steps, steps <= steps[None, :, None]),
            "identity": np.eye(count)[None, None],
            "cache_bias": self._positions.bias(places, slots, slots < start[..., None]),
        }
        new = Buffer.empty(height, self._parts * self.config.num_heads, count, self._head_dim)
        states = self._positions.added(self.embedding(tokens), places)
        states = self._decode(states, memory, rows, inputs, {"new": new})
        if kept:
            kept.write(new.array, places)
        return states


class _OnCanvas(OnCanvas, _Network):
    def read(self, inputs: Array, memory: Memory, real: Array, projected: Any) -> Array:
        slots, rows = np.arange(real.shape[1]), list(range(len(memory.mask)))
        bias = self._positions.bias(slots[None], slots, real[:, None])
        return self._decode(
            self._positions.added(inputs, slots[None]), memory, rows, {"bias": bias}, {}
        )


class _LengthFirst(LengthFirst, _OnCanvas):
    def __init__(self, session: Session, config: ModelConfig) -> None:
        super().__init__(session, config)
        self.length_head = dense(session, "length_head", 2 * config.length_range)


class _WithBlanks(WithBlanks, _OnCanvas):
    pass


class _FromFrames(FromFrames, _Network):
    pass


DECODERS: dict[str, type[_Network]] = {
    "autoregressive": _LeftToRight,
    "parallel": _LengthFirst,
    "ctc": _WithBlanks,
    "none": _FromFrames,
}
