"""A ctypes binding of LiteRT's C API, from the library in its wheel. LiteRT's Python API copies any
array that is not flat, cannot be kept from logging, and takes seconds to import."""

import ctypes
import functools
import math
import os
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

_ALIGNMENT = 64
_ELEMENT_TYPES = {"f": 1, "i": 2}  # LiteRT's codes for float32 and int32, by NumPy's `dtype.kind`
_CPU, _INTEGER, _SILENT = 1, 2, 4  # LiteRT's codes for an accelerator, a type and a log level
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
    """An `array` shared by NumPy and LiteRT. It must be contiguous, and aligned as by `aligned`."""

    def __init__(self, array: np.ndarray) -> None:
        tensor_type = _TensorType(_ELEMENT_TYPES[array.dtype.kind], array.ndim, array.shape)
        memory = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        self.array = array
        self._destroy = _library().LiteRtDestroyTensorBuffer
        self.handle = _get("CreateTensorBufferFromHostMemory", byref(tensor_type), *memory, None)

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


def aligned(shape: Sequence[int], dtype: str = "float32", make: Callable = np.zeros) -> np.ndarray:
    """Allocates an aligned array with slack after it, since kernels may read past the end."""
    memory = make(4 * math.prod(shape) + 2 * _ALIGNMENT, "uint8")
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)


def empty_buffers(count: int, shape: Sequence[int]) -> list[Buffer]:
    """Returns `count` buffers from one allocation, which gets huge pages. Small pages take as long
    to map as to fill."""
    size = math.prod(shape)
    whole = aligned((count, size + -size % _ALIGNMENT), make=np.empty)
    return [Buffer(part[:size].reshape(shape)) for part in whole]


class MappedModel:
    """A LiteRT file, mapped into memory. Raises `RuntimeError` if LiteRT cannot read it.

    Attributes:
        graphs: each graph's number, and the names of its inputs and of its outputs.
    """

    def __init__(self, path: Path) -> None:
        self.handle = _get("CreateModelFromFile", _environment(), os.fsencode(path))
        # Nothing is destroyed at exit, when a thread may still be running it.
        weakref.finalize(self, _library().LiteRtDestroyModel, self.handle).atexit = False
        self.graphs: dict[str, tuple[c_size_t, list[str], list[str]]] = {}
        for number in map(c_size_t, range(_get("GetNumModelSignatures", self.handle).value or 0)):
            graph = _get("GetModelSignature", self.handle, number)
            inputs, outputs = _names(graph, "Input"), _names(graph, "Output")
            self.graphs[_text("GetSignatureKey", graph)] = (number, inputs, outputs)


class CompiledModel:
    """A model compiled for the CPU, for one call at a time. Raises `RuntimeError` if that fails.

    Args:
        packed: XNNPACK's cache of repacked weights, which is written if it does not exist.
    """

    def __init__(self, model: MappedModel, threads: int, packed: Path | None = None) -> None:
        self.threads, self.process, self._graphs = threads, os.getpid(), model.graphs
        settings = f"num_threads = {threads}\n"
        if packed:
            settings += f'weight_cache_file_path = "{packed.as_posix()}"\n'
        payload = ctypes.create_string_buffer(os.fsencode(settings))
        options = _get("CreateOptions")
        _call("SetOptionsHardwareAccelerators", options, _CPU)
        cpu_options = _get("CreateOpaqueOptions", b"cpu_options", payload, _keep)
        _call("AddOpaqueOptions", options, cpu_options)
        self._handle = _get("CreateCompiledModel", _environment(), model.handle, options)
        parts = (self.process, self._handle, options, model, payload)
        weakref.finalize(self, _destroy, *parts).atexit = False

    def run(self, graph: str, inputs: dict[str, Buffer], outputs: dict[str, Buffer]) -> None:
        """Runs the named graph, which resizes itself to its inputs, and fills `outputs`."""
        number, *signature = self._graphs[graph]
        arguments: list[Any] = []
        for names, buffers in zip(signature, (inputs, outputs), strict=True):
            handles = (c_void_p * len(names))(*(buffers[name].handle for name in names))
            arguments += c_size_t(len(names)), handles
        _call("RunCompiledModel", self._handle, number, *arguments)


@functools.cache
def library_path() -> Path:
    package: Any = find_spec("ai_edge_litert")
    return next(Path(package.origin).parent.glob("libLiteRt.*"))


@functools.cache
def _library() -> ctypes.CDLL:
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
    """Calls a C function, and returns the value that it writes to its last argument."""
    result = c_void_p()
    _call(name, *arguments, byref(result))
    return result


def _text(name: str, *arguments: Any) -> str:
    return (ctypes.cast(_get(name, *arguments), c_char_p).value or b"").decode()


def _names(graph: c_void_p, side: str) -> list[str]:
    count = _get(f"GetNumSignature{side}s", graph).value or 0
    return [_text(f"GetSignature{side}Name", graph, c_size_t(i)) for i in range(count)]


@ctypes.CFUNCTYPE(None, c_void_p)
def _keep(payload: int) -> None:
    """A destructor that does nothing, since Python owns the payload."""


def _destroy(process: int, compiled: c_void_p, options: c_void_p, *kept_alive: Any) -> None:
    if process == os.getpid():  # After a fork it would wait for threads that the child lacks.
        _library().LiteRtDestroyCompiledModel(compiled)
        _library().LiteRtDestroyOptions(options)
