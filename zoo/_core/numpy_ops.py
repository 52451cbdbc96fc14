"""NumPy versions of what searches use from `keras.ops`, `keras.tree` and `_core.backend`."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray as Array


def __getattr__(name: str) -> Any:
    """Falls back on NumPy's function of the same name, which most Keras ops match."""
    return getattr(np, name)


def cast(values: Any, dtype: str) -> Array:
    return np.asarray(values).astype(dtype, copy=False)


def convert_to_tensor(values: Any, dtype: str | None = None) -> Array:
    return np.asarray(values, dtype)


def stop_gradient(values: Array) -> Array:
    return values


def rsqrt(values: Array) -> Array:
    return 1 / np.sqrt(values)


def logsumexp(values: Array, axis: int = -1, keepdims: bool = False) -> Array:
    peak = values.max(axis, keepdims=True)
    total = np.log(np.exp(values - peak).sum(axis, keepdims=True)) + peak
    return total if keepdims else total.squeeze(axis)


def log_softmax(values: Array) -> Array:
    """Works on a few rows at a time, so that they stay in the CPU's cache for all five passes."""
    rows = values.reshape(-1, values.shape[-1])
    result = np.empty_like(rows)
    height = max(2**16 // rows.shape[1], 1)
    for start in range(0, len(rows), height):
        part, out = rows[start : start + height], result[start : start + height]
        peak = part.max(1, keepdims=True)
        total = np.exp(np.subtract(part, peak, out=out), out=out).sum(1, keepdims=True)
        np.subtract(part, np.log(total) + peak, out=out)
    return result.reshape(values.shape)


def softmax(values: Array) -> Array:
    weights = np.exp(values - values.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return weights


def argmax(values: Array) -> Array:
    return values.argmax(-1).astype("int32")


def top_k(values: Array, k: int) -> tuple[Array, Array]:
    """Returns the `k` largest values and their indices. Ties keep their order, as in a graph."""
    kth_largest = np.partition(values, -k, axis=-1)[..., -k, None]
    contenders = np.where(values < kth_largest, -np.inf, values)  # Ties sort quickly.
    indices = np.argsort(-contenders, axis=-1, kind="stable")[..., :k].astype("int32")
    return np.take_along_axis(values, indices, -1), indices


def scatter(indices: Array, values: Array, shape: tuple[int]) -> Array:
    sums = np.zeros(shape, values.dtype)
    np.add.at(sums, indices[:, 0], values)
    return sums


def take_rows(values: Any, indices: Array) -> Any:
    return values[indices]


def gather_rows(values: Array, indices: Array, axis: int = 1) -> Array:
    rows = np.arange(len(values)).reshape(-1, *[1] * (indices.ndim - 1))
    if axis == 1:
        return values[rows, indices]
    return np.moveaxis(np.moveaxis(values, axis, 1)[rows, indices], 1, axis)  # for 2-D indices


def true_indices(mask: Array) -> Array:
    """Returns them in an order that moves few rows of a KV cache: the last ones fill the gaps."""
    found = np.flatnonzero(mask)
    indices = np.arange(len(found), dtype="int32")
    indices[~mask[: len(found)]] = found[found >= len(found)]
    return indices


def smaller(size: Any, limit: int) -> Any:
    return np.minimum(size, limit)


def cumulative_logsumexp(values: Array) -> Array:
    return np.logaddexp.accumulate(values, axis=1)


def stft(samples: Array, size: int, hop: int, fft_length: int, **_: Any) -> tuple[Array, Array]:
    """Returns the real and imaginary parts of an uncentred STFT with a Hann window."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, size, axis=-1)[..., ::hop, :]
    spectrum = np.fft.rfft(frames * np.hanning(size + 1)[:-1].astype("float32"), fft_length)
    return spectrum.real, spectrum.imag


def is_compiling_with_xla() -> bool:
    return False


def shapes_can_change(rows: Array) -> bool:
    return True


def cond(predicate: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    return true_fn() if predicate else false_fn()


def while_loop(keep_going: Callable[[Any], Any], advance: Callable[[Any], Any], state: Any) -> Any:
    while keep_going(state):
        state = advance(state)
    return state


def call_python(function: Callable[..., None], *values: Array) -> None:
    function(*values)


def accumulate(update: Callable[[Array, Array], Array], initial: Array, inputs: Array) -> Array:
    return np.stack(list(itertools.accumulate(inputs, update, initial=initial))[1:])


def map_structure(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    if not isinstance(first, list | tuple):
        return function(first, *others)
    parts = [map_structure(function, *each) for each in zip(first, *others, strict=True)]
    return type(first)(*parts) if hasattr(first, "_fields") else type(first)(parts)
