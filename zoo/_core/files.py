"""Cache paths, folder locks, and atomic writes that a crash cannot leave half done."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from zoo._core.errors import ZooError

_LOCK_FILE = ".lock"
_NEW_FOLDER = "new"


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yields a scratch folder inside `folder`, so that a rename from it into place is atomic."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".staging-") as scratch:
        yield Path(scratch)


@contextlib.contextmanager
def new_folder(folder: Path, shared: bool = False) -> Iterator[Path]:
    """Yields a scratch folder that becomes `folder` atomically when the block ends. If `shared`, it
    is no error that another process has made `folder` first."""
    _clear_abandoned(folder.parent)
    with staging(folder.parent) as scratch, locked(scratch):
        new = scratch / _NEW_FOLDER
        new.mkdir()
        yield new
        flush_folder(new)
        try:
            new.rename(folder)
        except OSError:
            if not (shared and folder.is_dir()):
                raise


def _clear_abandoned(parent: Path) -> None:
    """Deletes what a killed `new_folder` left in `parent`. One that is running holds its lock."""
    for new in parent.glob(f".staging-*/{_NEW_FOLDER}/"):
        with contextlib.suppress(ZooError), locked(new.parent, wait=False) as is_held:
            if is_held:
                shutil.rmtree(new.parent, ignore_errors=True)


def check_room(folder: Path, size: int) -> None:
    """Raises `OSError` unless `folder` can take a file of `size` bytes."""
    if shutil.disk_usage(folder).free < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
    if hasattr(os, "posix_fallocate"):  # Only a trial finds a quota, or a limit on a file's size.
        with tempfile.TemporaryFile(dir=folder) as trial:
            os.posix_fallocate(trial.fileno(), 0, size)


def write_atomically(path: Path, content: bytes) -> None:
    with staging(path.parent) as scratch:
        (scratch / path.name).write_bytes(content)
        (scratch / path.name).replace(path)


def check_outputs(outputs: Mapping[str, object], inputs: Iterable[tuple[str, object]]) -> None:
    """Raises `ZooError` if an output is the same file as an input, or as another output.

    Links are followed. Only regular files count, so a terminal or /dev/null may be on both sides.

    Args:
        outputs: each path or open file, by the words that name it in the error.
        inputs: pairs of such words and a file. Other inputs, such as arrays, are ignored.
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
    """Returns the device and inode of a path or an open file, or None unless it is regular."""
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
    """Syncs a folder's contents to disk, so that a power cut after a rename cannot lose them."""
    on_windows = os.name == "nt"  # Windows cannot open a folder, or sync a read-only descriptor.
    for path in folder.rglob("*"):
        if path.is_file() or not on_windows:
            descriptor = os.open(path, os.O_RDWR if on_windows else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Locks a folder against our other processes. Unless `wait`, a busy folder is a `ZooError`.

    The lock ends with its process. A killed process leaves an empty lock file, which blocks nobody.
    Yields whether the lock is held, since some network file systems have no locks.
    """
    import filelock  # slow to import

    path = folder / _LOCK_FILE
    # A soft lock could outlive its process. The mode lets users who share a folder share its lock.
    lock = filelock.FileLock(path, mode=0o666, fallback_to_soft=False)
    try:
        lock.acquire(blocking=wait)
    except filelock.Timeout:
        raise ZooError(f"another run is writing to {folder}; wait, or name another") from None
    except OSError:
        pass
    try:
        yield lock.is_locked
    finally:
        # The file goes while it is still locked: filelock then sends each waiter to a new file.
        # Windows refuses to delete an open file, and there filelock deletes it on release.
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()


def cache_folder() -> Path:
    """Returns the folder for downloads, and for distilled, tokenised or converted data. Only its
    owner may enter it, since it has copies of models and corpora that may be private."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seq2seq-zoo"
    with contextlib.suppress(OSError):  # Whoever goes on to write there reports the failure.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:  # Earlier releases left it open.
            folder.chmod(0o700)
    return folder


def fingerprint(paths: Iterable[Path]) -> str:
    """Returns a string that changes when any of these files does. Lock files are ignored."""
    files = [path for path in paths if path.name != _LOCK_FILE]
    return repr(sorted((x.resolve(), x.stat().st_size, x.stat().st_mtime_ns) for x in files))
