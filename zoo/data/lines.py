"""Lines of UTF-8 text, from a file, a gzip file or standard input."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from zoo.errors import ZooError

MAX_LINE_BYTES = 1_000_000


def read_lines(path: str | Path) -> Iterator[str]:
    """Each line without its ending. `-` is standard input.

    Only a line feed ends a line, as for `wc -l`: a form feed or U+2028 must not shift the rest.
    """
    if path == "-":
        yield from _decode(sys.stdin.buffer, "standard input")
        return
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as stream:
            yield from _decode(stream, str(path))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ZooError(f"{path}: damaged gzip file ({error}); download or pack it again") from None
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}") from None


def _decode(stream: IO[bytes] | gzip.GzipFile, name: str) -> Iterator[str]:
    for number, raw in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 2), b""), start=1):
        content = raw.rstrip(b"\r\n")
        if number == 1 and b"\r" in content and not raw.endswith(b"\n"):
            raise ZooError(f"{name}:1: lines end in a lone CR; save it with LF or CRLF endings")
        if len(content) > MAX_LINE_BYTES:
            raise ZooError(f"{name}:{number}: longer than {MAX_LINE_BYTES:,} bytes; break it up")
        try:
            line = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            line = None
        if line is None or "\0" in line:
            raise ZooError(f"{name}:{number}: not UTF-8 text, or holds a NUL; save it as UTF-8")
        yield line
