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
    """Logs `describe()` each minute, except on a terminal. It uses a thread: steps may be slow."""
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
    """Yields the items, and shows progress under the label `doing` as a bar or as log lines."""
    started = time.monotonic()
    count = 0

    def describe() -> str:
        done = f"{doing}: {count:,} of {total:,}"
        if not count:
            return done
        left = (time.monotonic() - started) * (total - count) / count
        return f"{done}, about {format_duration(left)} left"

    with progress_bar() as bar, each_minute(describe):
        for item in bar.track(items, total, description=doing):
            yield item
            count += 1


def format_duration(seconds: float) -> str:
    """Formats a duration in words, such as "3 hours"."""
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
