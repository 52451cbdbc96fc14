"""Where files are kept, and writing them so that a crash never leaves half of one."""

import contextlib
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from zoo.errors import ZooError


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, so that a rename from it into place is atomic."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".staging-") as scratch:
        yield Path(scratch)


@contextlib.contextmanager
def new_folder(folder: Path, shared: bool = False) -> Iterator[Path]:
    """Write into it, and it appears whole. If `shared`, another process may make it first."""
    with staging(folder.parent) as scratch:
        (new := scratch / "new").mkdir()
        yield new
        flush_folder(new)
        try:
            new.rename(folder)
        except OSError:
            if not (shared and folder.is_dir()):
                raise


def write_atomically(path: Path, content: bytes) -> None:
    with staging(path.parent) as scratch:
        (scratch / path.name).write_bytes(content)
        (scratch / path.name).replace(path)


def flush_folder(folder: Path) -> None:
    """Call it before renaming a folder into place, or a power cut could keep only the new name."""
    for path in folder.rglob("*"):
        with _opened(path) as descriptor:
            os.fsync(descriptor)


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Keeps other processes of ours out. The lock leaves no file, and ends with its process."""
    with _opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise ZooError(f"another run is writing to {folder}; wait, or name another") from None
        except OSError:
            pass  # Some network file systems have no locks.
        yield


def cache_folder() -> Path:
    """For what can be made again: downloads, and distilled, tokenised or converted data."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seq2seq-zoo"


def cache_entry(kind: str, *settings: object) -> Path:
    """Where to keep what this package's code, as it now stands, makes with these settings."""
    key = repr([settings, fingerprint(Path(__file__).parent.rglob("*.py"))])
    return cache_folder() / kind / hashlib.sha256(key.encode()).hexdigest()[:32]


def fingerprint(paths: Iterable[Path]) -> str:
    """Changes when any of these files does."""
    return repr(sorted((x.resolve(), x.stat().st_size, x.stat().st_mtime_ns) for x in paths))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
