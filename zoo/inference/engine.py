"""Compiles a text model's functions, and runs them over many rows."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from zoo import backend
from zoo.decoding.options import DecodingOptions
from zoo.decoding.search import Hypotheses
from zoo.inference.batching import Batcher, Ids, Job
from zoo.inference.generation import Generator

# Compiling takes seconds for each shape, which only a job of about this many rows wins back.
XLA_FROM_ROWS = 2000


class Engine:
    """Keeps the compiled functions of one model. They read its weights as they are at each call."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.identity: str | None = None  # see `loading.load_unchanging`
        self._compiled = functools.lru_cache(maxsize=16)(self._compile)

    def generate(self, job: Job, batch_size: int, xla: bool) -> Iterator[tuple[int, Hypotheses]]:
        """Each row's number and its hypotheses, in no set order."""
        run = self._compiled(Generator.generate, job.options, xla)
        for row, fields in self._batcher(batch_size, xla).run(run, job):
            yield row, Hypotheses(*fields)

    def score(
        self,
        sources: Sequence[Ids],
        targets: Sequence[Ids],
        options: DecodingOptions,
        batch_size: int,
        xla: bool,
    ) -> np.ndarray:
        run, batcher = self._compiled(Generator.score, options, xla), self._batcher(batch_size, xla)
        scores, sides = np.zeros(len(sources)), {"source": sources, "target": targets}
        lengths = [max(map(len, pair)) for pair in zip(sources, targets, strict=True)]
        for rows, height in batcher.batches(lengths):
            inputs = {x: batcher.pad([ids[i] for i in rows], height) for x, ids in sides.items()}
            scores[rows] = run(inputs)[: len(rows)]
        return scores

    def _compile(self, function: Callable[..., Any], options: DecodingOptions, xla: bool) -> Any:
        bound = functools.partial(function, self.generator, options)
        is_kept = self.identity and function is Generator.generate
        identity = f"{self.identity}{options}" if is_kept else None
        return backend.compile_function(bound, self.generator.variables, xla, identity)

    def _batcher(self, size: int, xla: bool) -> Batcher:
        config = self.generator.model.config
        return Batcher(size, xla, config.pad_id, config.max_length)


def use_xla(engine: str, rows: int, batch_size: int) -> bool:
    """`auto` takes XLA where it repays compiling. For batches on a CPU it never does: a plain graph
    needs no padding to a few shapes, and sheds finished rows."""
    if not backend.ON_TENSORFLOW:
        return True
    if engine != "auto":
        return engine == "xla"
    return rows >= XLA_FROM_ROWS and (batch_size == 1 or backend.gpu_capability() is not None)
