"""One sentence on its way through a translator, with all that must come through it unchanged."""

import collections
import itertools
import re
from collections.abc import Callable, Iterator

import numpy as np
import regex

from zoo._core.words import LETTER, UNIT
from zoo.inference.text.markup import HIDDEN, Mark, Marks
from zoo.inference.text.tag_placement import Node, Placer, at_the_ends, nested

# What the model reads in a mark's place, tried in this order until the mark comes through. Without
# a stand-in a word is left out, and a term is left as it was; each is then placed by alignment.
_WAYS = {"word": ("name", "number", "aligned"), "term": ("own", "target", "name", "aligned")}
_COUNT = re.compile(r"%[\d$.l]*[diuf]$|(?i:\b(n|num\w*|\w*count|total|amount)\b)")
_UNNUMBERED = re.compile(r"%[-+#\d.l]*[a-z@]")


class Sentence:
    """`source` is what the model is to read. After each output, `retry` says whether it changed."""

    def __init__(self, hidden: str, marks: Marks, spells: Callable[[str], bool]) -> None:
        self._parts = re.split(f"({HIDDEN})", hidden)  # Marks are at the odd places.
        self._marks = {i: marks[self._parts[i]] for i in range(1, len(self._parts), 2)}
        self._ways = {
            i: _ways(mark, spells) for i, mark in self._marks.items() if mark.kind in _WAYS
        }
        self._render()

    @property
    def has_prose(self) -> bool:
        own = (mark.kind == "term" for mark in self._marks.values())
        return any(own) or any(x.isalnum() for part in self._parts[::2] for x in part)

    @property
    def reserve(self) -> str:
        """The most that later sources may add."""
        return " ".join(
            f"ZX77 {self._marks[i].text * ('target' in x)}" for i, x in self._ways.items()
        )

    def retry(self, output: str) -> bool:
        failed = [i for i in self._missing(output, exactly=True) if len(self._ways[i]) > 1]
        for i in failed:
            del self._ways[i][0]
        if failed:
            self._render()
        return bool(failed)

    def needs_alignment(self, output: str) -> bool:
        size = len(UNIT.findall(self.source)) if self._marks else 0
        return not at_the_ends(self._nodes(output), size)

    def restored(self, output: str, align: Callable[[str, str], np.ndarray]) -> str:
        if not self._marks:
            return output
        waiting = {self._spelt[i]: self._marks[i].text for i in self._ways if self._stands_in(i)}
        stand_ins, missing = set(waiting), self._missing(output)

        def restore(unit: str) -> str:
            return waiting.pop(unit, "") if unit in stand_ins else unit

        for i in (i for i in missing if self._stands_in(i)):
            del waiting[self._spelt[i]]
        weights = align(self.source, output)
        return Placer(self.source, output, weights, restore)(self._nodes(output))

    def reorders(self, restored: str) -> bool:
        """Whether placeholders that are filled in order have changed theirs."""
        own = [x for i in self._ways for x in _UNNUMBERED.findall(self._marks[i].text)]
        return len(set(own)) > 1 and [x for x in _UNNUMBERED.findall(restored) if x in own] != own

    def _render(self) -> None:
        prose = "".join(self._parts[::2]) + "".join(x.text for x in self._marks.values())
        names = (x for n in itertools.count(7) if (x := f"ZX{n}") not in prose)
        numbers = (x for n in itertools.count(771, 13) if (x := str(n)) not in prose)
        self._spelt, self._spans, source = dict[int, str](), dict[int, tuple[int, int]](), ""
        for i, part in enumerate(self._parts):
            if mark := self._marks.get(i):
                way = self._ways.get(i, ["aligned"])[0]
                fixed = {"target": mark.text, "own": mark.name}.get(
                    way, mark.name * (mark.kind == "term")
                )
                part = next(names) if way == "name" else next(numbers) if way == "number" else fixed
                is_parting = mark.kind == "point" and regex.match(rf"{LETTER}|\.", source[-1:])
                self._spelt[i], self._spans[i] = part, (len(source), len(source) + len(part))
                part += " " * bool(is_parting and regex.match(LETTER, self._parts[i + 1]))
            elif i and not self._spelt[i - 1] and source[-1:].isspace():
                part = part.lstrip()
                if regex.match(r"[.,;:!?]+(\s|$)", part):
                    size = len(source := source.rstrip())
                    self._spans = {
                        k: (min(a, size), min(b, size)) for k, (a, b) in self._spans.items()
                    }
            source += part
        self.source = source

    def _stands_in(self, i: int) -> bool:
        return self._ways[i][0] in ("name", "number")

    def _missing(self, output: str, exactly: bool = False) -> list[int]:
        """The words and terms that `output` lacks; or, if `exactly`, has too often."""
        units = collections.Counter(UNIT.findall(output)) if self._ways else {}
        missing, used = [], collections.Counter[str]()
        for i in self._ways:
            if self._stands_in(i):
                count = units.get(self._spelt[i], 0)
                stray = exactly and output.count(self._spelt[i]) != count  # inside another word
                is_there = (count == 1 or (count > 1 and not exactly)) and not stray
            else:
                text = self._marks[i].text
                used[text] += 1
                is_there = self._marks[i].kind == "term" and _count(text, output) >= used[text]
            missing += [] if is_there else [i]
        return missing

    def _nodes(self, output: str) -> list[Node]:
        if not self._marks:
            return []
        starts = [unit.start() for unit in UNIT.finditer(self.source)]
        return nested(self._lone_nodes(starts, self._missing(output)), len(starts))

    def _lone_nodes(self, starts: list[int], missing: list[int]) -> Iterator[tuple[Mark, Node]]:
        for i, mark in self._marks.items():
            if i in self._ways and i not in missing:
                continue
            start, end = map(int, np.searchsorted(starts, self._spans[i]))
            before, after = self._parts[i - 1][-1:], self._parts[i + 1][:1]
            if mark.kind == "open" and regex.fullmatch(f"{LETTER}{{2}}", before + after):
                start = end = start - 1  # A tag inside a word takes in all of it.
            spaces = " " * before.isspace(), " " * after.isspace()
            replaces = mark.kind == "term"
            yield mark, Node(start, end if replaces else start, mark.text, "", spaces, [], replaces)


def _ways(mark: Mark, spells: Callable[[str], bool]) -> list[str]:
    ways = list(_WAYS[mark.kind])
    if mark.kind == "word" and _COUNT.search(mark.text):
        ways[:2] = ways[1::-1]  # A number makes what it counts plural.
    samples = {"name": "ZX0123456789", "number": "0123456789", "target": mark.text}
    return [way for way in ways if way not in samples or spells(samples[way])]


def _count(term: str, text: str) -> int:
    """As whole words. At the text's start it may have a capital."""
    either = f"{regex.escape(term)}|^{regex.escape(term[0].upper() + term[1:])}"
    return len(regex.findall(rf"(?<!{LETTER})(?:{either})(?!{LETTER})", text))
