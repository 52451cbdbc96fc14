"""Stable names for a model's weights, such as `encoder.blocks.0.self_attention.query.kernel`.

A name is the path of attributes that leads to the variable. Keras's own names hold class names and
counters, so they change with a subclassed block, and from one process to the next.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from zoo.internals import PART_NAMES, fill
from zoo.validation import check_names_match, checked_weight


def named_weights(model: keras.layers.Layer) -> dict[str, keras.Variable]:
    """Each weight once, under the first path that reaches it."""
    unnamed = {id(weight) for weight in model.weights}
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


def assign_weights(model: keras.layers.Layer, arrays: Mapping[str, np.ndarray]) -> None:
    """Loads every weight, and refuses an array that is missing, unused, misshapen or not finite."""
    weights = named_weights(model)
    check_names_match(weights.keys(), arrays.keys())
    for name, variable in weights.items():
        fill(variable, checked_weight(name, arrays[name], tuple(variable.shape), variable.dtype))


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
