"""A language model's graph, and the decoder that runs it.

Heads have two axes here, `[rows, shared heads, group, length, head_dim]`. Keys and values have a
group of one, which broadcasts, so the cache holds each of them once.
"""

from typing import Any

import numpy as np

from zoo._core.positions import rotary_waves
from zoo.config import ModelConfig
from zoo.decoding.methods.language_model import Continuing
from zoo.lite.caches import Cache
from zoo.lite.flatbuffer import ANY, Value
from zoo.lite.layers import Layers
from zoo.lite.library import Buffer
from zoo.lite.positions import Positions, hiding
from zoo.lite.session import Session

_OPEN = (ANY,) * 5
_HEADS_FIRST, _LENGTH_FIRST = [0, 2, 3, 1, 4], [0, 3, 1, 2, 4]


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


class LiteLanguageModel(Continuing):
    def __init__(self, session: Session, config: ModelConfig, embedding: Any) -> None:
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
