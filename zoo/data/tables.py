"""Reads named columns from a TSV, CSV or JSONL file."""

import contextlib
import copy
import csv
import itertools
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.lines import MAX_LINE_BYTES, read_lines

logger = logging.getLogger(__name__)

# For each column wanted, the names that it may have.
Wanted: TypeAlias = Sequence[Sequence[str]]
# A line number, and the cells that start on that line.
TableRow: TypeAlias = tuple[int, list[str]]
Log: TypeAlias = Callable[[str], None]

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 10  # rows; any rows above the header are taken for a title
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_LANGUAGE = re.compile(
    # With capitals, two letters are more often a word or an acronym, so only common codes count.
    r"[a-z]{2}|(?i:[a-z]{2}[-_][a-z]{2,4}|ar|cs|da|de|el|en|es|fi|fr|hu|it|ja|ko|nl|pl|pt|ro|ru|sv"
    r"|tr|uk|vi|zh|arabic|chinese|czech|dutch|english|french|german|hindi|italian|japanese|korean"
    r"|polish|portuguese|romanian|russian|spanish|swedish|turkish|ukrainian)"
)


class MissingColumnsError(ZooError):
    """No header has the wanted names. A reader may then try another layout."""


def read_table(
    path: Path,
    wanted: Wanted,
    header_required: bool = False,
    any_value: bool = False,
    quiet: bool = False,
    extra: Sequence[str] = (),
) -> Iterator[TableRow]:
    """Returns a lazy iterator over the `wanted` cells of each row that is not empty.

    Names match in any letter case, and only one column may match each. Unless `header_required`, a
    file needs no header if it has exactly as many columns as are wanted, or if they are wanted by
    number, from 1. With `any_value`, JSON numbers and lists are converted by `as_cell`. The columns
    that were read are logged unless `quiet`. If a further column has one of the names `extra`, a
    row ends with its cell.
    """
    kind = _extension(path)
    log = logger.debug if quiet else logger.info
    lines, ahead = itertools.tee(read_lines(path))
    if not any(line.strip() for line in copy.copy(ahead)):
        raise ZooError(f"{path}: the file is empty")
    if holds_records(path):
        return _texts(path, _records(path, lines, wanted, log, extra=extra), wanted, any_value)

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    filled = ((i, line) for i, line in enumerate(ahead) if line.strip(_SEPARATORS + " "))
    start = list(itertools.islice(filled, _HEADER_WITHIN))
    if numbers := _numbers(wanted):
        return _by_number(path, lines, start[0][1] if start else "", kind, numbers, len(wanted))
    for skipped, (index, line) in enumerate(start):
        for separator in "\t" if "\t" in line and kind != ".csv" else _SEPARATORS:
            header = _cells(line, separator)
            if columns := _find(f"{path}:{index + 1}", header, wanted):
                if skipped:
                    above = _cells(start[0][1], separator)
                    like_data = len(above) == len(header) and all(map(str.strip, above))
                    message = f"{path}: the header is on line {index + 1}; skipped what is above"
                    if like_data:
                        message += f", though it looks like data ({start[0][1]!r:.40})"
                    report = logger.warning if like_data and not quiet else log
                    report(message)
                rows = _split(path, lines, index + 1, separator, all_quoted=line.startswith('"'))
                columns = _with_extra(f"{path}:{index + 1}", header, columns, extra)
                return _under_header(path, rows, header, columns, log)

    # No header has the names. Take the first separator that gives the right number of columns.
    index, line = start[0] if start else (0, "")
    for separator in _SEPARATORS if kind == ".csv" else "\t":
        first = _cells(line, separator)
        half_a_header = any(_matching_columns(first, aliases) for aliases in wanted)
        if len(first) == len(wanted) and not (header_required or half_a_header):
            differ = len(set(_names(first))) == len(first)
            if differ and all(_LANGUAGE.fullmatch(cell.strip()) for cell in first):
                rows = _split(path, lines, index + 1, separator, all_quoted=False)
                return _under_header(path, rows, first, range(len(wanted)), log)
            logger.info(f"{path}: no known header, so line {index + 1} is read as data")
            rows = _split(path, lines, index, separator, all_quoted=False)
            return _select(path, rows, range(len(wanted)), len(wanted))
    raise _missing(f"{path}:{index + 1}", wanted, re.split(f"[{_SEPARATORS}]", line))


def optional_column(path: Path, names: Sequence[str], beside: Wanted) -> dict[int, str]:
    """Maps line numbers to cells of the first of `names` that the header has with `beside`."""
    if _numbers(beside):
        return {}
    for name in names:
        with contextlib.suppress(MissingColumnsError):
            if holds_records(path):  # Some records may lack the key.
                records = _records(path, read_lines(path), [[name]], logger.debug, optional=True)
                rows = _texts(path, records, [[name]], any_value=True)
            else:
                rows = read_table(path, [*beside, [name]], True, any_value=True, quiet=True)
            if cells := {line: cells[-1] for line, cells in rows}:
                logger.info(f"{path}: read the column {name!r}")
                return cells
    return {}


def _numbers(wanted: Wanted) -> list[int]:
    return [int(x[0]) - 1 for x in wanted if re.fullmatch(r"[1-9]\d?", x[0])]


def holds_records(path: Path) -> bool:
    return _extension(path) in (".jsonl", ".ndjson", ".json")


def read_records(path: Path, wanted: Wanted) -> Iterator[tuple[int, list[Any]]]:
    """Yields the number and the wanted values of each JSONL line, whatever their types."""
    return _records(path, read_lines(path), wanted, logger.info)


def _extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _by_number(
    path: Path, lines: Iterator[str], first: str, kind: str, columns: list[int], count: int
) -> Iterator[TableRow]:
    if len(columns) < count:
        raise ZooError("--columns takes either names or numbers")
    for separator in _SEPARATORS if kind == ".csv" else "\t":
        if (width := len(_cells(first, separator))) > max(columns):
            logger.info(f"{path}: columns are numbered, so {first!r:.40} is data, not a header")
            return _select(path, _split(path, lines, 0, separator, False), columns, width)
    raise ZooError(f"{path}:1: has fewer than {max(columns) + 1} columns")


def _cells(line: str, separator: str) -> list[str]:
    """Splits one line leniently, to see whether it is a header."""
    if separator == "\t":
        return [_unquote(cell, all_quoted=True) for cell in line.split("\t")]
    return next(csv.reader([line.replace("\r", " ")], delimiter=separator), [])


def _split(
    path: Path, lines: Iterator[str], start: int, separator: str, all_quoted: bool
) -> Iterator[TableRow]:
    if separator == "\t":
        # Corpora do not quote, and have unbalanced quotation marks. A spreadsheet does quote, and
        # shows it by doubling the marks inside a cell.
        for number, line in enumerate(itertools.islice(lines, start, None), start + 1):
            yield number, [_unquote(cell, all_quoted) for cell in line.split("\t")]
        return
    reader = csv.reader(
        (line + "\n" for line in itertools.islice(lines, start, None)),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    number = start + 1
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ZooError(
            f'{path}:{number}: bad CSV ({error}); write " as "" in a quoted cell'
        ) from None


def _unquote(cell: str, all_quoted: bool) -> str:
    if (all_quoted or '""' in cell) and _QUOTED.fullmatch(cell):
        return cell[1:-1].replace('""', '"')
    return cell


def _select(
    path: Path, rows: Iterable[TableRow], columns: Sequence[int], width: int
) -> Iterator[TableRow]:
    for number, cells in rows:
        if not any(cell.strip() for cell in cells):
            continue
        if len(cells) <= max(columns) or any(cell.strip() for cell in cells[width:]):
            raise ZooError(
                f"{path}:{number}: expected {width} columns, found {len(cells)}; "
                "look for a missing separator, or one inside the text"
            )
        yield number, [cells[column] for column in columns]


def _under_header(
    path: Path, rows: Iterator[TableRow], header: list[str], columns: Sequence[int], log: Log
) -> Iterator[TableRow]:
    """Yields the rows below a header. Concatenated files repeat it, perhaps reordered."""
    names = _names(header)
    taken = [header[i] for i in columns]
    repeats = []
    for number, cells in rows:
        if _name(cells[0] if cells else "") in names and sorted(_names(cells)) == sorted(names):
            columns = [_names(cells).index(_name(name)) for name in taken]
            repeats.append(number)
        else:
            yield from _select(path, [(number, cells)], columns, len(header))
    log(_columns_message(path, taken))
    if repeats:
        log(f"{path}:{repeats[0]}: skipped the header, which comes {len(repeats)} more times")


def _records(
    path: Path,
    lines: Iterator[str],
    wanted: Wanted,
    log: Log,
    optional: bool = False,
    extra: Sequence[str] = (),
) -> Iterator[tuple[int, list[Any]]]:
    taken: dict[str, None] = {}
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ZooError(f"{path}:{number}: not a JSON object; JSONL has one on each line")
        if isinstance(record.get("translation"), dict):  # as Hugging Face's data sets nest them
            record |= record.pop("translation")
        names = list(record)
        if not (columns := _find(f"{path}:{number}", names, wanted)):
            if optional:
                continue
            raise _missing(f"{path}:{number}", wanted, names)
        columns = _with_extra(f"{path}:{number}", names, columns, extra)
        taken |= dict.fromkeys(names[column] for column in columns)
        yield number, [record[names[column]] for column in columns]
    log(_columns_message(path, taken))


def _texts(
    path: Path, records: Iterator[tuple[int, list[Any]]], wanted: Wanted, any_value: bool
) -> Iterator[TableRow]:
    for number, values in records:
        cells = list(map(as_cell, values)) if any_value else values
        for names, cell in zip(wanted, cells, strict=False):
            check_text(cell, f"{path}:{number}: {names[0]!r}")
        yield number, cells[: len(wanted)] + [str(as_cell(x)) for x in cells[len(wanted) :]]


def as_cell(value: Any) -> Any:
    """Converts a JSON number, list or null to the text that a table's cell would hold."""
    if value is None:
        return ""
    if isinstance(value, list) and all(isinstance(x, str | int) for x in value):
        plain = not re.search("[,;|]", "".join(map(str, value)))
        return ",".join(map(str, value)) if plain else repr(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value) if isinstance(value, int | float) else value


def _name(cell: str) -> str:
    return "_".join(cell.casefold().split())


def _names(cells: Sequence[str]) -> list[str]:
    return [_name(cell).strip('"') for cell in cells]


def _matching_columns(header: Sequence[str], aliases: Sequence[str]) -> list[int]:
    names = set(map(_name, aliases))
    return [column for column, cell in enumerate(header) if _name(cell) in names]


def _find(place: str, header: Sequence[str], wanted: Wanted) -> list[int] | None:
    matches = [_matching_columns(header, aliases) for aliases in wanted]
    if not all(matches):
        return None
    for aliases, columns in zip(wanted, matches, strict=True):
        if len(columns) > 1:
            rivals = " or ".join(f"{header[column]!r:.30}" for column in columns)
            raise ZooError(
                f"{place}: the {aliases[0]} could be the column {rivals}; "
                "name yours with --columns, or rename the others"
            )
    return [column for (column,) in matches]


def _with_extra(
    place: str, header: Sequence[str], columns: list[int], extra: Sequence[str]
) -> list[int]:
    return columns + [x for x in _find(place, header, [extra]) or () if x not in columns]


def _columns_message(path: Path, names: Iterable[str]) -> str:
    return f"{path}: read the columns {', '.join(f'{name!r:.30}' for name in names)}"


def _missing(place: str, wanted: Wanted, found: Sequence[str]) -> ZooError:
    names = " and ".join(aliases[0] for aliases in wanted)
    seen = ", ".join(f"{cell[:30]!r}" for cell in found[:12])
    return MissingColumnsError(
        f"{place}: need the columns {names}, but found {seen}; name yours with --columns"
    )
