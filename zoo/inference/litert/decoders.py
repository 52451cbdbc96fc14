"""The decoders of a converted model: each is a `DecodingMethod` that calls LiteRT's graphs."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zoo._core.counting import counts_from, windows
from zoo._core.numpy_ops import log_softmax
from zoo._core.ops import on_numpy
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
from zoo.inference.litert import look_ahead
from zoo.inference.litert.attention import Attention, Part
from zoo.inference.litert.c_api import Buffer, empty_buffers
from zoo.inference.litert.caches import CrossAttentionCache, KVCache
from zoo.inference.litert.flatbuffer import ANY, Value
from zoo.inference.litert.layers import Layers
from zoo.inference.litert.session import LiteSession

Array = np.ndarray

_ANY_5D = (ANY,) * 5
_HEADS_FIRST, _LENGTH_FIRST = [0, 2, 3, 1, 4], [0, 3, 1, 2, 4]


class Positions:
    def __init__(self, session: LiteSession, config: ModelConfig, stack: str, causal: bool) -> None:
        self._config = config
        if config.positions in ("learned", "relative"):
            shape = position_table_shape(config, stack)
            self._table = session.apply(
                f"{stack}_positions", "rows", shape, ids=np.arange(shape[0])
            )
        if config.positions == "relative":
            self._buckets = distance_buckets(
                config.relative_buckets, config.relative_max_distance, not causal
            )

    def add_to(self, states: Array, positions: Array) -> Array:
        """Adds any absolute position embeddings, for `positions` of shape `[1 or rows, length]`."""
        config = self._config
        positions = positions + config.first_position
        if config.positions == "learned":
            # Verifying a draft may read past the table's end. Those results are discarded.
            return states + self._table.take(positions, axis=0, mode="clip")
        if config.positions == "sinusoid":
            return states + sinusoids(positions, config.hidden_dim, config.sinusoids)
        return states

    def bias(self, queries: Array, keys: Array, visible: Array) -> Array:
        """Returns the attention bias: the mask `visible`, `[.., 1 or n, keys]`, plus any relative
        bias between the positions of `queries`, `[1 or rows, n]`, and of `keys`."""
        if self._config.positions == "relative":
            return mask_bias(visible) + relative_bias(self._table, self._buckets, queries, keys)
        return mask_bias(visible)


def mask_bias(visible: Array) -> Array:
    return ~visible[:, None] * np.float32(IMPOSSIBLE)


def position_table_shape(config: ModelConfig, stack: str) -> tuple[int, int]:
    if config.positions == "relative":
        return config.relative_buckets, config.num_heads
    if stack == "encoder" and config.source == "audio":
        return config.frames(config.max_samples), config.hidden_dim
    return config.max_length, config.hidden_dim


class Embedding:
    """The counterpart of `TokenEmbedding`: ids to vectors or, with `reverse`, states to logits."""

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


class _BatchState(threading.local):
    """What a decoder holds for the batch that this thread is running."""

    projection: CrossAttentionCache | None = None
    attention: list[Array] | None = None


class _LiteDecoder(DecodingMethod):
    def __init__(self, session: LiteSession, config: ModelConfig) -> None:
        self.config, self._session = config, session
        self.embedding = Embedding(session, config)
        self._positions = Positions(session, config, "decoder", self.causal)
        self._head_dim = config.head_dim or config.hidden_dim // config.num_heads
        self._parts = 2 * config.num_decoder_layers  # keys and values
        self._batch = _BatchState()

    def project(self, memory: Memory) -> CrossAttentionCache:
        """Returns the cross-attention KV cache, which is kept for further passes over `memory`."""
        batch = self._batch
        if not (batch.projection and batch.projection.states is memory.states):
            batch.projection = None  # This frees the old cache before the new one is allocated.
            rows, length = memory.mask.shape
            shape = (rows, self.config.num_heads, length, self._head_dim)
            outputs = {f"memory_{i}": x for i, x in enumerate(empty_buffers(self._parts, shape))}
            self._session.run("project", {"states": memory.states}, outputs)
            outputs["memory_bias"] = Buffer.of(mask_bias(memory.mask[:, None]))
            batch.projection = CrossAttentionCache(memory.states, outputs)
        return batch.projection

    def forget(self) -> None:
        self._batch.projection = None

    def cross_attention(self, run: Callable[[], Any]) -> list[Array]:
        weights: list[Array] = []
        self._batch.attention = weights
        try:
            run()
        finally:
            self._batch.attention = None
        return weights

    def _decode(
        self,
        graph: str,
        states: Array,
        memory: Memory,
        rows: list[int],
        inputs: dict[str, Any],
        outputs: dict[str, Buffer],
    ) -> Array:
        """Runs the decoder's blocks once over `states`, attending to these `rows` of `memory`."""
        given, decoded = Buffer.of(states), Buffer.empty(*states.shape)
        inputs |= {"states": given} | self.project(memory).inputs(rows)
        if self._batch.attention is not None:
            graph, queries = "attend", states[..., 0].size // len(rows)
            shape = (len(rows), self.config.num_heads, queries, memory.mask.shape[1])
            for layer in range(self.config.num_decoder_layers):
                outputs[f"weights_{layer}"] = Buffer.empty(*shape)
                self._batch.attention.append(outputs[f"weights_{layer}"].array)
        if graph != "single_step":
            inputs["folded"] = Buffer(given.array.reshape(len(rows), -1, states.shape[-1]))
        self._session.run(graph, inputs, outputs | {"decoded": decoded})
        return decoded.array


class _Autoregressive(Autoregressive, _LiteDecoder):
    def __init__(self, session: LiteSession, config: ModelConfig) -> None:
        super().__init__(session, config)
        first = np.zeros((1, 1), int)
        with on_numpy():
            self._bias_for_itself = self._positions.bias(first, first[0], np.ones((1, 1, 1), bool))

    def read(self, tokens: Array, memory: Memory) -> Array:
        return self._read(tokens, memory, list(range(len(memory.mask))))

    def start(self, memory: Memory, paths: int, length: Any) -> tuple[RowStep, KVCache]:
        def for_rows(rows: Array | None) -> Step:
            sources = list(range(len(memory.mask))) if rows is None else rows.tolist()

            def step(tokens: Array, cache: KVCache, index: Array) -> tuple[Array, KVCache]:
                states = self._read(tokens, memory, sources, cache, index)
                return self.embedding(states, reverse=True), cache

            return step

        return RowStep(for_rows), self._cache(len(memory.mask) * paths)

    def start_greedy(self, memory: Memory, length: Any) -> tuple[RowStep, KVCache]:
        plain, cache = self.start(memory, 1, length)

        def for_rows(rows: Array | None) -> Step:
            # Only the search's own steps name their rows; a prompt is read without.
            if rows is None or len(rows) > 1 or not self._session.has("guess"):
                return plain.for_rows(rows)

            def read(tokens: Array, cache: KVCache, index: int) -> Array:
                return self._read(tokens, memory, rows.tolist(), cache, index)

            to_logits = self.embedding.output_projection()
            return look_ahead.looking_ahead(read, self._guess, to_logits, self.config.end_id)

        return RowStep(for_rows), cache

    def _guess(self, state: Array) -> int:
        ids = Buffer.of(np.zeros((1, look_ahead.CANDIDATES), int))
        logits = Buffer.empty(1, look_ahead.CANDIDATES, 1)
        self._session.run("guess", {"states": state[0]}, {"ids": ids, "logits": logits})
        return ids.array.item(logits.array.argmax())

    def aligned(
        self, memory: Memory, prompt: Array, tokens: Array, heads: Sequence[Sequence[int]]
    ) -> tuple[Array, Array]:
        """Aligns one unpadded row at a time, since a row takes more memory than a whole search."""
        log_probs = np.zeros(tokens.shape, "float32")
        lead = prompt.shape[1] - 1
        weights = np.zeros((len(heads), *tokens.shape, memory.mask.shape[1]), "float32")

        def align(row: int, target: Array) -> None:
            ids = np.r_[prompt[row], target[:-1]][None]
            states = []
            layers = self.cross_attention(lambda: states.append(self._read(ids, memory, [row])))
            weights[:, row, : len(target)] = [layers[i][0, head, lead:] for i, head in heads]
            logits = self.embedding(states[0][:, lead:], reverse=True)
            log_probs[row, : len(target)] = pick(log_softmax(logits), target[None])

        for row, target in enumerate(tokens):
            align(row, target[: np.sum(target != self.config.end_id) + 1])
        return log_probs, weights

    def _cache(self, rows: int) -> KVCache:
        return KVCache(self._parts, rows, self.config.num_heads, self._head_dim)

    def _read(
        self,
        tokens: Array,
        memory: Memory,
        rows: list[int],
        kept: KVCache | None = None,
        index: Any = 0,
    ) -> Array:
        """Decodes `tokens` from position `index`, and adds their keys and values to `kept`."""
        height, count = tokens.shape
        cache = kept or self._cache(height)
        start = np.reshape(index, (-1, 1))
        steps, slots = np.arange(count), np.arange(cache.shape[2])
        positions = start + steps
        cache_bias = self._positions.bias(positions, slots, slots < start[..., None])
        inputs = cache.inputs | {"cache_bias": cache_bias}
        graph = "decode"
        # An older export has no graphs for one token, and `decode` does their work more slowly.
        if count == 1 and self._batch.attention is None and self._session.has("single_step"):
            graph = "single_step" if height == len(rows) else "beam_step"
            inputs["bias"] = self._bias_for_itself
        else:
            inputs["bias"] = self._positions.bias(steps[None], steps, steps <= steps[None, :, None])
            inputs["identity"] = np.eye(count)[None, None]
        new = Buffer.empty(height, self._parts * self.config.num_heads, count, self._head_dim)
        states = self._positions.add_to(self.embedding(tokens), positions)
        states = self._decode(graph, states, memory, rows, inputs, {"new": new})
        if kept:
            kept.write(new.array, positions)
        return states


class _NonAutoregressive(NonAutoregressive, _LiteDecoder):
    def read(self, inputs: Array, memory: Memory, real: Array, projected: Any) -> Array:
        slots = np.arange(real.shape[1])
        bias = self._positions.bias(slots[None], slots, real[:, None])
        states = self._positions.add_to(inputs, slots[None])
        rows = list(range(len(memory.mask)))
        return self._decode("decode", states, memory, rows, {"bias": bias}, {})


class _LengthPredicting(LengthPredicting, _NonAutoregressive):
    def __init__(self, session: LiteSession, config: ModelConfig) -> None:
        super().__init__(session, config)
        self.length_head = dense(session, "length_head", 2 * config.length_range)

    def counts(self, memory: Memory) -> Array:
        logits = dense(self._session, "count", 1)(windows(memory.states, memory.mask))
        return counts_from(logits, memory.mask)


class _CTC(CTC, _NonAutoregressive):
    pass


class _EncoderOnlyCTC(EncoderOnlyCTC, _LiteDecoder):
    pass


DECODERS: dict[str, type[_LiteDecoder]] = {
    "autoregressive": _Autoregressive,
    "parallel": _LengthPredicting,
    "ctc": _CTC,
    "none": _EncoderOnlyCTC,
}


def decode_graph(net: Layers) -> dict[str, Value]:
    """Builds a language model's graph. Each block reads its cached keys and values from two
    `cache_` inputs, and the caller adds the `new` output to the KV cache."""
    graph, config, size = net.graph, net.config, net.head_dim
    kv_heads = config.num_key_value_heads or net.heads
    group = net.heads // kv_heads  # This many query heads share each key-value head.
    inputs = graph.input("states", ANY, ANY, net.width)
    new: list[Value] = []
    layouts = {count: net.layout(inputs, kv_heads, count, size) for count in {group, 1}}
    bias, cache_bias = graph.input("bias", *_ANY_5D), graph.input("cache_bias", *_ANY_5D)
    graph.input("identity", *_ANY_5D)
    names = ("cosines", "sines") if config.positions == "rotary" else ()
    waves = [graph.input(name, ANY, 1, 1, ANY, size) for name in names]

    def heads(name: str, states: Value, count: int, factor: float = 1.0) -> Value:
        flat = net.dense(name, states, kv_heads * count, size, bias=config.use_bias, factor=factor)
        split = graph.op("RESHAPE", [flat, layouts[count]], (ANY, ANY, kv_heads, count, size))
        return net.permute(split, _HEADS_FIRST)

    def rotated(values: Value) -> Value:
        if not waves:
            return values
        swapped = net.join([net.part(values, 4, x, size // 2) for x in (size // 2, 0)], 4)
        cosine_term = net.each("MUL", values, waves[0])
        return net.each("ADD", cosine_term, net.each("MUL", swapped, waves[1]))

    def attend(name: str, states: Value) -> Value:
        factor = size**-0.5 if config.score == "scaled_dot" else 1.0
        query = rotated(heads(f"{name}.query", states, group, factor))
        keys, values = rotated(heads(f"{name}.key", states, 1)), heads(f"{name}.value", states, 1)
        shape = (ANY, kv_heads, 1, ANY, size)
        old_keys, old_values = (graph.input(f"cache_{len(new) + i}", *shape) for i in (0, 1))
        new.extend((keys, values))
        cached = Part(old_keys, old_values, cache_bias)
        own = Part(keys, net.join([values] * group, 2), bias)
        context = net.permute(Attention(net).attend_with_cache(query, cached, own), _LENGTH_FIRST)
        flat = net.reshape(context, ANY, net.heads * size)
        axes = (net.heads, size)
        return net.dense(f"{name}.output", flat, net.width, inputs=axes, bias=config.use_bias)

    def block(name: str, states: Value) -> Value:
        return net.residual(f"{name}.self_attention", states, attend)

    decoded = net.stack("decoder", inputs, config.num_decoder_layers, block)
    return {"decoded": decoded, "new": net.join(new, 1)}


class LiteLanguageModel(LanguageModel):
    def __init__(self, session: LiteSession, config: ModelConfig, embedding: Embedding) -> None:
        self.config, self.embedding, self._session = config, embedding, session
        self._positions = Positions(session, config, "decoder", causal=True)
        self._head_dim = config.head_dim or config.hidden_dim // config.num_heads
        self._heads = config.num_key_value_heads or config.num_heads

    def forget(self) -> None:
        """Does nothing, since a language model has no cross-attention cache to free."""

    def empty_cache(self, rows: int, length: Any) -> KVCache:
        parts = 2 * self.config.num_decoder_layers
        return KVCache(parts, rows, self._heads, self._head_dim, grouped=True)

    def read_with_cache(
        self, states: Array, first: Array, cache: Any, slot: Any
    ) -> tuple[Array, Any]:
        config = self.config
        rows, count, _ = states.shape
        past = cache or self.empty_cache(rows, 0)
        start, first = np.reshape(slot, (-1, 1)), first[:, None]
        steps, old = np.arange(count), np.arange(past.shape[2])
        slots = start + steps
        # Each token may see itself, so that padding too has something to attend to.
        sees = (steps <= steps[:, None]) & (slots >= first)[:, None] | np.eye(count, dtype=bool)
        inputs = past.inputs | {
            "states": self._positions.add_to(states, slots - first),
            "bias": mask_bias(sees)[:, None],
            "cache_bias": mask_bias(((old >= first) & (old < start))[:, None])[:, None],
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
