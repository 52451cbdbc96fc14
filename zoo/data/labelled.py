"""Texts with one label, and sentences with a tag for each word."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.data.lines import read_lines
from zoo.data.tables import Row, read_table
from zoo.errors import ZooError

_TEXT = ("text", "sentence", "review", "content", "document")
_LABEL = ("label", "labels", "class", "category", "sentiment", "target")
_CONLLU_COLUMNS = 10


class Label(NamedTuple):
    name: str
    line: int


class Labelled(NamedTuple):
    """`labels` has one for the text, or one for each word."""

    file: str
    words: list[str]
    labels: list[Label]


def read_classified(path: str | Path, columns: Sequence[str] | None = None) -> list[Labelled]:
    """A table of texts and their labels."""
    rows = read_label_table(path, columns)
    return _checked(path, [Labelled(str(path), x.split(), [Label(y, n)]) for n, (x, y) in rows])


def read_label_table(path: str | Path, columns: Sequence[str] | None) -> list[Row]:
    """Each row's text and label. With no header, they are the first two columns."""
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names or numbers: TEXT,LABEL")
    file, wanted = Path(path).expanduser(), [[x] for x in columns] if columns else (_TEXT, _LABEL)
    try:
        rows = read_table(file, wanted, header_required=True, any_value=True)
    except ZooError as no_header:
        try:
            first, *rest = read_table(file, [["1"], ["2"]])
        except (ZooError, ValueError):
            raise no_header from None
        # A header's second cell would be neither a number nor a label that comes again.
        label = first[1][1]
        if columns or not (
            re.fullmatch(r"[\d, ]+", label) or any(label == y for _, (_, y) in rest)
        ):
            raise
        rows = iter([first, *rest])
    found = list(rows)
    for number, (text, _) in found:
        if not text.strip():
            raise ZooError(f"{path}:{number}: the text is empty; fill it in, or remove the row")
    return found


def read_tagged(path: str | Path, columns: Sequence[str] | None = None) -> list[Labelled]:
    """CoNLL-U with its UPOS tags, or a word and a tag on each line. Blank lines part sentences."""
    if columns:
        raise ZooError("--columns does not apply to a tagger's data")
    lines = list(enumerate(read_lines(Path(path).expanduser()), start=1))
    first = next((x for _, x in lines if x.strip() and not x.startswith("#")), "")
    is_conllu = ".conllu" in str(path).lower()[-10:] or first.count("\t") == _CONLLU_COLUMNS - 1
    read = _conllu_words if is_conllu else _two_columns
    sentences = []
    for blank, group in itertools.groupby(lines, lambda line: not line[1].strip()):
        if not blank and (tagged := list(read(path, group))):
            words, tags = zip(*tagged, strict=True)
            sentences.append(Labelled(str(path), list(words), list(tags)))
    return _checked(path, sentences)


def label_names(path: str | Path, labels: Iterable[Label]) -> list[str]:
    """The different labels, sorted. Refuses two spellings of one."""
    first: dict[str, Label] = {}
    for label in labels:
        place = f"{path}:{label.line}"
        if not label.name.strip() or not " ".join(label.name.split()).isprintable():
            raise ZooError(f"{place}: the label is empty or unprintable; mend or remove that row")
        known = first.setdefault(_gist(label.name), label)
        if known.name != label.name:
            raise ZooError(
                f"{place}: the label {label.name!r:.40} differs from {known.name!r:.40} on line "
                f"{known.line} only by case or spaces; spell them alike"
            )
    return sorted(" ".join(label.name.split()) for label in first.values())


def check_known(path: str | Path, labels: Iterable[Label], names: Sequence[str]) -> None:
    known = set(names)
    for name, line in labels:
        if name not in known:
            alike = [x for x in names if _gist(x) == _gist(name)]
            hint = f"they spell it {alike[0]!r}" if alike else f"they have {', '.join(names):.200}"
            raise ZooError(
                f"{path}:{line}: the label {name!r:.40} is not in the training data; {hint}"
            )


def every_label(examples: Iterable[Labelled]) -> Iterator[Label]:
    return (label for example in examples for label in example.labels)


def _gist(name: str) -> str:
    return "".join(name.split()).casefold()


def _checked(path: str | Path, examples: list[Labelled]) -> list[Labelled]:
    if not examples:
        raise ZooError(f"{path}: holds no examples")
    label_names(path, every_label(examples))
    for example in examples:
        example.labels[:] = [Label(" ".join(name.split()), line) for name, line in example.labels]
    return examples


def _conllu_words(
    path: str | Path, lines: Iterable[tuple[int, str]]
) -> Iterator[tuple[str, Label]]:
    expected = 1
    for number, line in lines:
        cells = line.strip().split("\t")
        if cells[0].startswith("#"):
            continue
        if len(cells) != _CONLLU_COLUMNS:
            raise ZooError(f"{path}:{number}: CoNLL-U has 10 cells between tabs, not {len(cells)}")
        if re.fullmatch(r"\d+[-.]\d+", cells[0]):
            continue  # a multiword token, whose words follow, or an empty node
        if cells[0] != str(expected):
            raise ZooError(f"{path}:{number}: expected word {expected}, found {cells[0]!r:.20}")
        if not cells[1].strip() or cells[3] == "_":
            raise ZooError(f"{path}:{number}: the word or its UPOS tag is missing")
        expected += 1
        yield cells[1], Label(cells[3], number)


def _two_columns(path: str | Path, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[str, Label]]:
    for number, line in lines:
        cells = line.strip().split("\t" if "\t" in line.strip() else None)
        is_header = number == 1 and re.fullmatch(
            r"(word|token)s?\s+(tag|label|u?pos)s?", line.lower()
        )
        if is_header or cells[0] == "-DOCSTART-":
            continue
        if len(cells) != 2:
            raise ZooError(f"{path}:{number}: expected a word and a tag, found {len(cells)} cells")
        yield cells[0].strip(), Label(cells[1], number)
