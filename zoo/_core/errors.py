"""The exceptions for errors that a user can fix, and how programs report them."""

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

_IS_OUR_PROGRAM = ContextVar("is_our_program", default=False)  # in the thread of `reported`


class ZooError(ValueError):
    """Bad input, options or model files. The message is one line that says what to do.

    Example:
        >>> import zoo
        >>> try:
        ...     zoo.load("multi30k-en-de", beam_width=4)
        ... except zoo.ZooError as error:
        ...     print(error)
        this model has no option 'beam_width'; see docs/decoding.md
    """


class UnsupportedError(ZooError):
    """A model's files are valid, but this package cannot run that kind of model."""


class UnavailableError(ZooError):
    """A model needs something that is missing: a download, or a registered block."""


def first_line(error: BaseException) -> str:
    """Returns the first line of another library's error, to quote inside one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


class _CurrentStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is read on each call: a progress bar swaps it to print above itself.
        label = "warning: " if record.levelno >= logging.WARNING else ""
        print(label + record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops what C++ code writes to standard error, which no Python setting reaches.

    All threads share that descriptor, so in a user's program with other threads this does nothing.
    """
    if threading.active_count() > 1 and not _IS_OUR_PROGRAM.get():
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Wraps a program: our log goes to standard error, and a user's mistake has no traceback."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    logger = logging.getLogger("zoo")
    logger.handlers = [_CurrentStderr()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    token = _IS_OUR_PROGRAM.set(True)
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again on exit, and would complain about the same closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except ZooError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else first_line(error)
        sys.exit(f"error: {cause}")
    finally:
        _IS_OUR_PROGRAM.reset(token)
