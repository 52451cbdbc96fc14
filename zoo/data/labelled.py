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
_WORD = ("word", "token", "form", "words", "tokens")
_TAG = ("tag", "label", "pos", "upos", "tags", "labels")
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
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names or numbers: WORD,TAG")
    file = Path(path).expanduser()
    lines = list(enumerate(read_lines(file), start=1))
    first = next((x for _, x in lines if x.strip() and not x.startswith("#")), "")
    is_conllu = ".conllu" in file.name.lower() or first.count("\t") == _CONLLU_COLUMNS - 1
    if is_conllu and columns:
        raise ZooError("--columns does not apply to CoNLL-U")
    if is_conllu:
        groups = itertools.groupby(lines, lambda line: not line[1].strip())
        sentences = [list(_conllu_words(path, group)) for blank, group in groups if not blank]
    else:
        # Within a sentence, a row's line is a fixed distance from its place among the rows.
        rows = enumerate(_word_rows(file, lines, columns))
        sentences = [
            [(word.strip(), Label(tag, line)) for _, (line, (word, tag)) in group]
            for _, group in itertools.groupby(rows, lambda row: row[1][0] - row[0])
        ]
    examples = [Labelled(str(path), *map(list, zip(*x, strict=True))) for x in sentences if x]
    return _checked(path, examples)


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


def _word_rows(
    file: Path, lines: list[tuple[int, str]], columns: Sequence[str] | None
) -> list[Row]:
    """A table's words and tags. With no header, it has just those two columns, in that order."""
    if columns or file.name.lower().removesuffix(".gz").endswith(".csv"):
        return list(read_table(file, [[x] for x in columns] if columns else (_WORD, _TAG)))
    try:
        with_header = read_table(file, (_WORD, _TAG), header_required=True)
    except ZooError:
        return list(_bare_rows(file, lines))
    return list(with_header)


def _bare_rows(file: Path, lines: list[tuple[int, str]]) -> Iterator[Row]:
    separator = "\t" if any("\t" in line.strip() for _, line in lines) else None
    for number, cells in ((n, line.strip().split(separator)) for n, line in lines if line.strip()):
        is_header = number == 1 and cells[0].lower() in _WORD and cells[-1].lower() in _TAG
        if is_header or cells[0] == "-DOCSTART-":
            continue
        if len(cells) != 2:
            raise ZooError(
                f"{file}:{number}: expected a word and a tag, found {len(cells)} cells; "
                "for other layouts, add a header with the columns word and tag"
            )
        is_quoted = re.fullmatch(r'".+"', cells[1])
        yield number, [x[1:-1].replace('""', '"') for x in cells] if is_quoted else cells
