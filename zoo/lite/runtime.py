"""Runs a converted model's programs: the search on NumPy, and the network on LiteRT."""

import dataclasses
import threading
from collections.abc import Sequence
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.ops import on_numpy
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Name, Program, Row
from zoo.runtime.base import RunOptions, Runtime


class LiteRuntime(Runtime):
    def __init__(self, programs: Any) -> None:
        self.programs = programs
        self._lock = threading.Lock()  # A model holds the tensors of one call.

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        return self.programs.options(defaults, changes)

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        if options.engine not in ("auto", "litert"):
            raise ZooError("a LiteRT model runs only on the engine litert")
        return options.engine

    def compile(self, name: Name, engine: str) -> Program:
        program = self.programs.build(name)

        def run(batch: Row) -> Row:
            with self._lock, on_numpy():
                try:
                    return program.function(batch)
                finally:
                    for model in self.programs.models:
                        model.decoder.forget()

        return program._replace(function=run)

    def run(self, name: Name, rows: Sequence[Row], options: RunOptions) -> list[Row]:
        size = min(options.batch_size, self.programs.model.most_rows)
        return super().run(name, rows, dataclasses.replace(options, batch_size=size))
