"""Where files are kept, and writing them so that a crash never leaves half of one."""

import contextlib
import hashlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from zoo.errors import ZooError

try:
    import fcntl
except ImportError:  # on Windows
    fcntl = None  # type: ignore[assignment]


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


def is_same_file(output: str | Path, source: object) -> bool:
    """Whether writing `output` would replace `source`, which need not be a path."""
    with contextlib.suppress(OSError, RuntimeError, ValueError):
        if isinstance(source, str | Path):
            return Path(output).expanduser().samefile(Path(source).expanduser())
    return False


def flush_folder(folder: Path) -> None:
    """Call it before renaming a folder into place, or a power cut could keep only the new name."""
    for path in folder.rglob("*"):
        if fcntl or path.is_file():  # Windows cannot open a folder, nor flush what it only reads.
            with _opened(path, os.O_RDONLY if fcntl else os.O_RDWR) as descriptor:
                os.fsync(descriptor)


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Keeps other processes of ours out. The lock leaves no file, and ends with its process."""
    try:
        with contextlib.ExitStack() as held:
            (_lock_folder if fcntl else _lock_by_file)(folder, wait, held)
            release = held.pop_all()
    except (BlockingIOError, FileExistsError):
        raise ZooError(f"another run is writing to {folder}; wait, or name another") from None
    with release:
        yield


def _lock_folder(folder: Path, wait: bool, held: contextlib.ExitStack) -> None:
    descriptor = held.enter_context(_opened(folder, os.O_RDONLY))
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        raise
    except OSError:
        pass  # Some network file systems have no locks.


def _lock_by_file(folder: Path, wait: bool, held: contextlib.ExitStack) -> None:
    """Windows deletes a temporary file when its process ends, however that happens."""
    path, flags = folder / ".lock", os.O_CREAT | os.O_EXCL | getattr(os, "O_TEMPORARY", 0)
    while True:
        try:
            held.enter_context(_opened(path, flags))
            if not hasattr(os, "O_TEMPORARY"):
                held.callback(path.unlink)
            return
        except FileExistsError:
            if not wait:
                raise
            time.sleep(0.1)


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
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
