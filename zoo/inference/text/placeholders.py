"""Replaces a sentence's marks (see markup.py) by placeholders, and restores them afterwards."""

import collections
import copy
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np
import regex

from zoo._core.words import LETTER, UNIT
from zoo.inference.text import icu
from zoo.inference.text.capitals import Capitals
from zoo.inference.text.markup import HIDDEN, Mark, Marks
from zoo.inference.text.quantities import Loss
from zoo.inference.text.tag_placement import Node, Placer, at_the_ends, nested

# What the model reads in place of a mark, tried in order until the mark survives translation: a
# placeholder "name" (ZX7) or "number" (771), or a term's "own" source text or its "target" text.
# "aligned" omits a word and leaves a term as it was; word alignment then places the mark.
_FORMS = {"word": ("name", "number", "aligned"), "term": ("own", "target", "name", "aligned")}
# What stands in for a quantity that a search has lost, in one further search each. Even a model
# that has seen few numbers copies a "count" (13).
QUANTITY_FORMS = ("count", "name")
_PLACEHOLDER_FORMS = ("name", "number", "count")
_SAMPLES = {"name": "ZX0123456789", "number": "0123456789", "count": "0123456789"}
_COUNT = re.compile(r"%[\d$.l]*[diuf]$|(?i:\b(n|num\w*|\w*count|total|amount)\b)")
_UNNUMBERED = re.compile(r"%[-+#\d.l]*[a-z@]")


class Sentence:
    """One sentence with its marks. `source` is the text for the model, which `retry` may change.

    With `capitals`, the model reads it in sentence case, and its translation is put in capitals.
    """

    def __init__(
        self,
        hidden: str,
        marks: Marks,
        can_encode: Callable[[str], bool],
        capitals: Capitals | None = None,
    ) -> None:
        self._can_encode, self._capitals = can_encode, capitals
        self._is_icu = marks.has_icu
        self._doubles_apostrophes = marks.has_icu and "''" in hidden
        hidden = icu.unescaped(hidden) if marks.has_icu else hidden
        hidden = capitals.lowered(hidden) if capitals else hidden
        self._parts = re.split(f"({HIDDEN})", hidden)  # Marks are at the odd indices.
        self._marks = {i: marks[self._parts[i]] for i in range(1, len(self._parts), 2)}
        self._forms = {i: _forms(x, can_encode) for i, x in self._marks.items() if x.kind in _FORMS}
        self._render()

    @property
    def has_prose(self) -> bool:
        has_term = any(mark.kind == "term" for mark in self._marks.values())
        return has_term or any(x.isalnum() for part in self._parts[::2] for x in part)

    @property
    def reserve(self) -> str:
        """The longest text that retries may add to `source`, for which room must be left."""
        texts = (self._marks[i].text if "target" in x else "" for i, x in self._forms.items())
        return " ".join(f"ZX77 {text}" for text in texts)

    def prose_pair(self, output: str) -> tuple[str, str]:
        """Returns `source` and `output` without the placeholders and terms that marks put there."""
        source = self.source
        for i in self._forms:
            start, end = self._spans[i]
            source = source[:start] + "_" * (end - start) + source[end:]
        placeholders = {self._spelt[i] for i in self._forms if self._has_placeholder(i)}
        return source, UNIT.sub(lambda x: "_" if x[0] in placeholders else x[0], output)

    def protecting(self, losses: Sequence[Loss], form: str) -> Self | None:
        """Returns a copy in which placeholders of this `form` stand for the lost quantities, or
        None if there can be none: the model cannot read them, or tags lie inside the quantities."""
        written = {loss.text.lower(): loss.written for loss in losses}
        choices = "|".join(map(regex.escape, sorted(written, key=len, reverse=True)))
        whole = rf"(?<!{LETTER}|\d[.,:])({choices})(?!{LETTER}|[.,:]\d)"
        other = copy.copy(self)
        other._parts, other._marks, other._forms = [], {}, {}
        for i, part in enumerate(self._parts):
            pieces = [part] if i in self._marks else regex.split(whole, part, flags=regex.I)
            for k, piece in enumerate(pieces):
                at = len(other._parts)
                other._parts.append(piece)
                if k % 2:
                    text = self._raised(written.get(piece.lower(), piece))
                    other._marks[at], other._forms[at] = Mark(text, "word"), [form]
                elif i in self._marks:
                    other._marks[at] = self._marks[i]
                    if i in self._forms:
                        other._forms[at] = list(self._forms[i])
        if len(other._parts) == len(self._parts) or not self._can_encode(_SAMPLES[form]):
            return None
        other._render()
        return other

    def lost_marks(self, output: str) -> int:
        """Counts the words and terms that `output` lacks or repeats."""
        return len(self._missing(output, exactly=True))

    def retry(self, output: str) -> bool:
        """Moves each mark that `output` lost to its next form. Returns whether any moved."""
        failed = [i for i in self._missing(output, exactly=True) if len(self._forms[i]) > 1]
        for i in failed:
            del self._forms[i][0]
        if failed:
            self._render()
        return bool(failed)

    def needs_alignment(self, output: str) -> bool:
        size = len(UNIT.findall(self.source)) if self._marks else 0
        return not at_the_ends(self._nodes(output), size)

    def restored(self, output: str, align: Callable[[str, str], np.ndarray]) -> str:
        if not (self._marks or self._capitals or self._is_icu):
            return output
        waiting = {self._spelt[i]: self._text(i) for i in self._forms if self._has_placeholder(i)}
        placeholders = set(waiting)

        def restore(unit: regex.Match) -> str:
            if unit[0] in placeholders:
                return waiting.pop(unit[0], "")
            text = icu.escaped(unit, self._doubles_apostrophes) if self._is_icu else unit[0]
            return self._raised(text)

        if not self._marks:
            return UNIT.sub(restore, output)
        for i in filter(self._has_placeholder, self._missing(output)):
            del waiting[self._spelt[i]]
        texts = list(map(restore, UNIT.finditer(output)))
        return Placer(self.source, output, align(self.source, output), texts)(self._nodes(output))

    def reorders(self, restored: str) -> bool:
        """Whether positional format specifiers, such as %s and %d, have changed their order."""
        before = [x for i in self._forms for x in _UNNUMBERED.findall(self._marks[i].text)]
        distinct = set(before)
        after = [x for x in _UNNUMBERED.findall(restored) if x in distinct]
        return len(distinct) > 1 and after != before

    def _raised(self, text: str) -> str:
        return self._capitals.raised(text) if self._capitals else text

    def _text(self, i: int) -> str:
        """Returns a mark as the translation must have it. Only a term is prose, and has a case."""
        mark = self._marks[i]
        return self._raised(mark.text) if mark.kind == "term" else mark.text

    def _render(self) -> None:
        """Builds `source`, and records how each mark is spelt in it and where."""
        terms = (x.name + x.text for x in self._marks.values() if x.kind == "term")
        prose = "".join([*self._parts[::2], *terms])
        unused = {
            "name": (x for n in itertools.count(7) if (x := f"ZX{n}") not in prose),
            "number": (x for n in itertools.count(771, 13) if (x := str(n)) not in prose),
            "count": (x for n in itertools.count(13) if (x := str(n)) not in prose),
        }
        self._spelt: dict[int, str] = {}
        self._spans: dict[int, tuple[int, int]] = {}
        source = ""
        for i, part in enumerate(self._parts):
            if mark := self._marks.get(i):
                form = self._forms.get(i, ["aligned"])[0]
                if form in _PLACEHOLDER_FORMS:
                    part = next(unused[form])
                elif form == "target":
                    part = mark.text
                elif mark.kind == "term":
                    part = self._capitals.lowered(mark.name) if self._capitals else mark.name
                else:
                    part = ""
                self._spelt[i], self._spans[i] = part, (len(source), len(source) + len(part))
                after_word = mark.kind == "point" and regex.match(rf"{LETTER}|\.", source[-1:])
                if after_word and regex.match(LETTER, self._parts[i + 1]):
                    part += " "  # The omitted mark was all that separated two words.
            elif i and not self._spelt[i - 1] and source[-1:].isspace():
                part = part.lstrip()
                if regex.match(r"[.,;:!?]+(\s|$)", part):
                    source = source.rstrip()
                    for k, (start, end) in self._spans.items():
                        self._spans[k] = min(start, len(source)), min(end, len(source))
            source += part
        self.source = self._capitals.capitalised(source) if self._capitals else source

    def _has_placeholder(self, i: int) -> bool:
        return self._forms[i][0] in _PLACEHOLDER_FORMS

    def _missing(self, output: str, exactly: bool = False) -> list[int]:
        """Returns the word and term marks that `output` lacks or, if `exactly`, repeats."""
        units = collections.Counter(UNIT.findall(output)) if self._forms else {}
        missing, used = [], collections.Counter[str]()
        for i in self._forms:
            if self._has_placeholder(i):
                count = units.get(self._spelt[i], 0)
                stray = exactly and output.count(self._spelt[i]) != count  # inside another word
                is_there = (count == 1 or (count > 1 and not exactly)) and not stray
            else:
                text = self._marks[i].text
                used[text] += 1
                is_there = self._marks[i].kind == "term" and _count(text, output) >= used[text]
            if not is_there:
                missing.append(i)
        return missing

    def _nodes(self, output: str) -> list[Node]:
        if not self._marks:
            return []
        starts = [unit.start() for unit in UNIT.finditer(self.source)]
        return nested(self._lone_nodes(starts, self._missing(output)), len(starts))

    def _lone_nodes(self, starts: list[int], missing: list[int]) -> Iterator[tuple[Mark, Node]]:
        for i, mark in self._marks.items():
            if i in self._forms and i not in missing:
                continue
            start, end = map(int, np.searchsorted(starts, self._spans[i]))
            before, after = self._parts[i - 1][-1:], self._parts[i + 1][:1]
            if mark.kind == "open" and regex.fullmatch(f"{LETTER}{{2}}", before + after):
                start = end = start - 1  # A tag inside a word takes in all of it.
            spaces = (" " if before.isspace() else "", " " if after.isspace() else "")
            replaces = mark.kind == "term"
            end = end if replaces else start
            yield mark, Node(start, end, self._text(i), "", spaces, [], replaces)


def _forms(mark: Mark, can_encode: Callable[[str], bool]) -> list[str]:
    forms = list(_FORMS[mark.kind])
    if mark.kind == "word" and _COUNT.search(mark.text):
        forms[0], forms[1] = forms[1], forms[0]  # A number goes first: it makes its noun plural.
    samples = _SAMPLES | {"target": mark.text}
    return [form for form in forms if form not in samples or can_encode(samples[form])]


def _count(term: str, text: str) -> int:
    """Counts `term` as whole words in `text`, at whose start it may be capitalised."""
    either = f"{regex.escape(term)}|^{regex.escape(term[0].upper() + term[1:])}"
    return len(regex.findall(rf"(?<!{LETTER})(?:{either})(?!{LETTER})", text))
