"""Runs the graphs of one LiteRT file."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core import cache
from zoo._core.files import fingerprint
from zoo.inference.engine import cpu_threads
from zoo.inference.litert.c_api import Buffer, CompiledModel, library_path


class LiteSession:
    """A loaded LiteRT file. It is not thread-safe."""

    def __init__(self, path: Path) -> None:
        self.size = path.stat().st_size
        self._model = CompiledModel(path, cpu_threads(), _packed_weights(path))

    def run(self, graph: str, inputs: Mapping[str, Any], outputs: dict[str, Buffer]) -> None:
        """Runs a graph into `outputs`. An input is a `Buffer`, or an array to copy into one."""
        given = {name: x if isinstance(x, Buffer) else Buffer.of(x) for name, x in inputs.items()}
        self._model.run(graph, given, outputs)

    def apply(self, graph: str, output: str, shape: Sequence[int], **inputs: Any) -> np.ndarray:
        """Runs a graph that has a single `output` of this `shape`, and returns that output."""
        result = Buffer.empty(*shape)
        self.run(graph, inputs, {output: result})
        return result.array


def _packed_weights(path: Path) -> Path | None:
    """Returns a cached file of the weights as XNNPACK packs them for this CPU, or None if it cannot
    be written. With that file a model starts at once, and is in memory only once."""

    def pack(folder: Path) -> None:
        CompiledModel(path, cpu_threads(), folder / "packed")

    key = (fingerprint([path, library_path()]), np.show_config("dicts")["SIMD Extensions"])
    with contextlib.suppress(OSError):
        return cache.kept(key, pack, path.stat().st_size) / "packed"
    return None
