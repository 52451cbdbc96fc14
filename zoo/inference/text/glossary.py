"""A glossary: source terms whose translations are forced."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo._core.words import UNIT, one_line
from zoo.data.tables import read_table
from zoo.inference.text.markup import HIDDEN, Marks

_COLUMNS = (
    ("source", "source term", "source_term", "src", "term"),
    ("target", "target term", "target_term", "tgt", "translation"),
)


class Glossary:
    """Reads `terms` from a table's path or a mapping. A term matches whole words in any letter
    case, unless it is all capitals. The longest match wins, and then the exact spelling."""

    def __init__(self, terms: str | Path | Mapping[str, str]) -> None:
        self._entries: dict[tuple[str, ...], dict[str, str]] = {}
        for place, source, target in _entries(terms):
            source, target = (unicodedata.normalize("NFC", one_line(x)) for x in (source, target))
            if not (source and target):
                raise ZooError(f"{place}: needs a source term and a target term")
            spellings = self._entries.setdefault(tuple(map(_key, UNIT.findall(source))), {})
            if spellings.setdefault(source, target) != target:
                raise ZooError(f"{place}: {source!r} is already {spellings[source]!r}; keep one")
        self._sizes = sorted(set(map(len, self._entries)), reverse=True)

    def hide(self, text: str, marks: Marks) -> str:
        """Replaces each term in `text` by a mark that holds its translation."""

        def forced(hidden: re.Match) -> str:  # A term may look like code, as node_js does.
            source, kind, _ = marks[hidden[0]]
            target = kind == "word" and self._target(tuple(map(_key, UNIT.findall(source))), source)
            return marks.add(target, "word") if target else hidden[0]

        text = re.sub(HIDDEN, forced, text)
        units = list(UNIT.finditer(text))
        parts, done = [], 0
        keys = tuple(_key(unit[0]) for unit in units)
        for first, unit in enumerate(units):
            for size in self._sizes:
                if first + size > len(units) or unit.start() < done:
                    continue
                source = text[unit.start() : units[first + size - 1].end()]
                if target := self._target(keys[first : first + size], source):
                    parts += [text[done : unit.start()], marks.add(target, "term", source)]
                    done = unit.start() + len(source)
        return "".join(parts) + text[done:]

    def _target(self, key: tuple[str, ...], source: str) -> str | None:
        spellings = self._entries.get(key, {})
        others = (target for spelt, target in spellings.items() if not spelt.isupper())
        return spellings.get(source) or next(others, None)


def _key(unit: str) -> str:
    return unicodedata.normalize("NFC", unit).casefold().replace("\u2019", "'")


def _entries(terms: str | Path | Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    if isinstance(terms, str | Path):
        try:
            for line, cells in read_table(Path(terms).expanduser(), _COLUMNS):
                # `read_table` keeps the quotes in a TSV with no header, but terms never have any.
                source, target = (re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in cells)
                yield f"{terms}:{line}", source, target
        except ZooError as error:
            advice = "head two of them source and target"
            raise ZooError(str(error).replace("name yours with --columns", advice)) from None
        return
    if not isinstance(terms, Mapping):
        raise ZooError("glossary must be a table's path, or a dict from source to target terms")
    for pair in terms.items():
        for term in pair:
            check_text(term, "a glossary's term")
        yield "glossary", *pair
