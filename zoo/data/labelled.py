"""Words with their labels, and the tables that give each text one."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo.data.labels import Label, spellings
from zoo.data.tables import MissingColumnsError, Row, read_table

_TEXT = ("text", "sentence", "review", "content", "document")
_LABEL = ("label", "labels", "class", "category", "sentiment", "target")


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
