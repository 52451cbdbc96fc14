"""Runs the graphs of one LiteRT file."""

import contextlib
import ctypes
import functools
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, Environment, Options

from zoo import cache
from zoo.errors import silenced
from zoo.files import fingerprint
from zoo.lite.buffers import Buffer
from zoo.runtime.base import cpu_threads


class Session:
    """Not for several threads at once."""

    def __init__(self, path: Path) -> None:
        self.size = path.stat().st_size
        self._model = _compiled(path, _packed_weights(path))
        self._shapes: dict[tuple[str, str], tuple[int, ...]] = {}
        self._graphs = {
            graph: (
                self._model.get_signature_index(graph),
                {x: i for i, x in enumerate(ends["inputs"])},
            )
            for graph, ends in self._model.get_signature_list().items()
        }

    def run(self, graph: str, inputs: Mapping[str, Any], outputs: Mapping[str, Buffer]) -> None:
        """An input is a `Buffer`, or an array to copy into one."""
        given = {name: x if isinstance(x, Buffer) else Buffer.of(x) for name, x in inputs.items()}
        number, places = self._graphs[graph]
        for name, buffer in given.items():
            # LiteRT would resize it unasked, but say so on standard error.
            if self._shapes.get((graph, name)) != (shape := buffer.array.shape):
                self._model.resize_input_tensor(places[name], shape, number, strict=False)
                self._shapes[graph, name] = shape
        self._model.run_by_name(graph, given, outputs)

    def apply(self, graph: str, output: str, shape: Sequence[int], **inputs: Any) -> np.ndarray:
        """The one output of a graph."""
        self.run(graph, inputs, {output: (result := Buffer.zeros(*shape))})
        return result.array


def _packed_weights(path: Path) -> str:
    """A file of the weights in the order that this processor reads them. With it a model starts at
    once and is in memory once. Empty if it cannot be written."""
    processor = np.show_config("dicts")["SIMD Extensions"]
    key = (fingerprint([path]), metadata.version("ai-edge-litert"), processor)
    with contextlib.suppress(OSError):
        return str(
            cache.kept(key, lambda folder: _compiled(path, folder / "packed"), path.stat().st_size)
            / "packed"
        )
    return ""


def _compiled(path: Path, packed: str | Path) -> Any:
    options = CpuOptions(num_threads=cpu_threads(), xnnpack_weight_cache_path=str(packed))
    with silenced():
        return CompiledModel.from_file(
            str(path), environment=_environment(), options=Options(cpu_options=options)
        )


@functools.cache
def _environment() -> Any:
    """It is never freed, since that too would print notices, as the program ends."""
    environment = Environment.create()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(environment))
    return environment
