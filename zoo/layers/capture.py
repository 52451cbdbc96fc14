"""Catches the attention weights that blocks make, which they neither keep nor return."""

from collections.abc import Callable
from typing import Any

import keras

from zoo._core.backend import Tensor
from zoo._core.private_apis import layers_in
from zoo.layers.blocks import DecoderBlock, DecoderOnlyBlock, EncoderBlock
from zoo.layers.multi_head_attention import CAPTURER


def capture(model: keras.layers.Layer, run: Callable[[], Any]) -> dict[str, list[Tensor]]:
    """The weights that the model's blocks make during `run`, which may be in a trace."""
    kinds = {}
    for block in layers_in(model):
        if isinstance(block, EncoderBlock) and block.built:
            kinds[id(block.self_attention)] = "encoder"
        elif isinstance(block, DecoderBlock) and block.built:
            kinds |= {id(block.self_attention): "decoder", id(block.cross_attention): "cross"}
        elif isinstance(block, DecoderOnlyBlock) and block.built:
            kinds[id(block.self_attention)] = "decoder"
    found: dict[str, list[Tensor]] = {}

    def keep(layer: Any, weights: Tensor) -> None:
        if kind := layer if isinstance(layer, str) else kinds.get(id(layer)):
            found.setdefault(kind, []).append(weights)

    before = CAPTURER.set(keep)
    try:
        run()
    finally:
        CAPTURER.reset(before)
    return found
