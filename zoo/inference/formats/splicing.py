"""Replaces spans of a file's text, so that all the rest stays byte for byte."""

import bisect
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo.inference.formats.base import decode_text

NEWLINE = re.compile(r"\r\n|\r|\n")


class Edit(NamedTuple):
    """Puts `text` in place of the characters `[start, end)`."""

    start: int
    end: int
    text: str


class Line(NamedTuple):
    """A line without its ending, and the offsets of its characters in the file's text."""

    number: int
    start: int
    end: int
    text: str


class TextFile:
    """A file's `text`, and the `newline` that new lines in it should end with."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self.text, self._bom = decode_text(content, name)
        first_ending = NEWLINE.search(self.text)
        self.newline = first_ending[0] if first_ending else "\n"
        self._starts = [0, *(ending.end() for ending in NEWLINE.finditer(self.text))]

    def lines(self) -> Iterator[Line]:
        pairs = zip(self._starts, NEWLINE.split(self.text), strict=True)
        for number, (start, text) in enumerate(pairs, 1):
            yield Line(number, start, start + len(text), text)

    def line_at(self, offset: int) -> int:
        return bisect.bisect(self._starts, offset)

    def error(self, line: int, message: str) -> ZooError:
        return ZooError(f"{self.name}:{line}: {message}")

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The file's bytes after `edits`, which must not overlap."""
        written, done = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            written += [self.text[done : edit.start], edit.text]
            done = edit.end
        return self._bom + "".join([*written, self.text[done:]]).encode()
