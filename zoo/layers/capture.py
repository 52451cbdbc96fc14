"""Captures the attention weights that blocks compute but neither keep nor return."""

from collections.abc import Callable
from typing import Any

import keras

from zoo._core.backend import Tensor
from zoo._core.private_apis import layers_in
from zoo.layers.blocks import DecoderBlock, DecoderOnlyBlock, EncoderBlock
from zoo.layers.multi_head_attention import CAPTURER


def capture(model: keras.layers.Layer, run: Callable[[], Any]) -> dict[str, list[Tensor]]:
    """Calls `run`, possibly in a trace, and returns the attention weights of each block under the
    keys "encoder", "decoder" and "cross"."""
    kinds = {}
    for block in layers_in(model):
        if isinstance(block, EncoderBlock) and block.built:
            kinds[id(block.self_attention)] = "encoder"
        elif isinstance(block, DecoderBlock) and block.built:
            kinds |= {id(block.self_attention): "decoder", id(block.cross_attention): "cross"}
        elif isinstance(block, DecoderOnlyBlock) and block.built:
            kinds[id(block.self_attention)] = "decoder"
    captured: dict[str, list[Tensor]] = {}

    def keep(layer: keras.layers.Layer | str, weights: Tensor) -> None:
        kind = layer if isinstance(layer, str) else kinds.get(id(layer))
        if kind:
            captured.setdefault(kind, []).append(weights)

    token = CAPTURER.set(keep)
    try:
        run()
    finally:
        CAPTURER.reset(token)
    return captured
