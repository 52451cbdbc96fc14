"""What every runtime offers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from zoo._core.progress import progress_bar
from zoo._core.validation import bounded, check_fields, one_of
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Name, Program, Row
from zoo.runtime.batching import batches

_MOST_THREADS = 8  # A step's ops are small, so more would only wait for one another.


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


class Runtime:
    """Runs the programs of one model.

    Attributes:
        programs: builds each of them from its name, for an export.
    """

    programs: Any
    has_keras_model = False
    shows_attention = True

    def keep_traces(self, identity: str) -> None:
        """Lets it keep what it compiles for later runs, given what settles the models."""

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        """The defaults with `changes`. Raises `ZooError` if the model cannot honour them."""
        raise NotImplementedError

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        """For a job of about that many sentences' work."""
        raise NotImplementedError

    def compile(self, name: Name, engine: str) -> Program:
        """The program, as a function of NumPy arrays."""
        raise NotImplementedError

    def run(self, name: Name, rows: Sequence[Row], options: RunOptions) -> list[Row]:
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
