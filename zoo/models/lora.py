"""LoRA (Hu et al. 2022): learn a low-rank change to each attention's queries and values."""

import keras

from zoo._core.errors import ZooError
from zoo._core.private_apis import layers_in
from zoo.models.weights import adapters


def add_adapters(part: keras.layers.Layer, rank: int) -> None:
    """Freezes `part`'s weights. A layer that was frozen whole gets no adapters."""
    if rank < 1:
        raise ZooError(f"LoRA's rank must be at least 1, not {rank}")
    if adapters(part):
        raise ZooError("this model has LoRA's adapters already")
    kind = keras.layers.MultiHeadAttention
    attentions = [x for x in layers_in(part) if isinstance(x, kind) and x.trainable]
    if not attentions:
        raise ZooError("LoRA adapts attention, and this model has none that is trainable")
    for weight in part.weights:
        weight.trainable = False
    for attention in attentions:
        attention.query_dense.enable_lora(rank)
        attention.value_dense.enable_lora(rank)
