"""Runs programs on Keras's backend: as a plain TensorFlow graph, or under XLA."""

import functools
from collections.abc import Sequence
from typing import Any

from zoo._core import backend
from zoo._core.errors import ZooError
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Program, ProgramKey, Row, Search
from zoo.inference.engine import Engine, Programs, RunOptions

# Compiling takes seconds for each shape, which only about this many rows win back. On a GPU a
# plain graph waits for a copy to the host several times a token, so far fewer do.
XLA_FROM_ROWS, XLA_FROM_ROWS_ON_GPU = 2000, 100


class KerasEngine(Engine):
    """Keeps what it has compiled, which reads the weights as they are at each call."""

    has_keras_model = True

    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self._rows_run = 0
        self._compiled = functools.lru_cache(maxsize=16)(self._compile)

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        return self.programs.options(defaults, changes)

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        """`auto` takes XLA once this job and those before it would repay compiling. Batches on
        a CPU never do: a plain graph needs no padding to a few shapes, and sheds finished rows."""
        if options.engine == "litert":
            raise ZooError('engine="litert" is given to zoo.load')
        if not backend.ON_TENSORFLOW:
            return "xla"
        if options.engine != "auto":
            return options.engine
        on_gpu = backend.gpu_capability() is not None
        suits = on_gpu or 1 in (options.batch_size, workload)
        enough = XLA_FROM_ROWS_ON_GPU if on_gpu else XLA_FROM_ROWS
        return "xla" if suits and self._rows_run + workload >= enough else "graph"

    def run(self, name: ProgramKey, rows: Sequence[Row], options: RunOptions) -> list[Row]:
        found = super().run(name, rows, options)
        self._rows_run += len(rows)
        return found

    def compile(self, name: ProgramKey, engine: str) -> Program:
        return self._compiled(name, engine)

    def _compile(self, name: ProgramKey, engine: str) -> Program:
        program = self.programs.build(name)
        if not backend.ON_TENSORFLOW:
            function = backend.compile_function(program.function, program.variables, xla=True)
            return program._replace(function=function)
        from zoo.inference import traces

        calls_python = isinstance(name, Search) and name.watched  # XLA cannot compile such a call.
        run = traces.traced(program, xla=engine == "xla" and not calls_python)
        return program._replace(
            function=lambda batch: {k: x.numpy() for k, x in run(batch).items()}
        )
