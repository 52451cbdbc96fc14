"""Labelled texts, and the rules by which two spellings are one label."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo.data.tables import MissingColumnsError, Row, read_table

_TEXT = ("text", "sentence", "review", "content", "document")
_LABEL = ("label", "labels", "class", "category", "sentiment", "target")


class Label(NamedTuple):
    name: str
    line: int


def spellings(path: str | Path, labels: Iterable[Label]) -> dict[str, str]:
    """Each label's one name. `1` and `1.0` are one label, as are an accent's two encodings.

    Spellings that differ by case or spaces may or may not be meant as one, so they are refused.
    """
    first: dict[str, Label] = {}
    names: dict[str, str] = {}
    for label in (label for label in labels if label.name not in names):
        place = f"{path}:{label.line}"
        if not label.name.strip() or not " ".join(label.name.split()).isprintable():
            raise ZooError(f"{place}: the label is empty or unprintable; mend or remove that row")
        known = first.setdefault(_gist(label.name), label)
        if _meant(known.name) != _meant(label.name):
            raise ZooError(
                f"{place}: the label {label.name!r:.40} differs from {known.name!r:.40} on line "
                f"{known.line} only by case or spaces; spell them alike"
            )
        names[label.name] = " ".join(label.name.split())
    shortest = {_meant(x): x for x in sorted(names.values(), key=lambda x: (-len(x), x))}
    return {spelt: shortest[_meant(name)] for spelt, name in names.items()}


def label_names(path: str | Path, labels: Iterable[Label]) -> list[str]:
    """The different labels, sorted."""
    return sorted(set(spellings(path, labels).values()))


def known_as(path: str | Path, labels: Iterable[Label], names: Sequence[str]) -> dict[str, str]:
    """Which of a model's `names` each label is. Refuses one that is none of them."""
    meant, found = {_meant(x): x for x in names}, {x: x for x in names}
    for name, line in (label for label in labels if label.name not in found):
        if _meant(name) not in meant:
            alike = [x for x in names if _gist(x) == _gist(name)]
            hint = f"they spell it {alike[0]!r}" if alike else f"they have {', '.join(names):.200}"
            raise ZooError(
                f"{path}:{line}: the label {name!r:.40} is not in the training data; {hint}"
            )
        found[name] = meant[_meant(name)]
    return found


def _meant(name: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", name))


def _gist(name: str) -> str:
    return _meant("".join(name.split())).casefold()


class Labelled(NamedTuple):
    """`labels` has one for the text, or one for each word."""

    file: str
    words: list[str]
    labels: list[Label]


def read_classified(path: str | Path, columns: Sequence[str] | None = None) -> list[Labelled]:
    """Reads texts and their labels.

    Args:
        path: a TSV, CSV or JSONL file.
        columns: the names or numbers of its text and label columns.
    """
    rows = read_label_table(path, columns)
    return checked(path, [Labelled(str(path), x.split(), [Label(y, n)]) for n, (x, y) in rows])


def read_label_table(path: str | Path, columns: Sequence[str] | None) -> list[Row]:
    """Each row's text and label. With no header, they are the first two columns."""
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names or numbers: TEXT,LABEL")
    file, wanted = Path(path).expanduser(), [[x] for x in columns] if columns else (_TEXT, _LABEL)
    try:
        rows = read_table(file, wanted, header_required=True, any_value=True)
    except MissingColumnsError as no_header:
        try:
            first, *rest = read_table(file, [["1"], ["2"]])
        except (ZooError, ValueError):
            raise no_header from None
        # A header's second cell would be neither a number nor a label that comes again.
        label = first[1][1]
        if columns or not (
            re.fullmatch(r"[\d,. ]+", label) or any(label == y for _, (_, y) in rest)
        ):
            raise
        rows = iter([first, *rest])
    found = list(rows)
    for number, (text, _) in found:
        if not text.strip():
            raise ZooError(f"{path}:{number}: the text is empty; fill it in, or remove the row")
    return found


def every_label(examples: Iterable[Labelled]) -> Iterator[Label]:
    return (label for example in examples for label in example.labels)


def checked(path: str | Path, examples: list[Labelled]) -> list[Labelled]:
    """The examples, with each label spelt in one way."""
    if not examples:
        raise ZooError(f"{path}: holds no examples")
    names = spellings(path, every_label(examples))
    for example in examples:
        example.labels[:] = [Label(names[name], line) for name, line in example.labels]
    return examples
