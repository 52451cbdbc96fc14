"""LiteRT's C API, from the library in its wheel.

Its Python API copies any array that is not flat, cannot be kept from logging, and takes seconds to
import.
"""

import ctypes
import functools
import math
import os
import weakref
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import silenced

_ALIGNMENT = 64
_ELEMENT_TYPES = {"f": 1, "i": 2}  # of 32 bits
_CPU, _INTEGER, _SILENT = 1, 2, 4
_ACCELERATORS_TAG, _LOG_LEVEL_TAG = 24, 25


class _TensorType(ctypes.Structure):
    _fields_ = (
        ("element", c_int),
        ("rank", c_uint32),
        ("sizes", c_int * 8),
        ("strides", c_uint32 * 8),
    )


class _Option(ctypes.Structure):
    _fields_ = (("tag", c_int64), ("type", c_int64), ("value", c_int64))


class Buffer:
    """An `array` that NumPy and LiteRT both use in place."""

    def __init__(self, array: np.ndarray) -> None:
        """It must be contiguous, and start where one from `aligned` would."""
        kind = _TensorType(_ELEMENT_TYPES[array.dtype.kind], array.ndim, array.shape)
        place = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        self.array, self._destroy = array, _library().LiteRtDestroyTensorBuffer
        self.handle = _get("CreateTensorBufferFromHostMemory", byref(kind), *place, None)

    def __del__(self) -> None:
        self._destroy(self.handle)

    @classmethod
    def empty(cls, *shape: int) -> "Buffer":
        return cls(aligned(shape, make=np.empty))

    @classmethod
    def of(cls, values: np.ndarray) -> "Buffer":
        array = aligned(values.shape, "float32" if values.dtype.kind == "f" else "int32", np.empty)
        array[...] = values
        return cls(array)


def aligned(shape: Sequence[int], dtype: str = "float32", make: Any = np.zeros) -> np.ndarray:
    """With room after it, since kernels may read a little past the end."""
    memory = make(4 * math.prod(shape) + 2 * _ALIGNMENT, "uint8")
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)


def several(count: int, shape: Sequence[int]) -> list[Buffer]:
    """From one allocation, which gets large pages: small ones take as long to map as to fill."""
    size = math.prod(shape)
    whole = aligned((count, size + -size % _ALIGNMENT), make=np.empty)
    return [Buffer(part[:size].reshape(shape)) for part in whole]


class CompiledModel:
    """Raises `RuntimeError` for a file that LiteRT cannot run.

    Args:
        packed: where XNNPACK finds its own arrangement of the weights, or else writes it.
    """

    def __init__(self, path: Path, threads: int, packed: Path | None = None) -> None:
        settings = f"num_threads = {threads}\n"
        if packed:
            settings += f'weight_cache_file_path = "{packed.as_posix()}"\n'
        payload = ctypes.create_string_buffer(os.fsencode(settings))
        with silenced():  # Some of its parts have a log of their own.
            model = _get("CreateModelFromFile", _environment(), os.fsencode(path))
            options = _get("CreateOptions")
            _call("SetOptionsHardwareAccelerators", options, _CPU)
            _call(
                "AddOpaqueOptions",
                options,
                _get("CreateOpaqueOptions", b"cpu_options", payload, _keep),
            )
            self._handle = _get("CreateCompiledModel", _environment(), model, options)
        # Not as the program ends, when a thread may still be running it.
        weakref.finalize(self, _destroy, self._handle, options, model, payload).atexit = False
        self._graphs: dict[str, Any] = {}
        for number in map(c_size_t, range(_get("GetNumModelSignatures", model).value or 0)):
            graph = _get("GetModelSignature", model, number)
            ends = (_names(graph, side) for side in ("Input", "Output"))
            self._graphs[_text("GetSignatureKey", graph)] = (number, *ends)

    def run(self, graph: str, inputs: dict[str, Buffer], outputs: dict[str, Buffer]) -> None:
        """The graph adapts to its inputs' shapes."""
        number, *ends = self._graphs[graph]
        arguments: list[Any] = []
        for names, buffers in zip(ends, (inputs, outputs), strict=True):
            handles = (c_void_p * len(names))(*(buffers[name].handle for name in names))
            arguments += c_size_t(len(names)), handles
        _call("RunCompiledModel", self._handle, number, *arguments)


@functools.cache
def library_path() -> Path:
    package: Any = find_spec("ai_edge_litert")
    return next(Path(package.origin).parent.glob("libLiteRt.*"))


@functools.cache
def _library() -> Any:
    return ctypes.CDLL(str(library_path()))


@functools.cache
def _environment() -> c_void_p:
    settings = (
        _Option(_LOG_LEVEL_TAG, _INTEGER, _SILENT),
        _Option(_ACCELERATORS_TAG, _INTEGER, _CPU),
    )
    return _get("CreateEnvironment", len(settings), (_Option * len(settings))(*settings))


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"LiteRt{name}")(*arguments):
        raise RuntimeError(f"LiteRT's {name} failed with status {status}")


def _get(name: str, *arguments: Any) -> c_void_p:
    """What a function writes to its last argument."""
    _call(name, *arguments, byref(result := c_void_p()))
    return result


def _text(name: str, *arguments: Any) -> str:
    return (ctypes.cast(_get(name, *arguments), c_char_p).value or b"").decode()


def _names(graph: c_void_p, side: str) -> list[str]:
    count = _get(f"GetNumSignature{side}s", graph).value or 0
    return [_text(f"GetSignature{side}Name", graph, c_size_t(i)) for i in range(count)]


@ctypes.CFUNCTYPE(None, c_void_p)
def _keep(payload: int) -> None:
    """LiteRT would free it, but it is Python's."""


def _destroy(compiled: c_void_p, options: c_void_p, model: c_void_p, payload: Any) -> None:
    _library().LiteRtDestroyCompiledModel(compiled)
    _library().LiteRtDestroyOptions(options)
    _library().LiteRtDestroyModel(model)
