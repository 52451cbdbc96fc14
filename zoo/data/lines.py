"""Reads lines of UTF-8 text from a file, a gzip file or standard input."""

import contextlib
import gzip
import itertools
import select
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError

MAX_LINE_BYTES = 1_000_000
_BLOCK_BYTES = 1 << 19
_AS_TEXT = "save it as CSV or plain text, in UTF-8"
_NOT_TEXT = {  # by their first bytes
    b"PK\x03\x04": f"an Excel workbook (.xlsx), a Word file or another zip archive; {_AS_TEXT}",
    b"\xd0\xcf\x11\xe0": f"an old Excel workbook (.xls) or Word file; {_AS_TEXT}",
}


def read_lines(path: str | Path) -> Iterator[str]:
    """Yields each line without its ending. The `path` `-` is standard input.

    Only a line feed ends a line, as for `wc -l`: a form feed or U+2028 must not shift the rest.
    """
    for line in itertools.chain.from_iterable(read_groups(path)):
        if isinstance(line, ZooError):
            raise line
        yield line


def read_groups(path: str | Path) -> Iterator[list[str | ZooError]]:
    """Yields groups of the lines available without blocking, with an error for each bad line."""
    if path == "-":
        yield from _groups(sys.stdin.buffer, "standard input")
        return
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as stream:
            yield from _groups(stream, str(path))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ZooError(f"{path}: damaged gzip file ({error}); download or pack it again") from None
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}") from None


def _groups(stream: Any, name: str) -> Iterator[list[str | ZooError]]:
    rest, number = b"", 1
    while block := _available(stream):
        if number == 1 and (rest + block).startswith((b"\xff\xfe", b"\xfe\xff")):
            raise ZooError(f"{name}:1: not UTF-8 text but UTF-16; save it as UTF-8")
        if number == 1 and (kind := _NOT_TEXT.get((rest + block)[:4])):
            raise ZooError(f"{name}: not text, but {kind}")
        *lines, rest = (rest + block).split(b"\n")
        rest = rest[: MAX_LINE_BYTES + 2]  # enough to detect that the line is too long
        if lines:
            yield [_decoded(raw, f"{name}:{i}") for i, raw in enumerate(lines, number)]
            number += len(lines)
    if number == 1 and b"\r" in rest.rstrip(b"\r"):
        raise ZooError(f"{name}:1: lines end in a lone CR; save it with LF or CRLF endings")
    if rest:
        yield [_decoded(rest, f"{name}:{number}")]


def _available(stream: Any) -> bytes:
    if stream.seekable():
        return stream.read(_BLOCK_BYTES)
    block = stream.read1(_BLOCK_BYTES)
    # Pipes buffer little, and larger groups batch better. On Windows, `select` fails on a pipe.
    with contextlib.suppress(OSError):
        while block and len(block) < _BLOCK_BYTES and select.select([stream], [], [], 0.01)[0]:
            more = stream.read1(_BLOCK_BYTES)
            if not more:
                break
            block += more
    return block


def _decoded(raw: bytes, place: str) -> str | ZooError:
    if len(content := raw.rstrip(b"\r")) > MAX_LINE_BYTES:
        return ZooError(f"{place}: longer than {MAX_LINE_BYTES:,} bytes; break it up")
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode("utf-8-sig")
    return ZooError(f"{place}: not UTF-8 text, or holds a NUL; save it as UTF-8")
