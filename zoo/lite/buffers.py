"""Arrays that NumPy and LiteRT both use in place.

LiteRT's Python API lends it only flat arrays, so this calls its C API, which takes any shape.
"""

import ctypes
import functools
import math
import weakref
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

_ALIGNMENT = 64
_ELEMENT_TYPES = {"float32": 1, "int32": 2}
_CAPSULE_NAME = b"LiteRtTensorBuffer"
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


class _TensorType(ctypes.Structure):
    _fields_ = (
        ("element_type", ctypes.c_int32),
        ("rank", ctypes.c_uint32),
        ("sizes", ctypes.c_int32 * 8),
        ("strides", ctypes.c_uint32 * 8),
    )


class Buffer:
    """`array`, and the `capsule` through which a compiled model reads or writes it."""

    def __init__(self, array: np.ndarray) -> None:
        """`array` must be contiguous, and lie in one from `aligned`."""
        self.array, handle, library = array, ctypes.c_void_p(), _library()
        kind = _TensorType(_ELEMENT_TYPES[array.dtype.name], array.ndim, array.shape)
        address, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
        if library.LiteRtCreateTensorBufferFromHostMemory(
            ctypes.byref(kind), address, size, None, ctypes.byref(handle)
        ):
            raise RuntimeError(f"LiteRT refused an array of shape {array.shape}")
        self.capsule = _new_capsule(handle, _CAPSULE_NAME, None)
        weakref.finalize(self, library.LiteRtDestroyTensorBuffer, handle)

    @classmethod
    def zeros(cls, *shape: int, dtype: str = "float32") -> "Buffer":
        return cls(aligned(shape, dtype))

    @classmethod
    def of(cls, values: np.ndarray) -> "Buffer":
        buffer = cls.zeros(*values.shape, dtype="float32" if values.dtype.kind == "f" else "int32")
        buffer.array[...] = values
        return buffer


def aligned(shape: Sequence[int], dtype: str = "float32") -> np.ndarray:
    """Zeros, with room after them, since kernels may read a little past the end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 2 * _ALIGNMENT, "uint8")
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


@functools.cache
def _library() -> Any:
    files = resources.files("ai_edge_litert").iterdir()
    return ctypes.CDLL(str(next(x for x in files if x.name.startswith("libLiteRt."))))
