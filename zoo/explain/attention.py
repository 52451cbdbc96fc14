"""Collects the attention weights of any model made of our blocks."""

from typing import Any

import keras
import numpy as np
from keras import ops

from zoo._core.errors import ZooError
from zoo.layers.capture import capture

KINDS = ("cross", "encoder", "decoder")


def attention_maps(model: keras.layers.Layer, inputs: Any) -> dict[str, list[np.ndarray]]:
    """Calls `model` on `inputs`, and returns each block's weights `[batch, heads, queries, keys]`.

    They are listed under `"encoder"`, `"decoder"` and `"cross"`, for those that the model has.
    """
    found = capture(model, lambda: model(inputs, training=False))
    if not found:
        raise ZooError("the model called no EncoderBlock or DecoderBlock of zoo.layers")
    return keras.tree.map_structure(ops.convert_to_numpy, found)


def rollout(attention: dict[str, np.ndarray], kind: str) -> np.ndarray:
    """How much of each input reaches each last state, if a block passes on half of its input and
    half of what it attends to (Abnar and Zuidema 2020). `attention` is `[layers, heads, ...]`."""

    def mixing(weights: np.ndarray) -> np.ndarray:
        return (weights.mean(axis=0) + np.eye(weights.shape[-1])) / 2

    if kind != "cross":
        flow: np.ndarray = np.eye(attention[kind].shape[-1])
        for weights in attention[kind]:
            flow = mixing(weights) @ flow
        return flow
    flow = np.zeros(attention["cross"].shape[2:])
    for own, cross in zip(attention["decoder"], attention["cross"], strict=True):
        flow = (mixing(own) @ flow + cross.mean(axis=0)) / 2
    flow = flow @ rollout(attention, "encoder")
    return flow / flow.sum(axis=1, keepdims=True)


def joint_rollout(attention: dict[str, np.ndarray]) -> np.ndarray:
    """From a language model's prompt to its output, through the one attention that they share."""
    prompt, cross, own = (attention[kind] for kind in ("encoder", "cross", "decoder"))
    size, later = prompt.shape[-1], own[..., 1:, 1:]
    nothing = np.zeros((*prompt.shape[:-1], later.shape[-1]))
    whole = np.block([[prompt, nothing], [cross[..., 1:, :], later]])
    flow = rollout({"decoder": whole}, "decoder")[size - 1 :, :size]
    return flow / flow.sum(axis=1, keepdims=True)
