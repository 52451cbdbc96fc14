"""Wraps a translated paragraph at the width that its source was wrapped at."""

import re
import statistics
import unicodedata
from collections.abc import Iterable, Sequence

from zoo._core.words import SENTENCE_END

_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")
_USUAL_WIDEST = 100


def split_lines(text: str) -> tuple[list[str], list[str]]:
    """The lines and their endings. `str.splitlines` would also split at a form feed."""
    found = _LINE.findall(text)
    return [line for line, _ in found], [ending for _, ending in found]


def ends_sentence(line: str) -> bool:
    line = line.rstrip()
    return line.endswith(":") or bool(SENTENCE_END.search(line[-10:]))


def columns(text: str) -> int:
    """How wide a text is in a fixed-width font."""
    text = text.expandtabs()
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)


def wrap_width(lines: Sequence[str]) -> int:
    """The width of a paragraph of several lines. A line that sticks far out, as one with a long
    address does, is not counted."""
    widths = [columns(line.rstrip()) for line in lines]
    usual = statistics.median_high([x for x in widths[:-1] if x <= _USUAL_WIDEST] or widths[:-1])
    return max(width for width in widths if width <= 1.3 * usual)


def fill(
    words: Iterable[tuple[str, str]], width: int, first: str, margin: str, no_start: re.Pattern[str]
) -> list[str]:
    """Fills lines with words, each of which comes with the space that stands before it.

    The first line starts with `first`, and the others with `margin`. No line is made to start with
    a word that matches `no_start`, since that would be read as markup.
    """
    groups: list[list[str]] = []  # a space, and the words that must stay on one line
    for space, word in words:
        if groups and no_start.match(word):
            groups[-1] += [space, word]
        else:
            groups.append([space, word])
    lines = [[first]]
    used = columns(first)
    for index, (space, *rest) in enumerate(groups):
        group = "".join(rest)
        if index and used + len(space) + columns(group) > width:
            lines.append([margin])
            used = columns(margin)
        elif index:
            group = space + group
        lines[-1].append(group)
        used += columns(group)
    return ["".join(line) for line in lines]
