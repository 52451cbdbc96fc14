"""Reads safetensors and PyTorch weight files lazily: a tensor is read on use, and is not kept."""

import collections
import contextlib
import functools
import math
import pickle
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from zoo._core.errors import UnsupportedError, ZooError, first_line
from zoo._core.lazy import lazy_import

safetensors = lazy_import("safetensors")

_STORAGES = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": "bfloat16",
    "DoubleStorage": np.float64,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ByteStorage": np.uint8,  # Older GPT-2 files hold their causal mask as this or the next.
    "BoolStorage": np.bool_,
}


class LazyArray:
    """An array whose shape is known, and whose values are read by `np.asarray`."""

    def __init__(self, shape: Sequence[int], read: Callable[[], np.ndarray]) -> None:
        self.shape, self.size = tuple(shape), math.prod(shape)
        self._read = read

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._read(), dtype)


def tensors_in(path: Path) -> dict[str, LazyArray]:
    with _blame_file(path):
        return _in_safetensors(path) if path.suffix == ".safetensors" else _in_pickle(path)


@contextlib.contextmanager
def _blame_file(path: Path) -> Iterator[None]:
    try:
        yield
    except ZooError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise ZooError(f"{path.name} cannot be read ({first_line(error)})") from None


def _dtype(kind: Any) -> np.dtype:
    if kind == "bfloat16":
        import ml_dtypes  # noqa: F401  It teaches NumPy that type, but takes seconds to import.
    return np.dtype(kind)


def _in_safetensors(path: Path) -> dict[str, LazyArray]:
    def read(name: str) -> np.ndarray:
        # The file is reopened each time, since whatever is read of an open one stays in memory.
        with _blame_file(path), safetensors.safe_open(path, "numpy") as file:
            return file.get_tensor(name)

    with safetensors.safe_open(path, "numpy") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        if any(file.get_slice(name).get_dtype() == "BF16" for name in shapes):
            _dtype("bfloat16")
    return {name: LazyArray(shape, functools.partial(read, name)) for name, shape in shapes.items()}


class _View(NamedTuple):
    storage: tuple[str, np.dtype]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Resolves only the names that `torch.save` writes for a state dict, and imports nothing."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return name
        known = {
            "collections.OrderedDict": collections.OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *parts: _View(*parts[:4]),
            "torch._utils._rebuild_parameter": lambda view, *_: view,
        }
        if f"{module}.{name}" not in known:
            raise UnsupportedError(
                f"its weights call for code ({module}.{name}), which is never run"
            )
        return known[f"{module}.{name}"]

    def persistent_load(self, reference: Any) -> tuple[str, np.dtype]:
        _, kind, key, *_ = reference
        return key, self.dtypes.setdefault(key, _dtype(_STORAGES[kind]))


def _in_pickle(path: Path) -> dict[str, LazyArray]:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    views, content = (_zip_format if is_zip else _legacy_format)(path)

    def read(view: _View) -> np.ndarray:
        key, dtype = view.storage
        offset = view.offset * dtype.itemsize
        strides = [x * dtype.itemsize for x in view.strides]
        with _blame_file(path):  # NumPy checks that the view lies inside its storage.
            return np.ndarray(view.shape, dtype, content(key), offset, strides)

    return {
        name: LazyArray(view.shape, functools.partial(read, view)) for name, view in views.items()
    }


def _zip_format(path: Path) -> tuple[dict[str, _View], Callable[[str], bytes]]:
    with zipfile.ZipFile(path) as archive:
        (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        views = _Unpickler(archive.open(index)).load()

    def content(key: str) -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{index.removesuffix('.pkl')}/{key}")

    return views, content


def _legacy_format(path: Path) -> tuple[dict[str, _View], Callable[[str], bytes]]:
    """Reads the format before PyTorch 1.6: five pickles, then each storage after its length."""
    extents = {}
    with path.open("rb") as file:
        for _ in range(3):
            _Unpickler(file).load()
        unpickler = _Unpickler(file)
        views = unpickler.load()
        for key in _Unpickler(file).load():
            size = int.from_bytes(file.read(8), "little") * unpickler.dtypes[key].itemsize
            extents[key] = file.tell(), size
            if file.seek(size, 1) > path.stat().st_size:
                raise EOFError("it is cut short")

    def content(key: str) -> bytes:
        with path.open("rb") as file:
            file.seek(extents[key][0])
            return file.read(extents[key][1])

    return views, content
