"""What every engine offers: it compiles a model's programs, and runs them over batches of rows."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from zoo._core.progress import progress_bar
from zoo._core.validation import bounded, check_fields, one_of
from zoo.data.batches import pad
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Input, Program, ProgramKey, Row

_USUAL_PATHS = 5  # A cache grows with the beams, so past this many the batches get smaller.

_MOST_THREADS = 8  # A step's ops are small, so more would only wait for one another.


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


@dataclass(frozen=True)
class RunOptions:
    """How a job runs. None of this changes a result.

    Attributes:
        engine: `"auto"`, `"litert"`, `"xla"` or `"graph"`: see docs/decoding.md.
        progress: show a progress bar on a terminal.
    """

    engine: str = one_of("auto", "xla", "graph", "litert")
    batch_size: int = bounded(32, 1, 4096)
    progress: bool = False

    def __post_init__(self) -> None:
        check_fields(self)


class Programs(Protocol):
    """The tensor programs of one stored model, which any engine or export can run.

    Attributes:
        models: its network, then those of any drafter or reranker.
    """

    models: list[Any]

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        """The defaults with `changes`. Raises `ZooError` if the model cannot honour them."""

    def build(self, name: ProgramKey) -> Program:
        """The program that the key identifies, as a function of tensors."""


class Engine:
    """Runs the programs of one model.

    Attributes:
        programs: builds each of them from its name, for an export.
    """

    programs: Any
    has_keras_model = False
    shows_attention = True

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        """The defaults with `changes`. Raises `ZooError` if the model cannot honour them."""
        raise NotImplementedError

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        """For a job of about that many sentences' work."""
        raise NotImplementedError

    def compile(self, name: ProgramKey, engine: str) -> Program:
        """The program, as a function of NumPy arrays."""
        raise NotImplementedError

    def run(self, name: ProgramKey, rows: Sequence[Row], options: RunOptions) -> list[Row]:
        """Each row's results, which keep the padding of the batch that it went in."""
        engine, found = self.choose_engine(options, len(rows)), {}
        program = self.compile(name, engine)
        with progress_bar(options.progress) as bar:
            task = bar.add_task("Decoding", total=len(rows))
            for numbers, batch in batches(program, rows, options.batch_size, engine == "xla"):
                results = program.function(batch)
                for place, number in enumerate(numbers):
                    found[number] = {key: values[place] for key, values in results.items()}
                bar.advance(task, len(numbers))
        return [found[number] for number in range(len(rows))]


def cpu_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return (asked.isdecimal() and int(asked)) or min(cores or 1, _MOST_THREADS)
