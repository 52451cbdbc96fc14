"""Sentences that a file wraps over several lines: joined to be translated, then wrapped again."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

from zoo._core.words import SENTENCE_END, space_between

_MARGIN = re.compile(r"[\s>]*")
# What opens a block of Markdown, and so cannot go on with the line before.
_BLOCK = re.compile(
    r"(?:[-*+]|\d+[.)]|#{1,6}|:)(?:\s|$)|[-=*_ ]+$|[|>]|```|~~~|:::|\$\$|\[[^]]*\]:|<[/!]"
    r"|<(?!(?:a|b|code|em|i|span|strong)\b)\w+[\s>/]"
)
# A line that nothing goes on from: a heading, a rule, a table's row, a link's definition, a
# directive, a tag, or one that ends in a colon or a line break.
_WHOLE = re.compile(
    r"^(?:#|[-=*_ ]+$|\[[^]]*\]:|:::|!!!|\$\$|import |<(?:h\d|li|t[dh]))|\||(?:  |[:>\\])$"
)
_PLACE_TO_BREAK = re.compile(r"`[^`]*`|<[^<>]*>|\]\([^()]*\)|( +)")


def sentence_runs(lines: Sequence[str]) -> Iterator[range]:
    """The places of each run of Markdown's lines that end inside a sentence, but for the last."""
    starts = [i for i in range(len(lines)) if not (i and _goes_on(lines[i - 1], lines[i]))]
    return itertools.starmap(range, itertools.pairwise([*starts, len(lines)]))


def joined(lines: Sequence[str]) -> str:
    text = lines[0]
    for line in lines[1:]:
        rest = _split_margin(line)[1]
        text = text.rstrip() + space_between(text.rstrip(), rest) + rest
    return text


def wrapped_like(text: str, lines: Sequence[str]) -> list[str]:
    """`text` on as many lines, with their margins and in their proportions."""
    if len(lines) == 1:
        return [text]
    margins, rests = zip(*map(_split_margin, lines), strict=True)
    words_from = next((i for i, x in enumerate(text) if x.isalpha()), 0)  # past a list's marker
    spaces = [
        x.span()
        for x in _PLACE_TO_BREAK.finditer(text.rstrip())
        if x[1] and x.start() > words_from and not _BLOCK.match(text, x.end())
    ]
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
    """For other text, whose lines may well be apart."""
    is_long_prose = len(before) > 50 and not before.islower()
    return is_long_prose and bool(re.search(r"[\w,]$", before)) and line.lstrip()[:1].islower()


def _goes_on(before: str, line: str) -> bool:
    (outer, first), (inner, second) = _split_margin(before), _split_margin(line)
    if not (first and second) or inner.count(">") > outer.count(">") or "|" in second:
        return False
    is_whole = _WHOLE.search(first) or SENTENCE_END.search(first.rstrip("*_ "))
    return not (is_whole or _BLOCK.match(second))


def _split_margin(line: str) -> tuple[str, str]:
    rest = _MARGIN.sub("", line, count=1)
    return line[: len(line) - len(rest)], rest
