"""Plain text. A wrapped paragraph is joined, translated and wrapped again at its own width.

Plain text has no grammar, so a line is taken to be wrapped if it is too full for the next word.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zoo._core.words import WORD, space_between
from zoo.inference.formats.base import Context, Inline, Parts, Piece, Warn, decode_text
from zoo.inference.formats.reflow import columns, ends_sentence, fill, split_lines, wrap_width

_SYMBOL = r"[-*+\u2022\u2023\u25e6\u25aa\u2013]"
_NUMBER = r"\d{1,3}(?:\.\d{1,3})*[.)]|[(\[](?:\d{1,3}|[a-zA-Z]|[ivx]{2,4})[)\]]|[a-z][.)]|[A-Z]\)"
_LINE = re.compile(
    rf"(?P<margin>(?:\s|>|#++(?=\s))*+)(?P<bullet>(?:{_SYMBOL}|{_NUMBER})\s+(?:\[[ xX]\] +)?)?"
)
_RULE = re.compile(r"([-=~^*#+_])\1{2,}")
_COLUMN_GAP = re.compile(r"([ \t]{3,}|[ ]?\t[ ]?)")
_FIELD = re.compile(r"[A-Z][\w-]*: ")  # as in the head of an e-mail
_SMALL_WORD = re.compile(r"[(\"']?([^\W\d_]+)(?:[-'\u2019]\w+)*[,.;:!?)\"']*(?:\s|$)")
_NO_START = re.compile(rf"(?:{_SYMBOL}|{_NUMBER}|#+|\$)$|>|{_RULE.pattern}")

_NARROWEST = 25  # columns. Shorter lines, such as an address's, are never joined.
_USUAL_NARROWEST = 50  # below which only a small letter shows that a sentence goes on
_WIDEST = 160  # Longer lines were not wrapped.


class _Line(NamedTuple):
    """A line's indent with any quote signs, its bullet, its text, and its trailing spaces."""

    margin: str
    bullet: str
    text: str
    trailing: str

    @classmethod
    def of(cls, line: str) -> "_Line":
        start = _LINE.match(line)
        assert start  # The pattern matches the empty string.
        text = line[start.end() :].rstrip()
        return cls(start["margin"], start["bullet"] or "", text, line[start.end() + len(text) :])

    @property
    def whole(self) -> str:
        return self.margin + self.bullet + self.text

    @property
    def is_rule(self) -> bool:
        return bool(_RULE.fullmatch(self.text))

    @property
    def is_prose(self) -> bool:
        """Whether it is anything but a blank line, a rule or a shell command."""
        return any(map(str.isalnum, self.text)) and not self.text.startswith("$ ")

    @property
    def starts_small(self) -> bool:
        word = _SMALL_WORD.match(self.text)
        return bool(word and word[1].islower())


class Text:
    def __init__(self, content: bytes, context: Context) -> None:
        text, self._bom = decode_text(content, context.name)
        lines, self._endings = split_lines(text)
        self._lines = [_Line.of(line) for line in lines]
        self._paragraphs: list[range] = []
        for is_prose, run in itertools.groupby(range(len(lines)), self._is_prose):
            if is_prose:
                self._paragraphs += self._paragraphs_among(list(run))
        self.pieces = [Piece(rows.start + 1, self._parts(rows)) for rows in self._paragraphs]

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        output = [
            line.whole + line.trailing + ending
            for line, ending in zip(self._lines, self._endings, strict=True)
        ]
        for rows, piece, parts in zip(self._paragraphs, self.pieces, translations, strict=True):
            if parts is None or list(parts) == piece.parts:
                continue
            lines = self._wrapped(parts, rows)
            end = self._lines[rows[-1]].trailing + self._endings[rows[-1]]
            output[rows.start : rows.stop] = [""] * len(rows)
            output[rows.start] = self._endings[rows.start].join(lines) + end
            for row in self._rules_of(rows):
                rule = self._lines[row]
                added = columns(lines[0]) - columns(self._lines[rows.start].whole)
                signs = rule.text[0] * max(3, len(rule.text) + added)
                output[row] = rule.margin + signs + rule.trailing + self._endings[row]
        return self._bom + "".join(output).encode()

    def structure(self) -> object:
        """The blank lines, rules, bullets and quote signs, with the runs of text between them."""
        outline: list[tuple[str, str]] = []
        for line in self._lines:
            quotes = "".join(line.margin.split())
            if re.match(_SYMBOL, line.bullet):
                outline += [(quotes, line.bullet), (quotes, "text")]
            elif line.is_rule or not line.text:
                outline.append((quotes, line.text[:1]))
            elif outline[-1:] != [(quotes, "text")]:
                outline.append((quotes, "text"))
        return outline

    def _is_prose(self, row: int) -> bool:
        return self._lines[row].is_prose

    def _paragraphs_among(self, rows: list[int]) -> Iterator[range]:
        """Divides consecutive lines of prose into paragraphs."""
        lines = [self._lines[row] for row in rows]
        width = wrap_width([line.whole for line in lines]) if len(lines) > 1 else 0
        is_flowing = 2 * sum(line.starts_small for line in lines[1:]) >= len(lines) - 1
        narrowest = _NARROWEST if is_flowing else _USUAL_NARROWEST
        start = 0
        for end in range(1, len(lines) + 1):
            if (
                end < len(lines)
                and _lines_up(lines[start], lines[end - 1], lines[end])
                and _is_full(lines[end - 1], lines[end], width, narrowest)
                and not self._rules_of(range(rows[end], rows[end] + 1))
            ):
                continue
            if _reads_on(lines[start:end]):
                yield range(rows[start], rows[end - 1] + 1)
            else:
                yield from (range(row, row + 1) for row in rows[start:end])
            start = end

    def _rules_of(self, rows: range) -> list[int]:
        """The rows of a heading's underline and overline, if they were drawn to fit it."""
        if len(rows) > 1 or rows.stop == len(self._lines):
            return []
        heading, below = self._lines[rows.start], self._lines[rows.stop]
        if not below.is_rule or abs(columns(below.whole) - columns(heading.whole)) > 2:
            return []
        before = self._lines[max(0, rows.start - 2) : rows.start]
        # A rule that has text above it is the underline of that text.
        is_overlined = before[-1:] == [below] and not before[0].is_prose
        return [rows.start - 1, rows.stop] if is_overlined else [rows.stop]

    def _parts(self, rows: range) -> list[str | Inline]:
        first, *others = (self._lines[row] for row in rows)
        parts: list[str | Inline] = [
            Inline("wall", cell) if index % 2 else cell
            for index, cell in enumerate(_COLUMN_GAP.split(first.text))
        ]
        texts = [str(parts.pop())]
        for line in others:
            is_hyphenated = re.search(r"[^\W\d_]-$", texts[-1]) and line.starts_small
            space = "" if is_hyphenated else space_between(texts[-1], line.text)
            texts += [space, line.bullet + line.text]
        return [*parts, "".join(texts)]

    def _wrapped(self, parts: Parts, rows: range) -> list[str]:
        lines = [self._lines[row] for row in rows]
        cells = [
            part.value if isinstance(part, Inline) else re.sub(r"\s*[\r\n]\s*", " ", part)
            for part in parts
        ]
        start = lines[0].margin + lines[0].bullet + "".join(cells[:-1])
        if len(lines) == 1:
            return [start + "".join(cells[-1:])]
        width = wrap_width([line.whole for line in lines])
        return fill(_words("".join(cells[-1:])), width, start, lines[1].margin, _NO_START)


def _words(text: str) -> list[tuple[str, str]]:
    """Each word at which a line may start, with the space before it. Chinese has no such space."""
    words: list[tuple[str, str]] = []
    end = 0
    for word in WORD.finditer(text):
        space = text[end : word.start()]
        if space.strip(" \t"):  # A no-break space joins two words.
            before, joined = words.pop() if words else ("", "")
            words.append((before, joined + space + word[0]))
        else:
            words.append((space, word[0]))
        end = word.end()
    return words


def _lines_up(first: _Line, last: _Line, line: _Line) -> bool:
    """Whether `line` is placed so as to continue the paragraph from `first` to `last`."""
    if line.margin.split() != first.margin.split() or _COLUMN_GAP.search(line.text):
        return False
    if line.bullet:  # It may be a number that ends a sentence, as in "under section" and "10. If".
        is_in_list = first.bullet or line.margin != last.margin
        return line.bullet[0].isdigit() and not is_in_list and last.text[-1].islower()
    if last is not first:
        return columns(line.margin) == columns(last.margin)
    if _FIELD.match(first.text) and _FIELD.match(line.text):
        return False
    *before, last_cell = _COLUMN_GAP.split(first.text)
    return not before or columns(line.margin) == columns(first.whole.removesuffix(last_cell))


def _is_full(last: _Line, line: _Line, width: int, narrowest: int) -> bool:
    """Whether `last` seems to have been broken only for want of room."""
    used = columns(last.whole)
    needed = used + 1 + columns(line.text.split()[0])
    if used > _WIDEST or needed < narrowest:
        return False
    if ends_sentence(last.text):
        return needed > 0.9 * width
    # People who wrap by hand often break early.
    return needed > (0.6 if line.starts_small else 0.8) * width


def _reads_on(lines: Sequence[_Line]) -> bool:
    """Whether a sentence runs over some line's end, as none does in a list of titles."""
    if all(ends_sentence(line.text) for line in lines[:-1]):
        return False
    is_hanging = lines[0].bullet and columns(lines[1].margin) > columns(lines[0].margin)
    has_sentence = any(ends_sentence(line.text) or line.starts_small for line in lines[1:])
    return bool(is_hanging or has_sentence)


parse = Text
