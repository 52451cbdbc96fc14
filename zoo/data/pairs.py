"""Parallel text: two files that align line by line, or one table."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from zoo._core.errors import ZooError
from zoo.data.corpus import Corpus, Pair, PairFile
from zoo.data.lines import read_lines
from zoo.data.tables import read_table

_COLUMNS = (
    ("source", "src", "source_text", "input"),
    ("target", "tgt", "trg", "target_text", "output", "reference"),
)


def read_pairs(files: str, columns: Sequence[str] | None = None) -> Corpus:
    """Reads `files`: `"SOURCE,TARGET"`, or one table whose `columns` may be named."""
    if "," in files and not Path(files).is_file():
        # A path may itself hold a comma, so prefer the split that finds its first file.
        splits = [(files[:i], files[i + 1 :].strip()) for i, x in enumerate(files) if x == ","]
        paths = [[Path(path).expanduser() for path in split] for split in splits]
        return read_aligned(*next((pair for pair in paths if pair[0].is_file()), paths[0]))
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names: SOURCE,TARGET")
    wanted = _COLUMNS if columns is None else [[name] for name in columns]
    rows = read_table(Path(files).expanduser(), wanted, header_required=columns is not None)
    return _corpus(files, (Pair(line, *cells) for line, cells in rows))


def read_aligned(source: Path, target: Path) -> Corpus:
    """Reads two files in which line N of one answers line N of the other."""

    def pairs() -> Iterator[Pair]:
        sizes, unmatched = [0, 0], False
        for number, sides in enumerate(
            itertools.zip_longest(*map(read_lines, (source, target))), 1
        ):
            if None not in sides:
                sizes = [number, number]
                yield Pair(number, *sides)
                continue
            longer = int(sides[0] is None)
            sizes[longer], unmatched = number, unmatched or bool(sides[longer].strip())
        if unmatched:
            raise ZooError(
                f"{source} has {sizes[0]} lines but {target} has {sizes[1]}; "
                "line N of one must answer line N of the other"
            )

    return _corpus(str(source), pairs())


def _corpus(name: str, pairs: Iterable[Pair]) -> Corpus:
    kept = PairFile(pair for pair in pairs if pair.source.strip() or pair.target.strip())
    if not kept:
        raise ZooError(f"{name}: holds no pairs")
    return Corpus(name, kept)
