"""Runs the graphs of one LiteRT file."""

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from zoo._core import cache
from zoo._core.cores import usable_cores
from zoo._core.errors import ZooError, silenced
from zoo._core.files import check_room, fingerprint
from zoo.inference.litert import workers
from zoo.inference.litert.c_api import Buffer, CompiledModel, MappedModel, library_path


class LiteSession:
    """A loaded LiteRT file. A pickle of it holds only the file's name.

    Threads may call it at once. Each call borrows a compiled model, and those share the weights.

    Args:
        version: the file's fingerprint, if it must not have changed since an earlier session.

    Attributes:
        concurrency: how many calls it is worth running at once.
    """

    def __init__(self, path: Path, version: str | None = None) -> None:
        if version and not (path.is_file() and version == fingerprint([path])):
            raise ZooError(f"{path} has changed since the model was loaded; load it again")
        self._path, self._version = path.resolve(), fingerprint([path])
        self.size = path.stat().st_size
        processor = np.show_config("dicts")["SIMD Extensions"]
        self._packed_key = (self._version, cache.summary(library_path()), processor)
        with silenced():  # LiteRT's first notice, and its errors, ignore the log level.
            self._mapped = MappedModel(path)
            self._packed = self._pack()
            first = CompiledModel(self._mapped, workers.threads_for_a_batch(), self._packed)
        # Without the packed file, each compiled model would hold its own copy of the weights.
        self._fixed_threads = None if self._packed else first.threads
        self.concurrency = min(usable_cores(), workers.MOST_WORKERS) if self._packed else 1
        self._idle = {first: threading.get_ident()}  # with their last users, oldest first
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self._version)

    def has(self, graph: str) -> bool:
        return graph in self._mapped.graphs

    def run(self, graph: str, inputs: Mapping[str, Any], outputs: dict[str, Buffer]) -> None:
        """Runs a graph into `outputs`. An input is a `Buffer`, or an array to copy into one."""
        given = {name: x if isinstance(x, Buffer) else Buffer.of(x) for name, x in inputs.items()}
        workers.stop_if_abandoned()
        model = self._borrow()
        model.run(graph, given, outputs)
        self._give_back(model)
        if not _are_finite(outputs):
            self._refuse(given)

    def apply(self, graph: str, output: str, shape: Sequence[int], **inputs: Any) -> np.ndarray:
        """Runs a graph that has a single `output` of this `shape`, and returns that output."""
        result = Buffer.empty(*shape)
        self.run(graph, inputs, {output: result})
        return result.array

    def _borrow(self) -> CompiledModel:
        """Returns a model with as many threads as there are cores to spare. A caller gets its last
        one again if it can, since that has its memory planned for the caller's shapes."""
        threads = self._fixed_threads or workers.threads_for_a_batch()
        with self._lock:
            fitting = [x for x in self._idle if (x.threads, x.process) == (threads, os.getpid())]
            if not fitting:
                is_packed = self._packed and cache.find(self._packed_key)  # It may be evicted.
                return CompiledModel(self._mapped, threads, self._packed if is_packed else None)
            model = max(fitting, key=lambda x: self._idle[x] == threading.get_ident())
            del self._idle[model]
            return model

    def _give_back(self, model: CompiledModel) -> None:
        with self._lock:
            self._idle[model] = threading.get_ident()
            if len(self._idle) > self.concurrency + 1:  # Each keeps its last call's memory.
                del self._idle[next(iter(self._idle))]

    def _pack(self) -> Path | None:
        """Returns a cached file of the weights as XNNPACK packs them for this CPU, or None if it
        cannot be written. With that file a model starts at once, and is in memory only once."""

        def pack(folder: Path) -> None:
            # XNNPACK aborts the process if a write fails. Packing pads each matrix a little.
            check_room(folder, self.size + self.size // 8 + 2**20)
            CompiledModel(self._mapped, 1, folder / "packed")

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
