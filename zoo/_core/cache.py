"""The disk cache of converted models, which evicts the least recently used entries."""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import cache_entry, cache_folder, locked, new_folder, staging

_DEFAULT_GIGABYTES = 16


def root() -> Path:
    return cache_folder() / "litert"


def find(key: object) -> Path | None:
    """Returns the cached folder for `key`, if there is one, and marks it as just used."""
    folder = cache_entry(root().name, key)
    with contextlib.suppress(OSError):
        os.utime(folder)  # The modification time records the last use.
    return folder if os.path.isdir(folder) else None  # noqa: PTH112  `isdir` never raises.


def kept(key: object, make: Callable[[Path], object], size: int) -> Path:
    """Returns the cached folder for `key`. On a miss, `make` fills it with about `size` bytes while
    other processes wait."""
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
    """Returns the cache's size limit in bytes."""
    given = os.environ.get("ZOO_CACHE_GB", _DEFAULT_GIGABYTES)
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise ZooError(f"ZOO_CACHE_GB must be a number, not {given!r}") from None


def _make_room(size: int) -> None:
    """Evicts entries until `size` more bytes fit. The newest stays, since the new entry may be made
    from it. A process that has an evicted file open can still read it."""
    for unfinished in root().glob(".staging-*"):  # We hold the lock, so its process was killed.
        shutil.rmtree(unfinished, ignore_errors=True)
    newest_first = sorted(root().glob("[!.]*"), key=lambda entry: -entry.stat().st_mtime)
    for rank, folder in enumerate(newest_first):
        size += sum(x.stat().st_size for x in folder.iterdir())
        if rank > 0 and size > limit():
            with staging(root()) as scratch:  # A rename hides the whole entry at once.
                folder.rename(scratch / "old")
