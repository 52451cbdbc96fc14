"""The arithmetic of position encodings, without Keras. `zoo.layers.positions` describes each."""

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, ops

SINUSOIDS = ("interleaved", "halves", "halves_inclusive")


def positions_from(start: Tensor, length: Tensor) -> Tensor:
    """`start, start + 1, ...` as `[1, length]`, or `[batch, length]` for a start in each row."""
    return ops.reshape(ops.cast(start, "int32"), (-1, 1)) + ops.arange(length, dtype="int32")


def sinusoids(positions: Tensor, width: int, layout: str, max_wavelength: float = 1e4) -> Tensor:
    """Returns float32 encodings `[..., width]`: bfloat16 confuses positions past 256."""
    dims = np.arange(width)
    if layout != "interleaved":
        dims = np.concatenate([dims[::2], dims[1::2]])
    span = width - 2 if layout == "halves_inclusive" else width
    rates = (max_wavelength ** -(dims // 2 * 2 / span)).astype("float32")
    angles = ops.cast(positions, "float32")[..., None] * rates
    return ops.where(dims % 2 == 0, ops.sin(angles), ops.cos(angles))


def rotary_waves(positions: Tensor, width: int, max_wavelength: float) -> tuple[Tensor, Tensor]:
    """Returns RoPE's factors `[..., width]` for a vector, and for its copy with swapped halves."""
    waves = sinusoids(positions, width, "halves", max_wavelength)
    sines, cosines = waves[..., : width // 2], waves[..., width // 2 :]
    return ops.concatenate([cosines, cosines], -1), ops.concatenate([-sines, sines], -1)


def relative_bias(table: Tensor, buckets: np.ndarray, queries: Tensor, keys: Tensor) -> Tensor:
    """Returns the bias `[rows, heads, queries, keys]` for query positions `[rows, queries]`."""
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
    if bidirectional:
        buckets = np.where(distances > 0, buckets + per_side, buckets)
    return buckets.astype("int32")
