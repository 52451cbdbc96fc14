"""Collects and combines the attention weights of any model that is built from `zoo.layers`."""

from typing import Any

import keras
import numpy as np
from keras import ops

from zoo._core.errors import ZooError
from zoo.layers.capture import capture

KINDS = ("cross", "encoder", "decoder")


def attention_maps(model: keras.layers.Layer, inputs: Any) -> dict[str, list[np.ndarray]]:
    """Calls `model` on `inputs`, and returns each block's weights `[batch, heads, queries, keys]`.

    The keys are whichever of `"encoder"`, `"decoder"` and `"cross"` the model has.

    Example:
        >>> import numpy as np
        >>> import zoo
        >>> config = zoo.models.ModelConfig(vocabulary_size=40, num_decoder_layers=1)
        >>> batch = {"source": np.array([[5, 6, 2]]), "target": np.array([[7, 2]])}
        >>> maps = zoo.explain.attention_maps(zoo.models.Seq2Seq(config), batch)
        >>> maps["cross"][0].shape
        (1, 4, 2, 3)
    """
    maps = capture(model, lambda: model(inputs, training=False))
    if not maps:
        raise ZooError("the model called no EncoderBlock or DecoderBlock of zoo.layers")
    return keras.tree.map_structure(ops.convert_to_numpy, maps)


def rollout(attention: dict[str, np.ndarray], kind: str) -> np.ndarray:
    """Estimates each input's share of each final state, assuming that a block mixes its input and
    its attention equally (Abnar and Zuidema 2020). `attention` holds `[layers, heads, ...]`."""

    def mixing(weights: np.ndarray) -> np.ndarray:
        return (weights.mean(axis=0) + np.eye(weights.shape[-1])) / 2

    if kind != "cross":
        flow: np.ndarray = np.eye(attention[kind].shape[-1])
        for weights in attention[kind]:
            flow = mixing(weights) @ flow
        return flow
    flow = np.zeros(attention["cross"].shape[2:])
    for self_attention, cross in zip(attention["decoder"], attention["cross"], strict=True):
        flow = (mixing(self_attention) @ flow + cross.mean(axis=0)) / 2
    flow = flow @ rollout(attention, "encoder")
    return flow / flow.sum(axis=1, keepdims=True)


def joint_rollout(attention: dict[str, np.ndarray]) -> np.ndarray:
    """Computes rollout from a language model's prompt to its output, which share one attention."""
    prompt, cross, output = (attention[kind] for kind in ("encoder", "cross", "decoder"))
    size = prompt.shape[-1]
    later = output[..., 1:, 1:]
    masked = np.zeros((*prompt.shape[:-1], later.shape[-1]))
    whole = np.block([[prompt, masked], [cross[..., 1:, :], later]])
    flow = rollout({"decoder": whole}, "decoder")[size - 1 :, :size]
    return flow / flow.sum(axis=1, keepdims=True)
