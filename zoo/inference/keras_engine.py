"""Runs programs on Keras's backend: as a plain TensorFlow graph, or under XLA."""

import functools
from collections.abc import Sequence
from typing import Any

from zoo._core import backend
from zoo._core.errors import ZooError
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Program, ProgramKey, Row, Search
from zoo.inference.engine import Engine, Programs, RunOptions

# XLA takes seconds to compile each shape, which pays off only after about this many rows. On a GPU
# it pays off much sooner, since a plain graph waits for a copy to the host several times a token.
XLA_FROM_ROWS, XLA_FROM_ROWS_ON_GPU = 2000, 100


class KerasEngine(Engine):
    """Caches its compiled programs, which read the current weights at each call."""

    has_keras_model = True

    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self._rows_run = 0
        self._compiled = functools.lru_cache(maxsize=16)(self._compile)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.programs,)

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        return self.programs.options(defaults, changes)

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        """`auto` picks XLA once this job and earlier ones would repay compiling. Batches on a CPU
        never do, since a plain graph needs less padding and drops finished rows."""
        if options.engine == "litert":
            raise ZooError('pass engine="litert" to zoo.load, not to a call')
        if not backend.ON_TENSORFLOW:
            return "xla"
        if options.engine != "auto":
            return options.engine
        on_gpu = backend.gpu_capability() is not None
        xla_helps = on_gpu or 1 in (options.batch_size, workload)
        enough = XLA_FROM_ROWS_ON_GPU if on_gpu else XLA_FROM_ROWS
        return "xla" if xla_helps and self._rows_run + workload >= enough else "graph"

    def run(self, key: ProgramKey, rows: Sequence[Row], options: RunOptions) -> list[Row]:
        results = super().run(key, rows, options)
        self._rows_run += len(rows)
        return results

    def compile(self, key: ProgramKey, engine_name: str) -> Program:
        return self._compiled(key, engine_name)

    def _compile(self, key: ProgramKey, engine_name: str) -> Program:
        program = self.programs.build(key)
        if not backend.ON_TENSORFLOW:
            function = backend.compile_function(program.function, program.variables, xla=True)
            return program._replace(function=function)
        from zoo.inference import traces

        calls_python = isinstance(key, Search) and key.watched  # XLA cannot compile such a call.
        run = traces.traced(program, xla=engine_name == "xla" and not calls_python)
        return program._replace(
            function=lambda batch: {k: x.numpy() for k, x in run(batch).items()}
        )
