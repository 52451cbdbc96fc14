"""Reads labelled texts, and decides when two spellings are the same label."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo.data.tables import MissingColumnsError, TableRow, read_table

_TEXT = ("text", "sentence", "review", "content", "document")
_LABEL = ("label", "labels", "class", "category", "sentiment", "target")


class Label(NamedTuple):
    name: str
    line: int


def spellings(path: str | Path, labels: Iterable[Label]) -> dict[str, str]:
    """Maps each spelling to its label's name. `1` and `1.0` are one label, as are NFC and NFD.

    Spellings that differ only by case or spaces are ambiguous, so they are refused.
    """
    first: dict[str, Label] = {}
    names: dict[str, str] = {}
    for label in labels:
        if label.name in names:
            continue
        place = f"{path}:{label.line}"
        if not label.name.strip() or not " ".join(label.name.split()).isprintable():
            raise ZooError(f"{place}: the label is empty or unprintable; fix or remove that row")
        known = first.setdefault(_folded(label.name), label)
        if _canonical(known.name) != _canonical(label.name):
            raise ZooError(
                f"{place}: the label {label.name!r:.40} differs from {known.name!r:.40} on line "
                f"{known.line} only by case or spaces; spell them alike"
            )
        names[label.name] = " ".join(label.name.split())
    shortest = {_canonical(x): x for x in sorted(names.values(), key=lambda x: (-len(x), x))}
    return {spelt: shortest[_canonical(name)] for spelt, name in names.items()}


def label_names(path: str | Path, labels: Iterable[Label]) -> list[str]:
    """Returns the distinct labels, sorted."""
    return sorted(set(spellings(path, labels).values()))


def canonical_labels(
    path: str | Path, labels: Iterable[Label], names: Sequence[str]
) -> dict[str, str]:
    """Maps each label to one of a model's `names`. Raises `ZooError` if none matches."""
    by_canonical = {_canonical(name): name for name in names}
    matches = {name: name for name in names}
    for name, line in labels:
        if name in matches:
            continue
        if _canonical(name) not in by_canonical:
            alike = [x for x in names if _folded(x) == _folded(name)]
            hint = f"they spell it {alike[0]!r}" if alike else f"they have {', '.join(names):.200}"
            raise ZooError(
                f"{path}:{line}: the label {name!r:.40} is not in the training data; {hint}"
            )
        matches[name] = by_canonical[_canonical(name)]
    return matches


def _canonical(name: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", name))


def _folded(name: str) -> str:
    return _canonical("".join(name.split())).casefold()


class Labelled(NamedTuple):
    """An example. `labels` has one label for the whole text, or one for each word."""

    file: str
    words: list[str]
    labels: list[Label]


def read_classified(path: str | Path, columns: Sequence[str] | None = None) -> list[Labelled]:
    """Reads texts and their labels.

    Args:
        path: a TSV, CSV or JSONL file.
        columns: the names or numbers of its text and label columns.

    Example:
        >>> from zoo import data
        >>> first = data.read_classified("reviews.csv", columns=["text", "label"])[0]
        >>> first.words, first.labels[0].name
        (['A', 'fine', 'film'], 'positive')
    """
    rows = read_label_table(path, columns)
    examples = [Labelled(str(path), text.split(), [Label(name, n)]) for n, (text, name) in rows]
    return checked(path, examples)


def read_label_table(path: str | Path, columns: Sequence[str] | None) -> list[TableRow]:
    """Returns each row's text and label. With no header, they are the first two columns."""
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names or numbers: TEXT,LABEL")
    file = Path(path).expanduser()
    wanted = [[name] for name in columns] if columns else (_TEXT, _LABEL)
    try:
        rows = read_table(file, wanted, header_required=True, any_value=True)
    except MissingColumnsError as no_header:
        try:
            first, *rest = read_table(file, [["1"], ["2"]])
        except (ZooError, ValueError):
            raise no_header from None
        # The first row is data, not a header, if its label is a number or occurs again.
        label = first[1][1]
        is_data = re.fullmatch(r"[\d,. ]+", label) or any(label == row[1] for _, row in rest)
        if columns or not is_data:
            raise
        rows = iter([first, *rest])
    table = list(rows)
    for number, (text, _) in table:
        if not text.strip():
            raise ZooError(f"{path}:{number}: the text is empty; fill it in, or remove the row")
    return table


def every_label(examples: Iterable[Labelled]) -> Iterator[Label]:
    return (label for example in examples for label in example.labels)


def checked(path: str | Path, examples: list[Labelled]) -> list[Labelled]:
    """Returns the examples, with one spelling for each label. Refuses an empty list."""
    if not examples:
        raise ZooError(f"{path}: holds no examples")
    names = spellings(path, every_label(examples))
    for example in examples:
        example.labels[:] = [Label(names[name], line) for name, line in example.labels]
    return examples
