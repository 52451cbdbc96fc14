"""Where each token stands. `zoo.layers.positions` describes each way of telling it."""

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, ops

SINUSOIDS = ("interleaved", "halves", "halves_inclusive")


def positions_from(start: Tensor, length: Tensor) -> Tensor:
    """`start, start + 1, ...` as `[1, length]`, or `[batch, length]` for a start in each row."""
    return ops.reshape(ops.cast(start, "int32"), (-1, 1)) + ops.arange(length, dtype="int32")


def sinusoids(positions: Tensor, width: int, layout: str, max_wavelength: float = 1e4) -> Tensor:
    """`[..., width]`, in float32: bfloat16 cannot tell neighbouring positions apart past 256."""
    dims = np.arange(width)
    if layout != "interleaved":
        dims = np.concatenate([dims[::2], dims[1::2]])
    span = width - 2 * (layout == "halves_inclusive")
    rates = (max_wavelength ** -(dims // 2 * 2 / span)).astype("float32")
    angles = ops.cast(positions, "float32")[..., None] * rates
    return ops.where(dims % 2 == 0, ops.sin(angles), ops.cos(angles))


def rotary_waves(positions: Tensor, width: int, max_wavelength: float) -> tuple[Tensor, Tensor]:
    """To turn a vector: the factors `[..., width]` for it, and for it with its halves swapped."""
    waves = sinusoids(positions, width, "halves", max_wavelength)
    sines, cosines = waves[..., : width // 2], waves[..., width // 2 :]
    return ops.concatenate([cosines, cosines], -1), ops.concatenate([-sines, sines], -1)


def relative_bias(table: Tensor, buckets: np.ndarray, queries: Tensor, keys: Tensor) -> Tensor:
    """`[rows, heads, queries, keys]`, from the positions of the `queries` `[rows, queries]`."""
    reach = len(buckets) // 2
    distances = ops.clip(keys - queries[..., None], -reach, reach)
    chosen = ops.take(buckets, distances + reach, axis=0)
    return ops.transpose(ops.take(table, chosen, axis=0), (0, 3, 1, 2))


def distance_buckets(num_buckets: int, max_distance: int, bidirectional: bool) -> np.ndarray:
    """The bucket of each distance (key minus query) from -max_distance to max_distance."""
    distances = np.arange(-max_distance, max_distance + 1)
    per_side = num_buckets // 2 if bidirectional else num_buckets
    exact = per_side // 2
    if not 0 < exact < max_distance:
        raise ZooError(f"{num_buckets} buckets do not suit max_distance={max_distance}")
    gaps = np.abs(distances) if bidirectional else np.maximum(-distances, 0)
    share = np.log(np.maximum(gaps, 1) / exact) / np.log(max_distance / exact)
    # Powers of two lie exactly on bucket edges, where rounding must not pull them down.
    far = exact + np.floor(share * (per_side - exact) + 1e-9)
    buckets = np.where(gaps < exact, gaps, np.minimum(far, per_side - 1))
    return (buckets + per_side * (bidirectional & (distances > 0))).astype("int32")
