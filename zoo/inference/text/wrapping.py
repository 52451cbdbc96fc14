"""Joins a sentence that is wrapped over several lines, and wraps its translation again."""

import bisect
import itertools
import re
from collections.abc import Sequence

from zoo._core.words import join

_MARGIN = re.compile(r"[\s>]*")
# The start of a Markdown block, which cannot continue the previous line.
_BLOCK = re.compile(
    r"(?:[-*+]|\d+[.)]|#{1,6}|:)(?:\s|$)|[-=*_ ]+$|[|>]|```|~~~|:::|\$\$|\[[^]]*\]:|<[/!]"
    r"|<(?!(?:a|b|code|em|i|span|strong)\b)\w+[\s>/]"
)
_LONGEST_OPENING = 200  # characters; to look further from every space would take quadratic time
_PLACE_TO_BREAK = re.compile(r"`[^`]*`|<[^<>]*>|\]\([^()]*\)|( +)")


def joined(lines: Sequence[str]) -> str:
    *others, last = [lines[0], *(_split_margin(line)[1] for line in lines[1:])]
    return join([*map(str.rstrip, others), last])


def wrapped_like(text: str, lines: Sequence[str]) -> list[str]:
    """Wraps `text` onto as many lines as `lines`, with their margins and in their proportions."""
    if len(lines) == 1:
        return [text]
    margins, rests = zip(*map(_split_margin, lines), strict=True)
    words_from = next((i for i, x in enumerate(text) if x.isalpha()), 0)  # past a list's marker
    gaps = [x.span() for x in _PLACE_TO_BREAK.finditer(text.rstrip()) if x[1]]
    spaces = [(at, end) for at, end in gaps if at > words_from and not _opens_block(text, end)]
    pieces, start, total = [], 0, sum(map(len, rests))
    for done in itertools.accumulate(map(len, rests[:-1])):
        aim = len(text) * done / total
        unused, next_after = (bisect.bisect(spaces, x, key=lambda y: y[0]) for x in (start, aim))
        if near := spaces[max(unused, next_after - 1) : max(unused, next_after) + 1]:
            end, after = min(near, key=lambda x: abs(x[0] - aim))
            pieces.append(text[start:end])
            start = after
    filled = itertools.zip_longest(["", *margins[1:]], [*pieces, text[start:]], fillvalue="")
    return [margin + piece if piece else margin.rstrip() for margin, piece in filled]


def seems_wrapped(before: str, line: str) -> bool:
    """Whether `line` seems to continue `before` in plain text, whose lines are often unrelated."""
    is_long_prose = len(before) > 50 and not before.islower()
    return is_long_prose and bool(re.search(r"[\w,]$", before)) and line.lstrip()[:1].islower()


def _opens_block(text: str, start: int) -> bool:
    return bool(_BLOCK.match(text, start, start + _LONGEST_OPENING))


def _split_margin(line: str) -> tuple[str, str]:
    rest = _MARGIN.sub("", line, count=1)
    return line[: len(line) - len(rest)], rest
