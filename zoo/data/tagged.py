"""Reads tagged sentences from CoNLL-U, a table with a row for each word, or JSONL."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.labelled import Label, Labelled, checked
from zoo.data.lines import read_lines
from zoo.data.tables import (
    MissingColumnsError,
    TableRow,
    as_cell,
    holds_records,
    optional_column,
    read_records,
    read_table,
)

logger = logging.getLogger(__name__)

Sentence: TypeAlias = list[tuple[str, Label]]

_WORD = ("word", "token", "form", "words", "tokens")
_TAG = ("tag", "label", "pos", "upos", "tags", "labels", "ner_tags", "pos_tags")
_SENTENCE = ("sentence_id", "sent_id", "sentence", "sentence #", "sentence_idx", "sentence_number")
_CONLLU_COLUMNS = 10
_LONGEST_SENTENCE = 500  # words; a file with one longer sentence probably lacks boundaries


def read_tagged(path: str | Path, columns: Sequence[str] | None = None) -> list[Labelled]:
    """Reads sentences with a tag for each word, in any form that docs/labelling.md lists.

    Args:
        path: CoNLL-U, a table with a row for each word, or JSONL with a list of each.
        columns: the names or numbers of a table's word and tag columns.

    Example:
        >>> from zoo import data
        >>> first = data.read_tagged("words.tsv")[0]
        >>> first.words, [label.name for label in first.labels]
        (['Dogs', 'run'], ['NOUN', 'VERB'])
    """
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
    elif holds_records(file) and re.search(r'":\s*\[', first):
        sentences = list(_listed(file, columns))
    else:
        numbers = optional_column(file, _SENTENCE, _wanted(columns))
        sentences = list(_grouped(file, _word_rows(file, lines, columns), numbers))
    if len(sentences) == 1 and len(sentences[0]) > _LONGEST_SENTENCE:
        logger.warning(
            f"{path}: all its {len(sentences[0]):,} words are one sentence; "
            "separate sentences with blank lines, or add the column sentence_id"
        )
    examples = [Labelled(str(path), *map(list, zip(*x, strict=True))) for x in sentences if x]
    return checked(path, examples)


def _listed(file: Path, columns: Sequence[str] | None) -> Iterator[Sentence]:
    for line, (words, tags) in read_records(file, _wanted(columns)):
        if not (isinstance(words, list) and isinstance(tags, list) and len(words) == len(tags)):
            raise ZooError(f"{file}:{line}: need a list of words, and a list of as many tags")
        words, tags = ([as_cell(x) for x in side] for side in (words, tags))
        for text in (*words, *tags):
            check_text(text, f"{file}:{line}: a word or a tag")
        if not all(map(str.strip, words)):
            raise ZooError(f"{file}:{line}: a word is empty")
        yield [(word.strip(), Label(tag, line)) for word, tag in zip(words, tags, strict=True)]


def _grouped(file: Path, rows: list[TableRow], numbers: dict[int, str]) -> Iterator[Sentence]:
    """Groups rows into sentences by the sentence id column, or else at blank lines."""
    sentence: Sentence = []
    current, previous_line = "", 0
    for line, (word, tag) in rows:
        if not word.strip():
            raise ZooError(f"{file}:{line}: the word is empty")
        number = numbers.get(line, "").strip() or current  # Often only the first word has it.
        if sentence and (number != current if number else line > previous_line + 1):
            yield sentence
            sentence = []
        sentence.append((word.strip(), Label(tag, line)))
        current, previous_line = number, line
    yield sentence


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
) -> list[TableRow]:
    """Returns a table's words and tags. With no header, those must be its only two columns."""
    if columns or file.name.lower().removesuffix(".gz").endswith(".csv"):
        return list(read_table(file, _wanted(columns), any_value=True))
    try:
        with_header = read_table(file, (_WORD, _TAG), header_required=True, any_value=True)
    except MissingColumnsError:
        return list(_bare_rows(file, lines))
    return list(with_header)


def _bare_rows(file: Path, lines: list[tuple[int, str]]) -> Iterator[TableRow]:
    separator = "\t" if any("\t" in line.strip() for _, line in lines) else None
    rows = [(number, line.strip().split(separator)) for number, line in lines if line.strip()]
    first = rows[0][1] if rows else [""]
    header = first if first[0].lower() in _WORD and first[-1].lower() in _TAG else None
    for number, cells in rows:
        if cells == header or cells[0] == "-DOCSTART-":
            continue
        if len(cells) != 2:
            raise ZooError(
                f"{file}:{number}: expected a word and a tag, found {len(cells)} cells; "
                "for other layouts, add a header with the columns word and tag"
            )
        is_quoted = re.fullmatch(r'".+"', cells[1])
        yield number, [x[1:-1].replace('""', '"') for x in cells] if is_quoted else cells


def _wanted(columns: Sequence[str] | None) -> Sequence[Sequence[str]]:
    return [[name] for name in columns] if columns else (_WORD, _TAG)
