"""Sorts rows by length, and pads them into batches for a compiled function. Imports no Keras."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.data.batches import pad
from zoo.decoding.options import DecodingOptions

_SHORTEST_BUCKET = 16
# A cache grows with rows, length and beams, so past either of these the batches get smaller.
_FULL_BATCH_LENGTH, _FULL_BATCH_PATHS = 64, 5

Ids = Sequence[int] | np.ndarray


class Job(NamedTuple):
    """Sources to search from. `prefixes` force how outputs start; `noise(row)` feeds sampling."""

    sources: Sequence[Ids]
    options: DecodingOptions
    prefixes: Sequence[Ids] = ()
    noise: Callable[[int], np.ndarray] | None = None


class Batcher(NamedTuple):
    """With `few_shapes`, heights and widths are powers of two, since XLA compiles each shape."""

    size: int
    few_shapes: bool
    pad_id: int
    max_length: int

    def run(
        self, search: Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]], job: Job
    ) -> Iterator[tuple[int, list[Any]]]:
        """Each row's number and its part of each of `search`'s results, in no set order."""
        sources, options, prefixes, noise = job
        paths = max(options.beam_size, options.length_beam, options.n_best, _FULL_BATCH_PATHS)
        smaller = self._replace(size=max(self.size * _FULL_BATCH_PATHS // paths, 1))
        for rows, height in smaller.batches([len(source) for source in sources]):
            inputs = {"source": self.pad([sources[row] for row in rows], height)}
            if any(prefixes):
                own = [prefixes[row] for row in rows]
                inputs["prefix"] = pad(own, (height, bucket_width(own, self.few_shapes)), -1)
            if options.samples and noise:
                drawn = np.stack([noise(row) for row in rows])
                inputs["noise"] = np.resize(drawn, (height, *drawn.shape[1:]))
            found = search(inputs)
            for i, row in enumerate(rows):
                yield row, [field[i] for field in found]

    def batches(self, lengths: Sequence[int]) -> Iterator[tuple[list[int], int]]:
        """Rows of like length, longest first, and the height to pad their batch to."""
        order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
        size, start = min(self.size, power_of_two(len(order))), 0
        while start < len(order):
            bucket = max(power_of_two(lengths[order[start]]), _FULL_BATCH_LENGTH)
            height = max(size * _FULL_BATCH_LENGTH // bucket, 1)
            rows = order[start : start + height]
            yield rows, height if self.few_shapes else len(rows)
            start += height

    def pad(self, rows: list[Ids], height: int) -> np.ndarray:
        # Spare rows copy a real one, so that they keep no search running.
        rows = rows + rows[:1] * (height - len(rows))
        width = min(bucket_width(rows, self.few_shapes), self.max_length)
        return pad(rows, (height, width), self.pad_id)


def bucket_width(rows: Sequence[Ids], few_shapes: bool) -> int:
    longest = max(1, *map(len, rows))
    return max(power_of_two(longest), _SHORTEST_BUCKET) if few_shapes else longest


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
