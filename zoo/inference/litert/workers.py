"""Shares the cores among the batches that LiteRT runs.

A batch on each core is fastest: no thread waits for another, and one batch's NumPy runs beside
another's LiteRT. With fewer batches than cores, each splits its ops among several threads.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from zoo._core.cores import MOST_THREADS, Cores

MOST_WORKERS = 8  # Each holds a batch in memory, and they take turns at the interpreter's lock.

Batch = TypeVar("Batch")

CORES = Cores()  # It is made on import, so that it has seen the load before the first batch.
_unfinished: set[object] = set()  # a ticket for each batch, of any model, that runs or waits
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def for_each(work: Callable[[Batch], None], batches: Sequence[Batch], workers: int) -> None:
    """Calls `work` on each batch, in up to `workers` threads. An error or Ctrl-C stops them all."""
    tickets, abandoned = [object() for _ in batches], threading.Event()

    def run(batch: Batch, ticket: object) -> None:
        work(batch)
        _unfinished.discard(ticket)

    _unfinished.update(tickets)
    pool = ThreadPoolExecutor(workers, "zoo-worker", lambda: _abandoned.set(abandoned))
    try:
        is_parallel = min(workers, len(batches)) > 1
        list(pool.map(run, batches, tickets) if is_parallel else map(run, batches, tickets))
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
        _unfinished.difference_update(tickets)


def stop_if_abandoned() -> None:
    """Ends a worker's batch if nobody waits for it any longer."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


def threads_for_a_batch() -> int:
    """Returns a batch's share of the cores at this moment. The threads of one batch spin while they
    wait for one another, so they must not outnumber the cores that are free."""
    running = min(max(len(_unfinished), 1), MOST_WORKERS)
    return min(max(CORES.free() // running, 1), MOST_THREADS)
