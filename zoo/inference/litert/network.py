"""Writes a `Seq2Seq`'s network as LiteRT graphs, from its config and weights alone.

The graphs hold every layer with weights, and take any batch size and length. Positions, masks, KV
caches and the search are left to NumPy, so no option is baked in.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from zoo._core.counting import WINDOW
from zoo._core.spectrogram import SAMPLE_RATE
from zoo.config import Design
from zoo.decoding.methods import KINDS
from zoo.decoding.methods.non_autoregressive import LengthPredicting
from zoo.inference.litert import decoders, look_ahead
from zoo.inference.litert.attention import Attention, Part
from zoo.inference.litert.decoder_graphs import Builder, decoder_graphs
from zoo.inference.litert.decoders import position_table_shape
from zoo.inference.litert.flatbuffer import ANY, Constant, ModelFile, Value
from zoo.inference.litert.layers import Layers, Read, Weights, quantised

_HEADS_AT_ONCE = 2  # Over 30 s of audio, each head's scores take 9 MB.
_DEPTHWISE_SIZE = 9
_OUTLIER_GAIN = 6  # times the median
_FEW_TOKENS = 1024  # A smaller embedding table stays in float32, since int8 would save nothing.


def write_network(path: Path, design: Design, read: Read, int8: bool) -> None:
    config = design.config
    graphs: dict[str, Builder] = {
        "embed": functools.partial(_embed, "embedding", config.vocabulary_size),
        "logits": _logits,
    }
    if config.is_language_model:
        graphs["decode"] = decoders.decode_graph
    else:
        graphs["encode"] = functools.partial(_encode, design.convolutional)
    if size := config.source_vocabulary_size:
        graphs["embed_source"] = functools.partial(_embed, "source_embedding", size)
    if config.source == "audio":
        graphs["front_end"] = _from_waveform if config.convolutions else _from_features
    if not (config.is_encoder_only or config.is_language_model):
        graphs |= decoder_graphs(config)
    if "single_step" in graphs and not int8 and look_ahead.pays(config):
        graphs["guess"] = _guess
    if config.ctc_head:
        graphs["ctc_head"] = functools.partial(_head, "ctc_head", config.vocabulary_size)
    if config.counts_tokens:
        graphs["count"] = _count
    elif issubclass(KINDS[config.decoder], LengthPredicting):
        lengths = 2 * config.length_range
        graphs["length_head"] = functools.partial(_head, "decoder.length_head", lengths)
    for stack in ("decoder",) if config.is_language_model else ("encoder", "decoder"):
        if config.positions in ("learned", "relative"):
            graphs[f"{stack}_positions"] = functools.partial(_positions, stack)
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        file = ModelFile(spool)
        weights = Weights(file, read, int8)
        for name, add in graphs.items():
            graph = file.graph(name)
            graph.outputs = add(Layers(graph, weights, config))
        file.write(path)


def _table(net: Layers, name: str, size: int) -> Constant:
    return net.weights.matrix(name, (size, net.width), net.width, 1.0, size < _FEW_TOKENS)


def _embed(name: str, size: int, net: Layers) -> dict[str, Value]:
    table = _table(net, f"{name}.table", size)
    states = net.lookup(table, net.graph.input("ids", ANY, dtype="int32"))
    if net.config.scale_embedding:
        states = net.each("MUL", states, net.width**0.5)
    return {"states": states}


def _positions(stack: str, net: Layers) -> dict[str, Value]:
    config = net.config
    ids = net.graph.input("ids", ANY, dtype="int32")
    name = "positions" if config.positions == "learned" else "relative_bias"
    table = net.weights.read(f"{stack}.{name}.table", position_table_shape(config, stack))
    return {"rows": net.lookup(net.graph.file.constant(table), ids)}


def _output_layer(net: Layers, rows: int) -> tuple[Value, str, Constant | None]:
    """Returns the output layer's input, the name of its table, and its bias."""
    config = net.config
    states = net.graph.input("states", rows, net.width)
    if config.scale_output:
        states = net.each("MUL", states, net.width**-0.5)
    name = "embedding.table" if config.tie_output else "embedding.output_table"
    shape = (config.vocabulary_size,)
    return states, name, net.weights.vector("embedding.bias", shape) if config.output_bias else None


def _logits(net: Layers) -> dict[str, Value]:
    size = net.config.vocabulary_size
    states, name, bias = _output_layer(net, ANY)
    table = _table(net, name, size)
    is_outlier = _outlier_channels(net)
    if table.scales is None or not is_outlier.any():
        return {"logits": net.multiply(states, table, bias)}
    # As in LLM.int8() (Dettmers et al. 2022), the few outliers are multiplied in float32. A product
    # with rows of the identity picks them out, since XNNPACK cannot gather.
    constant = net.graph.file.constant
    outliers = net.multiply(states, constant(np.eye(net.width)[is_outlier]))
    columns = constant(net.weights.read(name, (size, net.width))[:, is_outlier])
    rounded = net.multiply(net.each("MUL", states, constant(~is_outlier)), table, bias)
    return {"logits": net.each("ADD", rounded, net.multiply(outliers, columns))}


def _guess(net: Layers) -> dict[str, Value]:
    """Builds a cheap search for one state's likeliest token; see `look_ahead.py`. Its outputs are
    a few candidates, and their true logits."""
    size = net.config.vocabulary_size
    states, name, bias = _output_layer(net, 1)
    rows = net.weights.read(name, (size, net.width))
    # The mean row adds the same to every logit, and would use up much of int4's range.
    rough_table = net.graph.file.int4_constant(*quantised(rows - rows.mean(axis=0), 7))
    best = net.graph.top_k(net.multiply(states, rough_table, bias), look_ahead.CANDIDATES - 1)
    # The end token is always a candidate: T5's row for it has outliers, which int4 cannot hold.
    shape = (1, look_ahead.CANDIDATES)
    ids = net.graph.op("CONCATENATION", [best, [[net.config.end_id]]], shape, "int32", axis=1)
    candidates = net.lookup(_table(net, name, size), ids)
    logits = net.reduce("SUM", net.each("MUL", candidates, states))
    if bias:
        logits = net.each("ADD", logits, net.lookup(bias._replace(shape=(size, 1)), ids))
    return {"ids": ids, "logits": logits}


def _outlier_channels(net: Layers) -> np.ndarray:
    """Marks the channels that the decoder's final norm magnifies far more than most. A state is
    rounded to int8 with one scale, so beside these the other channels would round to nothing.

    Only language models are checked: T5 has such gains too, but loses too little to repay the time.
    """
    config = net.config
    if not (config.is_language_model and config.norm_first):
        return np.zeros(net.width, bool)
    name = "gamma" if config.norm == "layer" else "scale"
    gains = np.abs(net.weights.read(f"decoder.final_norm.{name}", (net.width,)))
    return gains > _OUTLIER_GAIN * np.median(gains)


def _head(name: str, size: int, net: Layers) -> dict[str, Value]:
    return {"logits": net.dense(name, net.graph.input("states", ANY, net.width), size, exact=True)}


def _count(net: Layers) -> dict[str, Value]:
    """Builds the two dense layers of `IntegrateAndFire`, whose input is each state's window."""
    size = WINDOW * net.width
    states = net.graph.input("states", ANY, size)
    hidden = net.dense("decoder.counter.hidden", states, net.width, exact=True)
    return {
        "logits": net.dense("decoder.counter.logit", net.activate("relu", hidden), 1, exact=True)
    }


def _from_features(net: Layers) -> dict[str, Value]:
    states = net.graph.input("features", 1, 1, ANY, net.config.num_mels)
    for number, stride in enumerate((net.config.first_stride, 2)):
        name = f"encoder.front_end.stem.convolutions.{number}"
        kernel = net.weights.read(f"{name}.kernel", (3, states.shape[-1], net.width))
        bias = net.weights.vector(f"{name}.bias", (net.width,))
        states = net.activate("gelu", net.convolve(states, kernel, bias, stride, (1, 1)))
    return {"states": states}


def _from_waveform(net: Layers) -> dict[str, Value]:
    config, read = net.config, net.weights.read
    path = "encoder.front_end"
    states = net.graph.input("features", 1, 1, ANY, 1, least=SAMPLE_RATE)
    if config.audio_norm == "clip":
        states = net.standardise(states, 1e-7, axis=2)
    for number, (width, size, stride) in enumerate(config.convolutions):
        name = f"{path}.convolutions.{number}"
        bias = read(f"{name}.bias", (width,)) if config.convolution_bias else None
        kernel = read(f"{name}.kernel", (size, states.shape[-1], width))
        states = net.convolve(states, kernel, bias, stride)
        if config.convolution_norm == "layer":
            states = net.layer_norm(name, states, 1e-5, axis=3)
        elif number == 0:  # A group norm with one channel in each group normalises over time.
            states = net.layer_norm(name, states, 1e-5, axis=2)
        states = net.activate("gelu", states)
    states = net.layer_norm(f"{path}.norm", states, config.norm_epsilon)
    states = net.dense(f"{path}.projection", states, net.width, exact=True)
    size = config.position_kernel
    kernel = read(f"{path}.position_kernel", (size, net.width // config.position_groups, net.width))
    bias = read(f"{path}.position_bias", (net.width,))
    mixed = net.convolve(states, kernel, bias, 1, (size // 2, (size - 1) // 2))
    return {"states": net.each("ADD", states, net.activate("gelu", mixed))}


def _encode(convolutional: bool, net: Layers) -> dict[str, Value]:
    """Builds the encoder. Audio comes unpadded, so it needs a bias only for relative positions."""
    config = net.config
    inputs = net.graph.input("states", ANY, ANY, net.width)
    layout = net.layout(inputs)
    is_biased = config.source == "text" or config.positions == "relative"
    bias = net.graph.input("bias", ANY, ANY, ANY, ANY) if is_biased else None
    attention = Attention(net)

    def attend(name: str, states: Value) -> Value:
        qkv = [net.split_heads(f"{name}.{x}", states, layout) for x in ("query", "key", "value")]
        if bias or net.heads % _HEADS_AT_ONCE:
            return net.merge_heads(name, attention.attend(qkv[0], Part(qkv[1], qkv[2], bias))[0])
        contexts = []
        for start in range(0, net.heads, _HEADS_AT_ONCE):
            query, keys, values = (net.part(x, 1, start, _HEADS_AT_ONCE) for x in qkv)
            contexts.append(attention.attend(query, Part(keys, values))[0])
        return net.merge_heads(name, net.join(contexts, 1))

    def block(name: str, states: Value) -> Value:
        if convolutional:
            path = f"{name}.convolution"
            states = net.residual(path, states, lambda _, x: _convolution_module(net, name, x))
        return net.residual(f"{name}.self_attention", states, attend)

    return {"encoded": net.stack("encoder", inputs, config.num_encoder_layers, block)}


def _convolution_module(net: Layers, name: str, states: Value) -> Value:
    """Adds the Conformer's convolution module, for a single row."""
    width = net.width
    both = net.dense(f"{name}.gate", states, 2 * width)
    values, gate = net.part(both, 1, 0, width), net.part(both, 1, width, width)
    gated = net.each("MUL", values, net.each("LOGISTIC", gate))
    kernel = net.weights.read(f"{name}.depthwise", (_DEPTHWISE_SIZE, width))
    inputs = (net.reshape(gated, 1, 1, ANY, width), kernel[None, None], kernel[0] * 0)
    options = {"padding": schema.Padding.SAME, "strideW": 1, "strideH": 1, "depthMultiplier": 1}
    mixed = net.each("DEPTHWISE_CONV_2D", *inputs, **options)
    mixed = net.norm(f"{name}.depthwise_norm", net.reshape(mixed, ANY, width))
    return net.dense(f"{name}.pointwise", net.activate("silu", mixed), width)
