"""Dynamic batching: an engine that many requests' pipelines call at once, each from its thread.

It lies beneath the pipelines, so each request keeps its own options, retries and warnings. No row's
result depends on its batch mates, so each request gets the answer that it would get alone.
"""

import collections
import threading
from collections.abc import Callable, Sequence
from typing import Any

from zoo._core.errors import UnavailableError
from zoo.decoding.program import ProgramKey, Row
from zoo.inference.engine import Engine, RunOptions
from zoo.serving.jobs import Job, current_job

_CHECK_SECONDS = 0.1  # how often a waiting call looks whether its job is cancelled


class _Call:
    """One call of `run`. `waiting` has the indices of the rows not yet started, longest first."""

    def __init__(self, key: ProgramKey, rows: Sequence[Row], options: RunOptions, job: Job) -> None:
        self.key, self.rows, self.options, self.job = key, rows, options, job
        self.waiting = sorted(range(len(rows)), key=lambda i: -len(rows[i]["source"]))
        self.results: dict[int, Row] = {}
        self.error: Exception | None = None
        self.finished = threading.Event()
        # A long call runs half a batch at a time, which halves the wait of a short one.
        self.turn_size = max(options.batch_size // 2, 1)

    def can_join(self, other: "_Call") -> bool:
        return self.key == other.key and self.options.engine == other.options.engine

    def take(self) -> list[int]:
        indices, self.waiting = self.waiting[: self.turn_size], self.waiting[self.turn_size :]
        return indices


_Batch = list[tuple[_Call, list[int]]]  # calls, each with the indices of its rows in the batch


class SharedEngine:
    """Stands in for `engine`, and runs it in threads of its own.

    Short calls that have arrived while the engine was busy share its next batch. Long calls take
    turns with one another. The two sorts alternate, so neither can hold up the other.

    Args:
        on_batch: is told the number of rows in each batch.

    Attributes:
        unbatched: to be held around work that does not go through `run`, such as a detector's.
    """

    def __init__(self, engine: Engine, on_batch: Callable[[int], None]) -> None:
        self._engine, self._on_batch = engine, on_batch
        self.unbatched = threading.Semaphore(engine.concurrency)
        self._short: collections.deque[_Call] = collections.deque()
        self._long: collections.deque[_Call] = collections.deque()
        self._last_was_short = False
        self._changed = threading.Condition()
        for _ in range(engine.concurrency):
            threading.Thread(target=self._work, name="engine", daemon=True).start()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run(self, key: ProgramKey, rows: Sequence[Row], options: RunOptions) -> list[Row]:
        """Does as `Engine.run`. Raises `Cancelled` if the current job is."""
        job = current_job()
        job.check()
        if not rows:
            return []
        job.total += len(rows)
        call = _Call(key, rows, options, job)
        queue = self._short if len(rows) <= call.turn_size else self._long
        with self._changed:
            queue.append(call)
            self._changed.notify_all()
        try:
            while not call.finished.wait(_CHECK_SECONDS):
                job.check()
        finally:
            with self._changed:
                if call in queue:
                    queue.remove(call)
        if call.error:
            raise call.error
        return [call.results[i] for i in range(len(rows))]

    def _work(self) -> None:
        while True:
            self._run_batch(self._next_batch())

    def _next_batch(self) -> _Batch:
        with self._changed:
            self._changed.wait_for(lambda: self._short or self._long)
            if self._long and (self._last_was_short or not self._short):
                self._last_was_short = False
                call = self._long.popleft()
                indices = call.take()
                if call.waiting:
                    self._long.append(call)
                return [(call, indices)]
            self._last_was_short = True
            first, batch = self._short[0], []
            room = first.options.batch_size
            for call in list(self._short):
                if call.can_join(first) and len(call.rows) <= room:
                    self._short.remove(call)
                    batch.append((call, call.take()))
                    room -= len(call.rows)
            return batch

    def _run_batch(self, batch: _Batch) -> None:
        batch = [(call, indices) for call, indices in batch if not call.job.is_cancelled]
        if not batch:
            return
        first = batch[0][0]
        rows = [call.rows[i] for call, indices in batch for i in indices]
        self._on_batch(len(rows))
        try:
            results = iter(self._engine.run(first.key, rows, first.options))
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, UnavailableError):
                for part in batch:  # One request's rows must not fail its batch mates.
                    self._run_batch([part])
                return
            for call, _ in batch:
                call.error = error
                call.finished.set()
            return
        with self._changed:
            for call, indices in batch:
                call.results.update((i, next(results)) for i in indices)
                call.job.done += len(indices)
                if len(call.results) == len(call.rows):
                    call.finished.set()
