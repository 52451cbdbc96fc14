"""A job is one request's work. It runs in a thread, shows its progress, and can be cancelled."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.requests import Request

from zoo.serving.errors import Refusal

Result = TypeVar("Result")


class Cancelled(Exception):
    """The client has left. This is no `ZooError`, since a pipeline carries on after those."""


class Job:
    """The work of one request.

    Attributes:
        name: the client's `X-Request-Id`, by which it can ask for the job's progress.
        is_upload: whether it may hold a whole file in memory.
        done, total: its progress in rows of the network's input.
        fraction: its progress from 0 to 1, if it has a better measure than rows.
        logged: what its pipeline would have logged; see `divert_to_job`.
    """

    def __init__(self, threads: ThreadPoolExecutor, name: str | None, is_upload: bool) -> None:
        self.name, self.is_upload = name, is_upload
        self.is_cancelled = False
        self.done = self.total = 0
        self.fraction: float | None = None
        self.logged: list[str] = []
        self._threads = threads
        self._running: asyncio.Future | None = None

    @property
    def progress(self) -> float:
        return self.done / max(self.total, 1) if self.fraction is None else self.fraction

    def check(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls `function` in a thread, in which `current_job()` is this job."""
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        self._running = loop.run_in_executor(self._threads, context.run, function, *arguments)
        await asyncio.wait([self._running])  # If this task is cancelled, `stop` can still wait.
        return self._running.result()

    async def stop(self) -> None:
        """Cancels the job, and waits for its thread to notice."""
        self.is_cancelled = True
        if self._running:
            with contextlib.suppress(Exception):
                await self._running
            self._running = None  # Its result may be large, or hold a traceback that refers to us.


_CURRENT: contextvars.ContextVar[Job] = contextvars.ContextVar("job")


def current_job() -> Job:
    return _CURRENT.get()


def divert_to_job(record: logging.LogRecord) -> bool:
    """A log filter. A pipeline's warnings quote users' text, so they go to the job, not the log."""
    job = _CURRENT.get(None)
    if job is None or record.name.startswith("zoo.serving."):
        return True
    job.logged.append(record.getMessage())
    return False


async def run_for(request: Request, function: Callable[..., Result], *arguments: Any) -> Result:
    """Runs `function` as the job of `request`, whose body must have been read. The job is cancelled
    if the client leaves."""
    job = current_job()

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        job.is_cancelled = True

    watcher = asyncio.create_task(watch())
    try:
        return await job.run(function, *arguments)
    finally:
        watcher.cancel()


class JobQueue:
    """Admits up to `size` jobs. Uploads may take only a quarter of the places, which bounds memory,
    and keeps room for short requests. Only the event loop's thread may use it.

    Attributes:
        closing: is set when the server starts to shut down.
    """

    def __init__(self, size: int) -> None:
        self.jobs: set[Job] = set()
        self.closing = asyncio.Event()
        self._size, self._most_uploads = size, max(size // 4, 1)
        self._threads = ThreadPoolExecutor(size, "job")

    @contextlib.asynccontextmanager
    async def admit(self, name: str | None, is_upload: bool) -> AsyncIterator[None]:
        """Makes a new job the current one, or raises `Refusal` at once if there is no room."""
        if self.closing.is_set():
            raise Refusal(503, "the server is shutting down")
        has_room = not is_upload or sum(job.is_upload for job in self.jobs) < self._most_uploads
        if len(self.jobs) >= self._size or not has_room:
            raise Refusal(429, "the server's queue is full; try again", code="rate_limit_exceeded")
        job = Job(self._threads, name, is_upload)
        self.jobs.add(job)
        token = _CURRENT.set(job)
        try:
            yield
        finally:
            try:
                await job.stop()
            finally:
                self.jobs.remove(job)
                _CURRENT.reset(token)
