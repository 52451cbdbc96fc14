"""Runs programs on Keras's backend: as a plain TensorFlow graph, or under XLA."""

import functools
from typing import Any

from zoo import backend
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.internals import layers_in
from zoo.runtime.base import RunOptions, Runtime
from zoo.runtime.program import Name, Program

# Compiling takes seconds for each shape, which only a job of about this many rows wins back.
XLA_FROM_ROWS = 2000


class KerasRuntime(Runtime):
    """Keeps what it has compiled, which reads the weights as they are at each call."""

    has_keras_model = True

    def __init__(self, programs: Any) -> None:
        self.programs = programs
        self._identity: str | None = None
        self._compiled = functools.lru_cache(maxsize=16)(self._compile)

    def keep_traces(self, identity: str) -> None:
        """Not if a model has a user's layer: we cannot know all the code that it depends on."""
        layers = [layer for model in self.programs.models for layer in layers_in(model)]
        if {type(layer).__module__.partition(".")[0] for layer in layers} <= {"zoo", "keras"}:
            self._identity = f"{identity}{[layer.dtype_policy.name for layer in layers]}"

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        return self.programs.options(defaults, changes)

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        """`auto` takes XLA where it repays compiling. For batches on a CPU it never does: a plain
        graph needs no padding to a few shapes, and sheds finished rows."""
        if options.engine == "litert":
            raise ZooError('engine="litert" is given to zoo.load')
        if not backend.ON_TENSORFLOW:
            return "xla"
        if options.engine != "auto":
            return options.engine
        suits = options.batch_size == 1 or backend.gpu_capability() is not None
        return "xla" if workload >= XLA_FROM_ROWS and suits else "graph"

    def compile(self, name: Name, engine: str) -> Program:
        return self._compiled(name, engine)

    def _compile(self, name: Name, engine: str) -> Program:
        program = self.programs.build(name)
        if not backend.ON_TENSORFLOW:
            function = backend.compile_function(program.function, program.variables, xla=True)
            return program._replace(function=function)
        from zoo.runtime import traces

        if self._identity and engine == "graph":
            run = traces.remembered(program, f"{self._identity}{name}")
        else:
            run = traces.traced(program, xla=engine == "xla")
        return program._replace(
            function=lambda batch: {k: x.numpy() for k, x in run(batch).items()}
        )
