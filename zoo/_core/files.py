"""Where files are kept, and writing them so that a crash never leaves half of one."""

import contextlib
import hashlib
import os
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from zoo._core.errors import ZooError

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


def check_outputs(outputs: Mapping[str, object], inputs: Iterable[tuple[str, object]]) -> None:
    """Raises `ZooError` if an output is the same file as an input, or as another output.

    Links are followed. Only regular files count, so a terminal or /dev/null may be on both sides.

    Args:
        outputs: each path or open file, by the words that name it in the error.
        inputs: pairs of such words and a file. What is no file, such as an array, is passed over.
    """
    written: dict[tuple[int, int], str] = {}
    for name, output in outputs.items():
        if identity := _identity(output):
            if identity in written:
                raise ZooError(f"{name} is the same file as {written[identity]}; name another")
            written[identity] = name
    if not written:
        return
    for name, source in inputs:
        if (identity := _identity(source)) and identity in written:
            raise ZooError(
                f"{written[identity]} is the same file as an input ({name}); name another output"
            )


def _identity(file: object) -> tuple[int, int] | None:
    """The device and inode of a regular file, given by its path or open. None for all else."""
    try:
        if isinstance(file, str | os.PathLike):
            status = Path(file).expanduser().stat()
        elif hasattr(file, "fileno"):
            status = os.fstat(file.fileno())
        else:
            return None
    except (OSError, RuntimeError, ValueError):  # It is absent, is text, or has no descriptor.
        return None
    # Some network drives on Windows give every file the inode 0.
    if stat.S_ISREG(status.st_mode) and status.st_ino:
        return status.st_dev, status.st_ino
    return None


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
    key = repr([settings, fingerprint(Path(__file__).parents[1].rglob("*.py"))])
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
