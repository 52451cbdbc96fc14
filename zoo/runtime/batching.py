"""Sorts rows by length, and pads them into a program's batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.data.batches import pad
from zoo.decoding.program import Input, Program, Row

_USUAL_PATHS = 5  # A cache grows with the beams, so past this many the batches get smaller.


def batches(
    program: Program, rows: Sequence[Row], size: int, few_shapes: bool
) -> Iterator[tuple[list[int], Row]]:
    """Rows of like length, longest first: their numbers, and their batch.

    With `few_shapes`, heights and widths go by powers of two, since XLA compiles each shape.
    """
    padded = [name for name, spec in program.inputs.items() if spec.shape[:1] == (None,)]
    lengths = [max(len(row[name]) for name in padded) for row in rows]
    order = sorted(range(len(rows)), key=lambda number: -lengths[number])
    size = min(size * _USUAL_PATHS // max(program.paths, _USUAL_PATHS), _power_of_two(len(rows)))
    usual, start = program.inputs["source"].usual, 0
    while start < len(order):
        height = max(size // _power_of_two(-(-lengths[order[start]] // usual)), 1)
        numbers = order[start : start + height]
        # Spare rows copy a real one, so that they keep no search running.
        filled = numbers + numbers[:1] * (height - len(numbers)) if few_shapes else numbers
        batch = {
            name: stack([rows[number][name] for number in filled], spec, few_shapes)
            for name, spec in program.inputs.items()
        }
        yield numbers, batch
        start += height


def stack(values: Sequence[Any], spec: Input, few_shapes: bool = False) -> np.ndarray:
    if spec.shape[:1] != (None,):
        return np.array(values, spec.dtype)
    width = max(spec.shortest, *map(len, values))
    if few_shapes:
        width = min(spec.unit * _power_of_two(-(-width // spec.unit)), spec.longest)
    return pad(values, (len(values), width), spec.padding, spec.dtype)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
