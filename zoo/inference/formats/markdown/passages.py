"""The stretches of a Markdown file that hold prose, and how a translation takes their place.

Passages nest: a paragraph has one for each image's description, link's title and tag's attributes.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from markdown_it.common.utils import unescapeAll

from zoo._core.words import one_line
from zoo.inference.formats import html
from zoo.inference.formats.base import Context, Parts, Piece, Warn


class Passage(Protocol):
    source: str

    @property
    def pieces(self) -> Sequence[Piece]:
        """Its own prose, and that of the passages within it."""

    def write(self, translations: Sequence[Parts | None], warn: Warn) -> str:
        """Its source, with a translation in place of each piece that has one."""


class Slot(NamedTuple):
    """A passage and its place in some text. If it changes, `suffix` is written after it."""

    start: int
    end: int
    passage: Passage
    suffix: str = ""


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def edits(slots: Iterable[Slot], translations: Iterator[Parts | None], warn: Warn) -> list[Edit]:
    """The changes to the slots, each of which takes its share of `translations`."""
    found = []
    for start, end, passage, suffix in slots:
        share = list(itertools.islice(translations, len(passage.pieces)))
        if (text := passage.write(share, warn)) != passage.source:
            found.append(Edit(start, end, text + suffix))
    return found


def edited(text: str, changes: Iterable[Edit], offset: int = 0) -> str:
    """Applies edits, which are in order, to a text that starts at `offset`."""
    written, done = [], 0
    for start, end, new in changes:
        written += [text[done : start - offset], new]
        done = end - offset
    return "".join([*written, text[done:]])


class Html:
    """A block of raw HTML, or one tag."""

    def __init__(self, source: str, line: int, context: Context) -> None:
        self.source = source
        self._lines_before = line - 1
        # The BOM overrules a charset that the HTML declares.
        self._parsed = html.parse(source.encode("utf-8-sig"), context)
        self.pieces = [x._replace(line=x.line + self._lines_before) for x in self._parsed.pieces]

    def write(self, translations: Sequence[Parts | None], warn: Warn) -> str:
        return self._parsed.render(
            translations, lambda line, message: warn(line + self._lines_before, message)
        ).decode("utf-8-sig")


class Title:
    """A link's title, with its quotes or parentheses."""

    def __init__(self, source: str, line: int) -> None:
        self.source = source
        self.pieces = [Piece(line, [one_line(unescapeAll(source[1:-1]))])]

    def write(self, translations: Sequence[Parts | None], warn: Warn) -> str:
        (parts,) = translations
        if parts is None or list(parts) == self.pieces[0].parts:
            return self.source
        opening, closing = self.source[0], self.source[-1]
        text = one_line("".join(map(str, parts)))
        text = re.sub(rf"[\\{opening}{closing}]", r"\\\g<0>", text)
        return opening + re.sub(r"&(?=#?\w+;)", "&amp;", text) + closing


def title_slot(text: str, end: int, line: int) -> Slot:
    """The title that is the last thing in `text` before `end`."""
    while text[end - 1].isspace():
        end -= 1
    opening = "(" if text[end - 1] == ")" else text[end - 1]
    # Within a title that sign has a backslash before it, and at the title's start a space.
    start = text.rindex(opening, 0, end - 1)
    while text[start - 1] == "\\":
        start = text.rindex(opening, 0, start)
    return Slot(start, end, Title(text[start:end], line))
