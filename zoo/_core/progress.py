"""Progress: a bar on a terminal, and for long work a line each minute anywhere else."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rich import progress
from rich.console import Console

logger = logging.getLogger(__name__)

EVERY = 60.0  # seconds
Item = TypeVar("Item")


def progress_bar(show: bool = True) -> progress.Progress:
    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (show and console.is_terminal),
    )


@contextlib.contextmanager
def each_minute(describe: Callable[[], str]) -> Iterator[None]:
    """Logs, unless a terminal shows a bar. From a thread, as one step may take longer."""
    done = threading.Event()

    def log() -> None:
        while not (done.wait(EVERY) or sys.stderr.isatty()):
            logger.info(describe())

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def tracked(items: Iterable[Item], total: int, doing: str) -> Iterator[Item]:
    """The items, with either kind of progress."""
    started, count = time.monotonic(), 0

    def describe() -> str:
        left = (time.monotonic() - started) * (total - count) / max(count, 1)
        return f"{doing}: {count:,} of {total:,}" + f", about {spelt(left)} left" * bool(count)

    with progress_bar() as bar, each_minute(describe):
        for item in bar.track(items, total, description=doing):
            yield item
            count += 1


def spelt(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
