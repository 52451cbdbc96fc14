"""Collects the attention weights of any model made of our blocks."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo import layers
from zoo.backend import Tensor
from zoo.errors import ZooError
from zoo.layers.multi_head_attention import RECORDER

KINDS = ("cross", "encoder", "decoder")


def attention_maps(model: keras.layers.Layer, inputs: Any) -> dict[str, list[np.ndarray]]:
    """Calls the model, and returns each block's weights `[batch, heads, queries, keys]`, in order.

    They are listed under `"encoder"`, `"decoder"` and `"cross"`, for those that the model has.
    """
    found = record(model, lambda: model(inputs, training=False))
    if not found:
        raise ZooError("the model called no EncoderBlock or DecoderBlock of zoo.layers")
    return keras.tree.map_structure(ops.convert_to_numpy, found)


def record(model: keras.layers.Layer, run: Callable[[], Any]) -> dict[str, list[Tensor]]:
    """The weights that the model's blocks make during `run`, which may be in a trace."""
    kinds = {}
    for block in model._flatten_layers():
        if isinstance(block, layers.EncoderBlock) and block.built:
            kinds[id(block.self_attention)] = "encoder"
        elif isinstance(block, layers.DecoderBlock) and block.built:
            kinds |= {id(block.self_attention): "decoder", id(block.cross_attention): "cross"}
    found: dict[str, list[Tensor]] = {}

    def keep(layer: Any, weights: Tensor) -> None:
        if id(layer) in kinds:
            found.setdefault(kinds[id(layer)], []).append(weights)

    before = RECORDER.set(keep)
    try:
        run()
    finally:
        RECORDER.reset(before)
    return found


def rollout(attention: dict[str, np.ndarray], kind: str) -> np.ndarray:
    """How much of each input reaches each last state, if a block passes on half of its input and
    half of what it attends to (Abnar and Zuidema 2020). `attention` is `[layers, heads, ...]`."""

    def mixing(weights: np.ndarray) -> np.ndarray:
        return (weights.mean(axis=0) + np.eye(weights.shape[-1])) / 2

    if kind != "cross":
        flow = np.eye(attention[kind].shape[-1])
        for weights in attention[kind]:
            flow = mixing(weights) @ flow
        return flow
    flow = np.zeros(attention["cross"].shape[2:])
    for own, cross in zip(attention["decoder"], attention["cross"], strict=True):
        flow = (mixing(own) @ flow + cross.mean(axis=0)) / 2
    flow = flow @ rollout(attention, "encoder")
    return flow / flow.sum(axis=1, keepdims=True)
