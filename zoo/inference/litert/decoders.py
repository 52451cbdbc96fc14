"""The decoders of a converted model. They call LiteRT's graphs, on NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zoo._core.numpy_ops import log_softmax
from zoo._core.positions import distance_buckets, relative_bias, rotary_waves, sinusoids
from zoo.config import ModelConfig
from zoo.decoding.methods.autoregressive import Autoregressive
from zoo.decoding.methods.base import DecodingMethod, Memory
from zoo.decoding.methods.language_model import LanguageModel
from zoo.decoding.methods.non_autoregressive import (
    CTC,
    EncoderOnlyCTC,
    LengthPredicting,
    NonAutoregressive,
)
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.search import RowStep, Step, pick
from zoo.inference.litert.c_api import Buffer, several
from zoo.inference.litert.caches import Cache, Projection
from zoo.inference.litert.flatbuffer import ANY, Value
from zoo.inference.litert.layers import Layers
from zoo.inference.litert.session import LiteSession

Array = np.ndarray

_OPEN = (ANY,) * 5
_HEADS_FIRST, _LENGTH_FIRST = [0, 2, 3, 1, 4], [0, 3, 1, 2, 4]


class Positions:
    def __init__(self, session: LiteSession, config: ModelConfig, stack: str, causal: bool) -> None:
        self._config = config
        if config.positions in ("learned", "relative"):
            shape = position_table(config, stack)
            self._table = session.apply(
                f"{stack}_positions", "rows", shape, ids=np.arange(shape[0])
            )
        if config.positions == "relative":
            self._buckets = distance_buckets(
                config.relative_buckets, config.relative_max_distance, not causal
            )

    def added(self, states: np.ndarray, places: np.ndarray) -> np.ndarray:
        """`places` is `[1 or rows, length]`."""
        config, places = self._config, places + self._config.first_position
        if config.positions == "learned":
            # A search that checks a draft looks past its last position, and ignores what it finds.
            return states + self._table.take(places, axis=0, mode="clip")
        if config.positions == "sinusoid":
            return states + sinusoids(places, config.hidden_dim, config.sinusoids)
        return states

    def bias(self, queries: np.ndarray, keys: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """For the positions of `queries` `[1 or rows, n]`, and `visible` `[.., 1 or n, keys]`."""
        if self._config.positions == "relative":
            return hiding(visible) + relative_bias(self._table, self._buckets, queries, keys)
        return hiding(visible)


def hiding(visible: np.ndarray) -> np.ndarray:
    return ~visible[:, None] * np.float32(IMPOSSIBLE)


def position_table(config: ModelConfig, stack: str) -> tuple[int, int]:
    """Its shape, for learned or relative positions."""
    if config.positions == "relative":
        return config.relative_buckets, config.num_heads
    hears = stack == "encoder" and config.source == "audio"
    return config.frames(config.max_samples) if hears else config.max_length, config.hidden_dim


class Embedding:
    """As `TokenEmbedding`."""

    def __init__(self, session: LiteSession, config: ModelConfig, graph: str = "embed") -> None:
        self._session, self._config, self._graph = session, config, graph

    def __call__(self, inputs: Array, reverse: bool = False) -> Array:
        if reverse:
            return self.output_projection()(inputs)
        ids = inputs.ravel().clip(0)  # Padding may be -1.
        shape = (*inputs.shape, self._config.hidden_dim)
        return self._session.apply(self._graph, "states", shape, ids=ids)

    def output_projection(self) -> Callable[[Array], Array]:
        return dense(self._session, "logits", self._config.vocabulary_size)


def dense(session: LiteSession, graph: str, size: int) -> Callable[[Array], Array]:
    return lambda x: session.apply(
        graph, "logits", (*x.shape[:-1], size), states=x.reshape(-1, x.shape[-1])
    )


class _Network(DecodingMethod):
    def __init__(self, session: LiteSession, config: ModelConfig) -> None:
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


class _Autoregressive(Autoregressive, _Network):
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


class _NonAutoregressive(NonAutoregressive, _Network):
    def read(self, inputs: Array, memory: Memory, real: Array, projected: Any) -> Array:
        slots, rows = np.arange(real.shape[1]), list(range(len(memory.mask)))
        bias = self._positions.bias(slots[None], slots, real[:, None])
        return self._decode(
            self._positions.added(inputs, slots[None]), memory, rows, {"bias": bias}, {}
        )


class _LengthPredicting(LengthPredicting, _NonAutoregressive):
    def __init__(self, session: LiteSession, config: ModelConfig) -> None:
        super().__init__(session, config)
        self.length_head = dense(session, "length_head", 2 * config.length_range)


class _CTC(CTC, _NonAutoregressive):
    pass


class _EncoderOnlyCTC(EncoderOnlyCTC, _Network):
    pass


DECODERS: dict[str, type[_Network]] = {
    "autoregressive": _Autoregressive,
    "parallel": _LengthPredicting,
    "ctc": _CTC,
    "none": _EncoderOnlyCTC,
}


def decode_graph(net: Layers) -> dict[str, Value]:
    """Each block reads two `cache_` inputs: keys, values. The caller adds the `new` ones."""
    graph, config, size = net.graph, net.config, net.head_dim
    shared = config.num_key_value_heads or net.heads
    inputs, group, new = (
        graph.input("states", ANY, ANY, net.width),
        net.heads // shared,
        list[Value](),
    )
    layouts = {count: net.layout(inputs, shared, count, size) for count in {group, 1}}
    bias, cache_bias, identity = (
        graph.input(x, *_OPEN) for x in ("bias", "cache_bias", "identity")
    )
    names = ("cosines", "sines") if config.positions == "rotary" else ()
    waves = [graph.input(name, ANY, 1, 1, ANY, size) for name in names]

    def heads(name: str, states: Value, count: int, factor: float = 1.0) -> Value:
        flat = net.dense(name, states, shared * count, size, bias=config.use_bias, factor=factor)
        split = graph.op("RESHAPE", [flat, layouts[count]], (ANY, ANY, shared, count, size))
        return net.permute(split, _HEADS_FIRST)

    def rotated(values: Value) -> Value:
        if not waves:
            return values
        swapped = net.join([net.part(values, 4, x, size // 2) for x in (size // 2, 0)], 4)
        return net.each(
            "ADD", net.each("MUL", values, waves[0]), net.each("MUL", swapped, waves[1])
        )

    def attend(name: str, states: Value) -> Value:
        factor = size**-0.5 if config.score == "scaled_dot" else 1.0
        query = rotated(heads(f"{name}.query", states, group, factor))
        keys, values = rotated(heads(f"{name}.key", states, 1)), heads(f"{name}.value", states, 1)
        old = [graph.input(f"cache_{len(new) + i}", ANY, shared, 1, ANY, size) for i in (0, 1)]
        new.extend((keys, values))
        parts = [(*old, cache_bias), (keys, net.join([values] * group, 2), bias)]
        context = net.permute(net.attend_to_parts(query, parts, identity), _LENGTH_FIRST)
        flat, axes = net.reshape(context, ANY, net.heads * size), (net.heads, size)
        return net.dense(f"{name}.output", flat, net.width, inputs=axes, bias=config.use_bias)

    def block(name: str, states: Value) -> Value:
        return net.residual(f"{name}.self_attention", states, attend)

    decoded = net.stack("decoder", inputs, config.num_decoder_layers, block)
    return {"decoded": decoded, "new": net.join(new, 1)}


class LiteLanguageModel(LanguageModel):
    def __init__(self, session: LiteSession, config: ModelConfig, embedding: Any) -> None:
        self.config, self.embedding, self._session = config, embedding, session
        self._positions = Positions(session, config, "decoder", causal=True)
        self._head_dim = config.head_dim or config.hidden_dim // config.num_heads
        self._heads = config.num_key_value_heads or config.num_heads

    def forget(self) -> None:
        """It keeps nothing between programs."""

    def empty_cache(self, rows: int, length: Any) -> Cache:
        parts = 2 * self.config.num_decoder_layers
        return Cache(parts, rows, self._heads, self._head_dim, grouped=True)

    def read_on(
        self, states: np.ndarray, first: np.ndarray, cache: Any, slot: Any
    ) -> tuple[np.ndarray, Any]:
        (rows, count, _), config = states.shape, self.config
        held, steps = cache or self.empty_cache(rows, 0), np.arange(count)
        start, first, old = np.reshape(slot, (-1, 1)), first[:, None], np.arange(held.shape[2])
        slots = start + steps
        # Each token may see itself, so that padding too has something to attend to.
        sees = (steps <= steps[:, None]) & (slots >= first)[:, None] | np.eye(count, dtype=bool)
        inputs = held.inputs | {
            "states": self._positions.added(states, slots - first),
            "bias": hiding(sees)[:, None],
            "cache_bias": hiding(((old >= first) & (old < start))[:, None])[:, None],
            "identity": np.eye(count, dtype="float32")[None, None, None],
        }
        if config.positions == "rotary":
            waves = rotary_waves(slots - first, self._head_dim, config.rotary_wavelength)
            inputs |= {"cosines": waves[0][:, None, None], "sines": waves[1][:, None, None]}
        shape = (rows, 2 * config.num_decoder_layers * self._heads, 1, count, self._head_dim)
        outputs = {"decoded": Buffer.empty(*states.shape), "new": Buffer.empty(*shape)}
        self._session.run("decode", inputs, outputs)
        if cache:
            cache.write(outputs["new"].array, slots)
        return outputs["decoded"].array, cache
