"""Converted models, kept between runs. Those that were used longest ago make way for new ones."""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.files import cache_entry, cache_folder, locked, new_folder, staging

_DEFAULT_GIGABYTES = 16


def root() -> Path:
    return cache_folder() / "litert"


def find(key: Any) -> Path | None:
    folder = cache_entry(root().name, key)
    with contextlib.suppress(OSError):
        os.utime(folder)  # That is when it was last used.
    return folder if os.path.isdir(folder) else None  # noqa: PTH112  It never raises.


def kept(key: Any, make: Callable[[Path], Any], size: int) -> Path:
    """The folder that `make` fills, with about `size` bytes. Of processes that want it at the same
    time, one makes it and the others wait."""
    folder = cache_entry(root().name, key)
    if not find(key):
        root().mkdir(parents=True, exist_ok=True)
        with locked(root()):
            if not find(key):
                _make_room(size)
                with new_folder(folder, shared=True) as scratch:
                    make(scratch)
    return folder


def limit() -> int:
    """In bytes."""
    given = os.environ.get("ZOO_CACHE_GB", _DEFAULT_GIGABYTES)
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise ZooError(f"ZOO_CACHE_GB must be a number, not {given!r}") from None


def _make_room(size: int) -> None:
    """The latest stays, since it may be what the new one is made from. A process that has a
    removed file open goes on reading it."""
    for unfinished in root().glob(".staging-*"):  # We hold the lock, so its process was killed.
        shutil.rmtree(unfinished, ignore_errors=True)
    for rank, folder in enumerate(sorted(root().glob("[!.]*"), key=lambda x: -x.stat().st_mtime)):
        size += sum(x.stat().st_size for x in folder.iterdir())
        if rank and size > limit():
            with staging(root()) as scratch:  # Nobody must find half of it.
                folder.rename(scratch / "old")
