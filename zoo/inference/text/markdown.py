"""Finds Markdown's blocks that are not prose, and joins and rewraps hard-wrapped sentences."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

from zoo._core.words import SENTENCE_END, space_between

_MARKER = r"(?:[-*+]|\d{1,3}[.)]) "
_FENCE = re.compile(rf"[\s>]*(?:{_MARKER})?\s*(`{{3,}}|~{{3,}})[^`~]*$")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)\s*")
# A code span opens nothing. The last alternative is a tag that continues on the next line.
_OPENING = re.compile(
    r"`[^`]*`|<(!--|(?:pre|script|style)\b)"
    r"|<(?:(?:a|div|img|input|p|span)\s*|[a-z]\w*\s+[\w:-]+=[^<>]*)$",
    re.IGNORECASE,
)
_MARGIN = re.compile(r"[\s>]*")
# The start of a Markdown block, which cannot continue the previous line.
_BLOCK = re.compile(
    r"(?:[-*+]|\d+[.)]|#{1,6}|:)(?:\s|$)|[-=*_ ]+$|[|>]|```|~~~|:::|\$\$|\[[^]]*\]:|<[/!]"
    r"|<(?!(?:a|b|code|em|i|span|strong)\b)\w+[\s>/]"
)
# A line that no line continues: a heading, a rule, a table's row, a link's definition, a
# directive, a tag, or a line that ends in a colon or a line break.
_WHOLE = re.compile(
    r"^(?:#|[-=*_ ]+$|\[[^]]*\]:|:::|!!!|\$\$|import |<(?:h\d|li|t[dh]))|\||(?:  |[:>\\])$"
)
_PLACE_TO_BREAK = re.compile(r"`[^`]*`|<[^<>]*>|\]\([^()]*\)|( +)")


class CodeBlocks:
    """Tracks, line by line, front matter, fenced code, and multi-line HTML scripts, comments and
    tags. Indented lines are code only if `markdown`, since other text indents its prose.

    Attributes:
        opened: the number of the line that began the block that is still open, or 0.
    """

    def __init__(self, markdown: bool = False) -> None:
        self.opened = 0
        self._end = re.compile("")  # matches the end of the open block
        self._markdown = markdown
        self._in_list, self._may_indent = False, True

    def split(self, line: str, number: int) -> tuple[str, str, str]:
        """Splits a line into a head to keep as it is, the prose, and a tail to keep as it is."""
        start = 0
        if self.opened:
            if not (end := self._end.search(line)):
                return line, "", ""
            self.opened, start = 0, len(line) - len(line[end.end() :].lstrip())
        elif fence := _FENCE.match(line) or (number == 1 and _FRONT_MATTER.fullmatch(line)):
            self.opened = number
            self._end = re.compile(rf"^[\s>]*{re.escape(fence[1])}+\s*$")
            return line, "", ""
        elif self._is_indented_code(line):
            return line, "", ""
        at = start
        while match := _OPENING.search(line, at):
            at, name = match.end(), match[1]
            if not match[0].startswith("`"):
                closing = "-->" if name == "!--" else f"(?i)</{name}>" if name else ">"
                self._end = re.compile(closing)
                if not (end := self._end.search(line, at)):
                    self.opened, stop = number, max(len(line[: match.start()].rstrip()), start)
                    return line[:start], line[start:stop], line[stop:]
                at = end.end()
        return line[:start], line[start:], ""

    def _is_indented_code(self, line: str) -> bool:
        is_indented, is_blank = line.startswith(("    ", "\t")), not line.strip()
        is_code = self._markdown and is_indented and self._may_indent and not self._in_list
        if not (is_blank or is_indented):
            is_item = bool(re.match(rf" *{_MARKER}", line))
            self._in_list = is_item or (self._in_list and line[0] == " ")
        self._may_indent = is_blank or is_code
        return is_code


def sentence_runs(lines: Sequence[str]) -> Iterator[range]:
    """Groups line indices into runs, in which every line but the last ends inside a sentence."""
    starts = [i for i in range(len(lines)) if not (i and _continues(lines[i - 1], lines[i]))]
    return itertools.starmap(range, itertools.pairwise([*starts, len(lines)]))


def joined(lines: Sequence[str]) -> str:
    text = lines[0]
    for line in lines[1:]:
        rest = _split_margin(line)[1]
        text = text.rstrip() + space_between(text.rstrip(), rest) + rest
    return text


def wrapped_like(text: str, lines: Sequence[str]) -> list[str]:
    """Wraps `text` onto as many lines as `lines`, with their margins and in their proportions."""
    if len(lines) == 1:
        return [text]
    margins, rests = zip(*map(_split_margin, lines), strict=True)
    words_from = next((i for i, x in enumerate(text) if x.isalpha()), 0)  # past a list's marker
    gaps = [x.span() for x in _PLACE_TO_BREAK.finditer(text.rstrip()) if x[1]]
    spaces = [(at, end) for at, end in gaps if at > words_from and not _BLOCK.match(text, end)]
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


def _continues(before: str, line: str) -> bool:
    (outer, first), (inner, second) = _split_margin(before), _split_margin(line)
    if not (first and second) or inner.count(">") > outer.count(">") or "|" in second:
        return False
    is_whole = _WHOLE.search(first) or SENTENCE_END.search(first.rstrip("*_ "))
    return not (is_whole or _BLOCK.match(second))


def _split_margin(line: str) -> tuple[str, str]:
    rest = _MARGIN.sub("", line, count=1)
    return line[: len(line) - len(rest)], rest
