"""Runs the graphs of one LiteRT file."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from zoo._core import cache
from zoo._core.errors import ZooError
from zoo._core.files import check_room, fingerprint
from zoo.inference.engine import cpu_threads
from zoo.inference.litert.c_api import Buffer, CompiledModel, library_path


class LiteSession:
    """A loaded LiteRT file. It is not thread-safe. A pickle of it holds only the file's name.

    Args:
        version: the file's fingerprint, if it must not have changed since an earlier session.
    """

    def __init__(self, path: Path, version: str | None = None) -> None:
        if version and not (path.is_file() and version == fingerprint([path])):
            raise ZooError(f"{path} has changed since the model was loaded; load it again")
        self._path, self._version = path.resolve(), fingerprint([path])
        self.size = path.stat().st_size
        processor = np.show_config("dicts")["SIMD Extensions"]
        self._packed_key = (self._version, cache.summary(library_path()), processor)
        self._model = CompiledModel(path, cpu_threads(), self._pack())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self._version)

    def run(self, graph: str, inputs: Mapping[str, Any], outputs: dict[str, Buffer]) -> None:
        """Runs a graph into `outputs`. An input is a `Buffer`, or an array to copy into one."""
        given = {name: x if isinstance(x, Buffer) else Buffer.of(x) for name, x in inputs.items()}
        self._model.run(graph, given, outputs)
        if not _are_finite(outputs):
            self._refuse(given)

    def apply(self, graph: str, output: str, shape: Sequence[int], **inputs: Any) -> np.ndarray:
        """Runs a graph that has a single `output` of this `shape`, and returns that output."""
        result = Buffer.empty(*shape)
        self.run(graph, inputs, {output: result})
        return result.array

    def _pack(self) -> Path | None:
        """Returns a cached file of the weights as XNNPACK packs them for this CPU, or None if it
        cannot be written. With that file a model starts at once, and is in memory only once."""

        def pack(folder: Path) -> None:
            # XNNPACK aborts the process if a write fails. Packing pads each matrix a little.
            check_room(folder, self.size + self.size // 8 + 2**20)
            CompiledModel(self._path, 1, folder / "packed")

        with contextlib.suppress(OSError):
            return cache.kept(self._packed_key, pack, self.size) / "packed"
        return None

    def _refuse(self, inputs: dict[str, Buffer]) -> NoReturn:
        """Reports an output that is not finite, and deletes the cached files that gave it."""
        if not _are_finite(inputs):
            raise ZooError("an input has values that are too large for the model")
        is_cached = self._path.parent.parent == cache.root().resolve()
        with contextlib.suppress(OSError):
            if packed := cache.find(self._packed_key):
                cache.discard(packed)
            if is_cached:
                cache.discard(self._path.parent)
        cure = "load the model again" if is_cached else "if this happens again, export it again"
        raise ZooError(
            f"{self._path} gave numbers that are not finite, so its cache is cleared; {cure}"
        )


def _are_finite(buffers: dict[str, Buffer]) -> bool:
    # A maximum is NaN if any value is, and takes one quick pass.
    return all(x.array.max(initial=0) < np.inf for x in buffers.values())
