"""Runs a model's functions over many rows: sorted by length, batched, padded and compiled."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from zoo import backend
from zoo.data.batches import pad
from zoo.decoding.options import DecodingOptions
from zoo.decoding.search import Hypotheses
from zoo.inference.generation import Generator

# Compiling takes seconds for each shape, which only a job of about this many rows wins back.
XLA_FROM_ROWS = 2000
_SHORTEST_BUCKET = 16
# A cache grows with rows, length and beams, so past either of these the batches get smaller.
_FULL_BATCH_LENGTH, _FULL_BATCH_PATHS = 64, 5

Ids = Sequence[int]


class Engine:
    """Keeps the compiled functions of one model. They read its weights as they are at each call."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self._compiled = functools.lru_cache(maxsize=16)(self._compile)

    def generate(
        self,
        sources: Sequence[Ids],
        options: DecodingOptions,
        batch_size: int,
        xla: bool,
        prefixes: Sequence[Ids] = (),
        noise: Callable[[int], np.ndarray] | None = None,
    ) -> Iterator[tuple[int, Hypotheses]]:
        """Each row's number and its hypotheses, in no set order. `noise(row)` feeds sampling."""
        run = self._compiled(Generator.generate, options, xla)
        paths = max(options.beam_size, options.length_beam, options.n_best, _FULL_BATCH_PATHS)
        batch_size = max(batch_size * _FULL_BATCH_PATHS // paths, 1)
        for rows, height in _batches([len(source) for source in sources], batch_size, xla):
            inputs = {"source": self._pad([sources[row] for row in rows], height, xla)}
            if any(prefixes):
                width = bucket_width([prefixes[row] for row in rows], xla)
                inputs["prefix"] = pad([prefixes[row] for row in rows], (height, width), -1)
            if options.samples and noise:
                drawn = np.stack([noise(row) for row in rows])
                inputs["noise"] = np.resize(drawn, (height, *drawn.shape[1:]))
            found = run(inputs)
            for i, row in enumerate(rows):
                yield row, Hypotheses(*(field[i] for field in found))

    def score(
        self,
        sources: Sequence[Ids],
        targets: Sequence[Ids],
        options: DecodingOptions,
        batch_size: int,
        xla: bool,
    ) -> np.ndarray:
        run = self._compiled(Generator.score, options, xla)
        scores = np.zeros(len(sources))
        lengths = [max(map(len, pair)) for pair in zip(sources, targets, strict=True)]
        for rows, height in _batches(lengths, batch_size, xla):
            sides = {"source": sources, "target": targets}
            inputs = {
                name: self._pad([ids[i] for i in rows], height, xla) for name, ids in sides.items()
            }
            scores[rows] = run(inputs)[: len(rows)]
        return scores

    def _compile(self, function: Callable[..., Any], options: DecodingOptions, xla: bool) -> Any:
        bound = functools.partial(function, self.generator, options)
        return backend.compile_function(bound, self.generator.variables, xla)

    def _pad(self, rows: list[Ids], height: int, xla: bool) -> np.ndarray:
        config = self.generator.model.config
        # Spare rows copy a real one, so that they keep no search running.
        rows = rows + rows[:1] * (height - len(rows))
        return pad(rows, (height, min(bucket_width(rows, xla), config.max_length)), config.pad_id)


def use_xla(engine: str, rows: int) -> bool:
    if not backend.ON_TENSORFLOW:
        return True
    return rows >= XLA_FROM_ROWS if engine == "auto" else engine == "xla"


def _batches(lengths: Sequence[int], batch_size: int, xla: bool) -> Iterator[tuple[list[int], int]]:
    """Rows of like length, longest first, and the height to pad their batch to."""
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    batch_size = min(batch_size, power_of_two(len(order)))
    start = 0
    while start < len(order):
        bucket = max(power_of_two(lengths[order[start]]), _FULL_BATCH_LENGTH)
        height = max(batch_size * _FULL_BATCH_LENGTH // bucket, 1)
        rows = order[start : start + height]
        yield rows, height if xla else len(rows)
        start += height


def bucket_width(rows: Sequence[Ids], xla: bool) -> int:
    longest = max(1, *map(len, rows))
    return max(power_of_two(longest), _SHORTEST_BUCKET) if xla else longest


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
