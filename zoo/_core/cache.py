"""The disk cache of converted models, which evicts the least recently used entries."""

import contextlib
import functools
import hashlib
import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import cache_folder, locked, new_folder, staging

_DEFAULT_GIGABYTES = 16
_MANIFEST = ".manifest"  # lists an entry's files as they were written
_CHECKED_BYTES = 2**21  # at each end of a file: reading gigabytes would slow every start


def root() -> Path:
    return cache_folder() / "litert"


def find(key: object) -> Path | None:
    """Returns the cached folder for `key`, if there is a whole one, and marks it as just used."""
    folder = _entry(key)
    with contextlib.suppress(OSError):
        os.utime(folder)  # The modification time records the last use.
    with contextlib.suppress(OSError):
        if (folder / _MANIFEST).read_bytes() == _manifest(folder):
            return folder
    return None


def kept(key: object, make: Callable[[Path], object], size: int) -> Path:
    """Returns the cached folder for `key`. On a miss, `make` fills it with about `size` bytes while
    other processes wait."""
    folder = _entry(key)
    if not find(key):
        root().mkdir(parents=True, exist_ok=True)
        with locked(root()):
            if not find(key):
                discard(folder)
                _make_room(size)
                with new_folder(folder, shared=True) as scratch:
                    make(scratch)
                    (scratch / _MANIFEST).write_bytes(_manifest(scratch))
    return folder


def discard(folder: Path) -> None:
    """Deletes an entry, if it exists. A process can still read the files that it has open."""
    with contextlib.suppress(FileNotFoundError), staging(root()) as scratch:
        folder.rename(scratch / "old")  # A rename hides the whole entry at once.


def summary(path: Path) -> tuple[int, int]:
    """Returns a file's size and a checksum of its two ends, which hold a model's structure."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        checksum = zlib.crc32(file.read(_CHECKED_BYTES))
        file.seek(max(size - _CHECKED_BYTES, file.tell()))
        return size, zlib.crc32(file.read(), checksum)


def limit() -> int:
    """Returns the cache's size limit in bytes."""
    given = os.environ.get("ZOO_CACHE_GB", _DEFAULT_GIGABYTES)
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise ZooError(f"ZOO_CACHE_GB must be a number, not {given!r}") from None


def _entry(key: object) -> Path:
    return root() / hashlib.sha256(repr([key, _code_version()]).encode()).hexdigest()[:32]


@functools.cache
def _code_version() -> str:
    """Returns a hash of this package's source. A reinstall keeps it, and unlike a version number it
    cannot be forgotten when the converter changes."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _manifest(folder: Path) -> bytes:
    return repr([(path.name, summary(path)) for path in sorted(folder.glob("[!.]*"))]).encode()


def _make_room(size: int) -> None:
    """Evicts entries until `size` more bytes fit. The newest stays, since the new entry may be made
    from it."""
    for unfinished in root().glob(".staging-*"):  # We hold the lock, so its process was killed.
        shutil.rmtree(unfinished, ignore_errors=True)
    newest_first = sorted(root().glob("[!.]*"), key=lambda entry: -entry.stat().st_mtime)
    for rank, folder in enumerate(newest_first):
        size += sum(x.stat().st_size for x in folder.glob("[!.]*"))
        if rank > 0 and size > limit():
            discard(folder)
