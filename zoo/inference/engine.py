"""The `Engine` interface, which compiles a model's programs and runs them on batches of rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from zoo._core.progress import progress_bar
from zoo._core.validation import bounded, check_fields, one_of
from zoo.data.batches import pad
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Input, Program, ProgramKey, Row

_USUAL_PATHS = 5  # The KV cache grows with the beam, so wider beams get smaller batches.

Batch = tuple[list[int], Row]  # the indices of some rows, and their padded inputs


def batches(program: Program, rows: Sequence[Row], size: int, few_shapes: bool) -> Iterator[Batch]:
    """Yields the row indices and the padded batch of rows of similar length, longest first.

    With `few_shapes`, batch sizes and widths go by powers of two, since XLA compiles each shape.
    """
    padded = [name for name, spec in program.inputs.items() if spec.shape[:1] == (None,)]
    lengths = [max(len(row[name]) for name in padded) for row in rows]
    order = sorted(range(len(rows)), key=lambda i: -lengths[i])
    size = min(size * _USUAL_PATHS // max(program.paths, _USUAL_PATHS), _power_of_two(len(rows)))
    usual_width = program.inputs["source"].usual
    start = 0
    while start < len(order):
        height = max(size // _power_of_two(math.ceil(lengths[order[start]] / usual_width)), 1)
        indices = order[start : start + height]
        # Filler rows repeat a real row, so that they do not prolong the search.
        filled = indices + indices[:1] * (height - len(indices)) if few_shapes else indices
        batch = {
            name: stack([rows[i][name] for i in filled], spec, few_shapes)
            for name, spec in program.inputs.items()
        }
        yield indices, batch
        start += height


def stack(values: Sequence[Any], spec: Input, few_shapes: bool = False) -> np.ndarray:
    if spec.shape[:1] != (None,):
        return np.array(values, spec.dtype)
    width = max(spec.shortest, *map(len, values))
    if few_shapes:
        width = min(spec.unit * _power_of_two(math.ceil(width / spec.unit)), spec.longest)
    return pad(values, (len(values), width), spec.padding, spec.dtype)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


@dataclass(frozen=True)
class RunOptions:
    """Options that say how a job runs. None of them changes a result.

    Attributes:
        engine: the engine's name: `"auto"`, `"litert"`, `"xla"` or `"graph"`. See docs/decoding.md.
        progress: show a progress bar on a terminal.
    """

    engine: str = one_of("auto", "xla", "graph", "litert")
    batch_size: int = bounded(32, 1, 4096)
    progress: bool = False

    def __post_init__(self) -> None:
        check_fields(self)


class Programs(Protocol):
    """Builds the tensor functions of one stored model, which any engine or export can run.

    Attributes:
        models: the main network, followed by any draft model and reranker.
    """

    models: list[Any]

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        """Returns `defaults` with `changes`. Raises `ZooError` if the model cannot honour them."""

    def build(self, key: ProgramKey) -> Program:
        """Returns the program that `key` identifies, as a function of tensors."""


class Engine:
    """Compiles and runs the programs of one model: see `KerasEngine` and `LiteEngine`.

    A subclass provides `programs`, `options`, `choose_engine` and `compile`, and inherits batching
    from `run`. It may offer several ways to execute, each with an engine name such as `"xla"`.

    Attributes:
        programs: the model's `Programs`, from which exports build too.
        has_keras_model: whether the model can be saved, explained and exported.
        shows_attention: whether it can run `Attend`, which returns cross-attention weights.
        can_score: whether it can run `Score`.
        concurrency: how many calls of `run` it can usefully work on at once, from several threads.
    """

    programs: Any
    has_keras_model = False
    shows_attention = True
    can_score = True
    concurrency = 1

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        """Returns `defaults` with `changes`. Raises `ZooError` if the model cannot honour them."""
        raise NotImplementedError

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        """Returns the engine name for a job of about `workload` sentences, or raises `ZooError`."""
        raise NotImplementedError

    def compile(self, key: ProgramKey, engine_name: str) -> Program:
        """Returns the program that `key` identifies, as a function of NumPy arrays."""
        raise NotImplementedError

    def run(self, key: ProgramKey, rows: Sequence[Row], options: RunOptions) -> list[Row]:
        """Returns each row's results, in order. They keep the padding of the row's batch."""
        engine_name = self.choose_engine(options, len(rows))
        by_row = {}
        program = self.compile(key, engine_name)
        few_shapes = engine_name == "xla"

        def run_batch(batch: Batch) -> None:
            indices, inputs = batch
            results = program.function(inputs)
            for place, i in enumerate(indices):
                by_row[i] = {field: values[place] for field, values in results.items()}
            bar.advance(task, len(indices))

        with progress_bar(options.progress) as bar:
            task = bar.add_task("Decoding", total=len(rows))
            self._for_each(run_batch, batches(program, rows, options.batch_size, few_shapes))
        return [by_row[i] for i in range(len(rows))]

    def _for_each(self, work: Callable[[Batch], None], batches: Iterable[Batch]) -> None:
        """Calls `work` on each batch. A subclass may do several at once."""
        for batch in batches:
            work(batch)
