"""Stable names for a model's weights, and LoRA's adapters for them.

A name is the path of attributes that leads to the variable, such as
`encoder.blocks.0.self_attention.query.kernel`. Keras's own names hold class names and counters, so
they change with a subclassed block, and from one process to the next.

A layer that is quantised, or has LoRA's adapters, is named and stored as the plain layer would be.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from zoo._core import private_apis
from zoo._core.errors import ZooError
from zoo._core.private_apis import PART_NAMES, fill, layers_in
from zoo._core.validation import check_names_match, checked_weight

_TABLES = ("kernel", "embeddings")  # what Keras's layers call the weight that they adapt


def named_weights(model: keras.layers.Layer) -> dict[str, keras.Variable]:
    """Names each weight by the first path that reaches it. Scales and adapters are left out."""
    unnamed = set(map(id, model.weights))
    for _, layer in _modified_layers(model):
        unnamed -= set(map(id, _adapters(layer) + _scales(layer)))
    named = {}
    # Public attributes first: Keras's private lists reach everything, under names that mean little.
    for private in (False, True):
        for name, variable in _walk(model, (), private, set()):
            if id(variable) in unnamed:
                unnamed.remove(id(variable))
                named[name] = variable
        if not unnamed:
            break
    return named


def plain_weights(model: keras.layers.Layer) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each name and array, dequantised and with any LoRA update merged in."""
    owners = {id(table): layer for table, layer in _modified_layers(model)}
    for name, variable in named_weights(model).items():
        value = variable.numpy()
        if layer := owners.get(id(variable)):
            if layer.quantization_mode:
                value = value.astype("float32") / private_apis.int8_scale(layer)
            if factors := [x.numpy() for x in _adapters(layer)]:
                value = value + layer.lora_alpha / layer.lora_rank * np.matmul(*factors)
        yield name, value


def assign_weights(model: keras.layers.Layer, arrays: Mapping[str, np.ndarray]) -> None:
    """Loads every weight, and refuses an array that is missing, unused, misshapen or not finite."""
    weights = named_weights(model)
    check_names_match(weights.keys(), arrays.keys())
    for name, variable in weights.items():
        fill(variable, checked_weight(name, arrays[name], tuple(variable.shape), variable.dtype))
    for lora_b in adapters(model)[1::2]:  # The arrays already include the adapters' updates.
        lora_b.assign(np.zeros(lora_b.shape, "float32"))


def adapters(model: keras.layers.Layer) -> list[keras.Variable]:
    """Returns LoRA's factors A and B, in that order, for each layer that has them."""
    return [factor for _, layer in _modified_layers(model) for factor in _adapters(layer)]


def _modified_layers(
    model: keras.layers.Layer,
) -> Iterator[tuple[keras.Variable, keras.layers.Layer]]:
    """Yields `(weight, layer)` for each layer whose weight is quantised or has LoRA adapters."""
    for layer in private_apis.layers_in(model):
        tables = [x for name, x in vars(layer).items() if PART_NAMES.get(name) in _TABLES]
        mode = layer.quantization_mode
        if mode not in (None, "int8") and _scales(layer):
            raise ZooError(f"a model folder cannot hold {mode} weights; save before quantising")
        if tables and (_adapters(layer) or _scales(layer)):
            yield tables[0], layer


def _adapters(layer: keras.layers.Layer) -> list[keras.Variable]:
    found = (getattr(layer, f"lora_{table}_{factor}", None) for table in _TABLES for factor in "ab")
    return [x for x in found if x is not None]


def _scales(layer: keras.layers.Layer) -> list[keras.Variable]:
    scales = (getattr(layer, f"{table}_scale", None) for table in _TABLES)
    return [scale for scale in scales if scale is not None]


def _walk(
    node: Any, path: tuple[str, ...], private: bool, seen: set[int]
) -> Iterator[tuple[str, keras.Variable]]:
    if isinstance(node, keras.Variable):
        yield ".".join(path), node
    elif isinstance(node, keras.layers.Layer) and id(node) not in seen:
        seen.add(id(node))
        for attribute, child in list(vars(node).items()):
            name = PART_NAMES.get(attribute, attribute)
            if private or not name.startswith("_"):
                yield from _walk(child, (*path, name), private, seen)
    elif isinstance(node, list | tuple | dict):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _walk(child, (*path, str(key)), private, seen)


def add_adapters(part: keras.layers.Layer, rank: int) -> None:
    """Freezes `part`'s weights, and adds LoRA to each attention layer that was trainable."""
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
