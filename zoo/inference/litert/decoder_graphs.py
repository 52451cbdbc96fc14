"""The LiteRT graphs of a decoder that attends to an encoder. `decoders.py` runs them.

Each block reads its cross-attention keys and values from two `memory_` inputs. A causal block also
reads two `cache_` inputs, and the caller adds the `new` output to that KV cache.
"""

import functools
from collections.abc import Callable

from zoo.config import ModelConfig
from zoo.decoding.methods import KINDS
from zoo.decoding.methods.autoregressive import Autoregressive
from zoo.inference.litert.attention import (
    Attention,
    OneQueryAttention,
    Part,
    rounded_query_or_key,
    rounded_values,
)
from zoo.inference.litert.flatbuffer import ANY, Value
from zoo.inference.litert.layers import Layers

Builder = Callable[[Layers], dict[str, Value]]


def decoder_graphs(config: ModelConfig) -> dict[str, Builder]:
    """Returns a function that builds each graph, by the graph's name.

    `decode` reads any number of tokens, and `attend` also returns its cross-attention weights. Two
    faster graphs read one token: `single_step` for one row of each source, and `beam_step` for
    several. Exports of format version 3 have a graph named `step`, so that name is taken.
    """
    graphs: dict[str, Builder] = {
        "project": _project,
        "decode": _decode,
        "attend": functools.partial(_decode, shows_attention=True),
    }
    if _is_causal(config):
        graphs["single_step"] = functools.partial(_decode, one_token=True, one_row=True)
        graphs["beam_step"] = functools.partial(_decode, one_token=True)
    return graphs


def _is_causal(config: ModelConfig) -> bool:
    return issubclass(KINDS[config.decoder], Autoregressive)


def _is_reproducible(net: Layers) -> bool:
    """Whether a step and a pass over a draft must agree to the last bit; see `attention.py`."""
    return net.weights.int8 and _is_causal(net.config)


def _heads(net: Layers, name: str, states: Value, layout: Value | None) -> Value:
    """Returns the queries, keys or values that `name` projects."""
    heads = net.split_heads(name, states, layout)
    if not _is_reproducible(net):
        return heads
    return (rounded_values if name.endswith("value") else rounded_query_or_key)(net, heads)


def _project(net: Layers) -> dict[str, Value]:
    """Builds the graph that projects the encoder's states into the cross-attention KV cache."""
    inputs = net.graph.input("states", ANY, ANY, net.width)
    states = net.reshape(inputs, ANY, net.width)
    layout = net.layout(inputs)
    blocks = [f"decoder.blocks.{i}" for i in range(net.config.num_decoder_layers)]
    names = [f"{block}.cross_attention.{part}" for block in blocks for part in ("key", "value")]
    return {f"memory_{i}": _heads(net, name, states, layout) for i, name in enumerate(names)}


def _decode(
    net: Layers, shows_attention: bool = False, one_token: bool = False, one_row: bool = False
) -> dict[str, Value]:
    """Builds the decoder's blocks. The input `folded` has the same states as `states`, with the
    rows of one source folded into its query axis."""
    graph, causal = net.graph, _is_causal(net.config)
    inputs = graph.input("states", ANY, ANY, net.width)
    layout = None if one_token else net.layout(inputs)
    folded = None if one_row else net.layout(graph.input("folded", ANY, ANY, net.width))
    names = ["bias", "memory_bias"]
    if causal:
        names += ["cache_bias"] if one_token else ["cache_bias", "identity"]
    biases = {name: graph.input(name, ANY, ANY, ANY, ANY) for name in names}
    few_queries = one_token or (causal and net.config.source == "audio" and not shows_attention)
    to_self = (OneQueryAttention if one_token else Attention)(net)
    to_source = (OneQueryAttention if one_row else Attention)(
        net, keys_first=few_queries, reproducible=_is_reproducible(net)
    )
    outputs: dict[str, Value] = {}
    new: list[Value] = []

    def cached(kind: str, name: str) -> Part:
        first = 2 * int(name.split(".")[2])  # The name starts with "decoder.blocks.<number>".
        shape = (ANY, net.heads, ANY, net.head_dim)
        keys, values = (graph.input(f"{kind}_{first + i}", *shape) for i in (0, 1))
        return Part(keys, values, biases[f"{kind}_bias"])

    def self_attention(name: str, states: Value) -> Value:
        parts = ("query", "key", "value")
        query, keys, values = (_heads(net, f"{name}.{x}", states, layout) for x in parts)
        own = Part(keys, values, biases["bias"])
        if not causal:
            return net.merge_heads(name, to_self.attend(query, own)[0])
        new.extend((keys, values))
        return net.merge_heads(name, to_self.attend_with_cache(query, cached("cache", name), own))

    def cross_attention(name: str, states: Value) -> Value:
        query = _heads(net, f"{name}.query", states, folded)
        context, weights = to_source.attend(query, cached("memory", name))
        if shows_attention:
            outputs[f"weights_{len(outputs)}"] = weights
        return net.merge_heads(name, context)

    def block(name: str, states: Value) -> Value:
        states = net.residual(f"{name}.self_attention", states, self_attention)
        return net.residual(f"{name}.cross_attention", states, cross_attention)

    outputs["decoded"] = net.stack("decoder", inputs, net.config.num_decoder_layers, block)
    return outputs | ({"new": net.join(new, 1)} if causal else {})
