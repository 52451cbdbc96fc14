"""Checks on training batches. Code compiled by XLA cannot raise, so they run before each step."""

from collections.abc import Mapping

import keras
import numpy as np

from zoo._core.backend import Tensor
from zoo._core.errors import ZooError

_MISNAMED_WEIGHTS = ("weights", "sample_weight", "sample_weights")
_Y_IS_NOT_THE_TARGET = 'y differs from the batch\'s "target"; put the labels there, and leave y out'


def check_keys(batch: object) -> None:
    if not isinstance(batch, dict) or "source" not in batch or "target" not in batch:
        raise ZooError('this model takes a batch {"source": ..., "target": ...}, and no y')
    for name in _MISNAMED_WEIGHTS:
        if name in batch:
            raise ZooError(f'the batch has "{name}"; the key for row weights is "weight"')


def parts_to_check(data: object, limits: Mapping[str, int]) -> dict[str, Tensor]:
    """Returns the tensors of Keras's `(x, y, sample_weight)` that `check_values` must see.

    Errors that need no values to detect, such as a wrong rank, are raised here.
    """
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if not isinstance(x, dict):
        return {"source": x}
    parts = {name: x[name] for name in (*limits, "weight") if name in x}
    if y is not None:
        if keras.tree.is_nested(y):
            raise ZooError(_Y_IS_NOT_THE_TARGET)
        parts["y"] = y
    if sample_weight is not None:
        parts["sample_weight"] = sample_weight
    for name in ("weight", "sample_weight"):
        if name not in parts:
            continue
        shape = getattr(parts[name], "shape", None)
        if shape is None or len(shape) == 0 or tuple(shape[1:]) not in ((), (1,)):
            raise ZooError(f"{name} must be an array with one number for each row, not {shape}")
    return parts


def check_values(parts: Mapping[str, np.ndarray], limits: Mapping[str, int], pad_id: int) -> None:
    """Checks ids, `y` and row weights. `limits` maps each part with ids to its vocabulary size."""
    for name, limit in limits.items():
        if name in parts:
            check_ids(name, parts[name], limit, pad_id)
    if "y" in parts and not np.array_equal(parts["y"], parts["target"]):
        raise ZooError(_Y_IS_NOT_THE_TARGET)
    for name in ("weight", "sample_weight"):
        if name not in parts:
            continue
        weights, rows = parts[name], len(parts["target"])
        if len(weights) != rows:
            raise ZooError(f"{name} has {len(weights)} numbers for {rows} rows; give one for each")
        if not np.isfinite(weights).all():
            raise ZooError(f"{name} holds {weights[~np.isfinite(weights)][0]}; give finite weights")


def check_ids(name: str, ids: np.ndarray, limit: int, pad_id: int) -> None:
    """Raises `ZooError` for an id outside `[0, limit)`, except `pad_id`, which may be -1."""
    outside = ids[((ids < 0) | (ids >= limit)) & (ids != pad_id)]
    if not outside.size:
        return
    advice = "encode the data with this model's own vocabulary and labels"
    if outside[0] < 0:
        advice = f"mark padding with config.pad_id ({pad_id}), which the loss leaves out"
    raise ZooError(
        f"the {name} holds the id {outside[0]}, but this model's ids run from 0 to {limit - 1}; "
        f"{advice}"
    )
