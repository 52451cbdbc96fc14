"""Splits text into sentences, and breaks up any that is too long. No text is dropped.

`--split none` and `--raw` turn sentence splitting off: see translator.py and `TextModel.mode`.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping

import regex
import sentencex

from zoo._core.words import CLAUSE_END
from zoo.data.processors.text import ABBREVIATIONS, LAST_WORD, SHORT_FORMS
from zoo.inference.text.markup import Mark

Span = tuple[int, int]

_WINDOW, _CONTEXT = 2000, 200  # characters for `sentencex` to split, and to see on each side

# `sentencex` never splits between a pair of quotes or brackets, so it is not shown them.
_QUOTES = regex.compile(r"""["\p{Ps}\p{Pe}\p{Pi}\p{Pf}]|(?<!\w)'|'(?!\w)""")
_ABBREVIATED = regex.compile(
    rf"\b(?:{ABBREVIATIONS}|(?i:am|das|de[mnrs]|die|im|vom|zum) \d\d?)\.$"  # and German ordinals
)
_PLAIN_END = regex.compile(rf"(?<![^ -])(?!{SHORT_FORMS}\.){LAST_WORD}[.!?](?= +\p{{Lu}})")
_TERMINAL = regex.compile(r"[\p{Sentence_Terminal}\u2026][^\w\n]*+(*SKIP)\w|\n")
# A line break ends a sentence, unless the lines were plainly wrapped.
_BREAK = regex.compile(r"(?<![,\s]) *+\r?\n(?! *\p{Ll})|\n\s*\n")


def sentence_spans(
    text: str, marks: Mapping[str, Mark] | None = None, language: str = "en"
) -> list[Span]:
    """Returns each sentence's span. `marks` are those hidden in `text`; only spaces and wall marks
    lie between the spans."""
    marks = marks or {}
    walls = [(i, i + 1) for i, x in enumerate(text) if x in marks and marks[x].kind == "wall"]
    breaks = [match.span() for match in _BREAK.finditer(text)]
    spans: list[Span] = []
    start = 0
    for end, after in sorted([*walls, *breaks, (len(text), len(text))]):
        cuts = (start + cut for cut in _cuts(text[start:end], marks, language))
        spans += itertools.pairwise([start, *cuts, end])
        start = after
    return [span for span in (_stripped(text, *span) for span in spans) if span[0] < span[1]]


def fitting(text: str, span: Span, fits: Callable[[str], bool]) -> Iterator[Span]:
    """Yields `span` in pieces that fit, cut after a clause, between words, or else anywhere."""
    start, end = span
    if end - start < 2 or fits(text[start:end]):
        yield span
        return

    def merit(cut: int) -> tuple[bool, bool, int]:
        ends_clause = bool(CLAUSE_END.search(text, cut - 1, cut))
        return text[cut].isspace(), ends_clause, -abs(2 * cut - start - end)

    middle, reach = (start + end) // 2, min((end - start) // 4, 200)
    cut = max(range(middle - reach, middle + reach + 1), key=merit)
    for half in (_stripped(text, start, cut), _stripped(text, cut, end)):
        if half[0] < half[1]:
            yield from fitting(text, half, fits)


def _cuts(text: str, marks: Mapping[str, Mark], language: str) -> Iterator[int]:
    if not _TERMINAL.search(text):
        return
    quotes = {found.start() for found in _QUOTES.finditer(text)}
    # The splitter sees no quotes and no tags, and a dummy word in place of a word or term mark.
    seen = [
        (i, "Xx" if x in marks else " " if x.isspace() else x)
        for i, x in enumerate(text)
        if i not in quotes and (x not in marks or marks[x].kind in ("word", "term"))
    ]
    view = "".join(shown for _, shown in seen)
    places = [i for i, shown in seen for _ in shown]  # the offset in `text` of each character
    ends = set(_last_characters(view, language))
    if language == "en":  # An exported graph splits here too, and the two must agree.
        ends.update(end.end() - 1 for end in _PLAIN_END.finditer(view))
    for last in sorted(ends):
        following = re.compile(r"\S").search(view, last + 1)
        if not following or _ABBREVIATED.search(view, max(last - 12, 0), last + 1):
            continue
        start, end = places[last] + 1, places[following.start()]
        if following[0].islower() and start in quotes:  # "Why?" he asked.
            continue
        while start < end and _closes(text, start, marks):
            start += 1
        yield start


def _last_characters(text: str, language: str) -> Iterator[int]:
    """Yields the offset of the last character of each sentence but the last. `sentencex` reads a
    window at a time, since its time is quadratic in a stretch that has no spaces."""
    for start in range(0, len(text), _WINDOW):
        first = max(start - _CONTEXT, 0)
        window = text[first : start + _WINDOW + _CONTEXT]
        for sentence in sentencex.get_sentence_boundaries(language, window)[:-1]:
            last = first + sentence["start_index"] + len(sentence["text"].rstrip()) - 1
            if start <= last < start + _WINDOW:
                yield last


def _closes(text: str, at: int, marks: Mapping[str, Mark]) -> bool:
    """Whether the character `at`, after a sentence's full stop, still belongs to that sentence."""
    if text[at].isspace():
        after = text[at + 1]
        return marks[after].kind in ("close", "point") if after in marks else after == "\u00bb"
    if text[at] in marks:
        return marks[text[at]].kind != "open"
    return not regex.match(r"[\p{Ps}\u201c\u00ab]", text[at]) or text[at + 1].isspace()


def _stripped(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())
