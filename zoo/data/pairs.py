"""Parallel text: two files that align line by line, or one table."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from zoo.data.lines import read_lines
from zoo.data.tables import read_table
from zoo.errors import ZooError

_COLUMNS = (
    ("source", "src", "source_text", "input"),
    ("target", "tgt", "trg", "target_text", "output", "reference"),
)


class Pair(NamedTuple):
    line: int
    source: str
    target: str


@dataclass(frozen=True)
class Corpus:
    """Pairs, and the name of the file that their line numbers refer to."""

    name: str
    pairs: Sequence[Pair]

    @property
    def sources(self) -> list[str]:
        return [pair.source for pair in self.pairs]

    @property
    def targets(self) -> list[str]:
        return [pair.target for pair in self.pairs]

    def hold_out(self, seed: int) -> tuple["Corpus", "Corpus"]:
        """Splits off a random twentieth, at most 1000 pairs, for validation."""
        if len(self.pairs) < 2:
            raise ZooError(f"{self.name}: too few pairs to hold some out; give --valid")
        count = min(max(len(self.pairs) // 20, 1), 1000)
        held = set(random.Random(seed).sample(range(len(self.pairs)), count))
        kept = [pair for i, pair in enumerate(self.pairs) if i not in held]
        return Corpus(self.name, kept), Corpus(self.name, [self.pairs[i] for i in sorted(held)])


def read_pairs(files: str, columns: Sequence[str] | None = None) -> Corpus:
    """Reads `"SOURCE,TARGET"`, or one TSV, CSV or JSONL file whose `columns` may be named."""
    if "," in files and not Path(files).is_file():
        # A path may itself hold a comma, so prefer the split that finds its first file.
        splits = [(files[:i], files[i + 1 :].strip()) for i, x in enumerate(files) if x == ","]
        paths = [[Path(path).expanduser() for path in split] for split in splits]
        return read_parallel(*next((pair for pair in paths if pair[0].is_file()), paths[0]))
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names: SOURCE,TARGET")
    wanted = _COLUMNS if columns is None else [[name] for name in columns]
    rows = read_table(Path(files).expanduser(), wanted, header_required=columns is not None)
    return _corpus(files, [Pair(line, *cells) for line, cells in rows])


def read_parallel(source: Path, target: Path) -> Corpus:
    """Reads two files in which line N of one answers line N of the other."""
    sources, targets = list(read_lines(source)), list(read_lines(target))
    shared = min(len(sources), len(targets))
    if any(line.strip() for line in sources[shared:] + targets[shared:]):
        raise ZooError(
            f"{source} has {len(sources)} lines but {target} has {len(targets)}; "
            "line N of one must answer line N of the other"
        )
    return _corpus(str(source), list(map(Pair, itertools.count(1), sources, targets)))


def _corpus(name: str, pairs: list[Pair]) -> Corpus:
    pairs = [pair for pair in pairs if pair.source.strip() or pair.target.strip()]
    if not pairs:
        raise ZooError(f"{name}: holds no pairs")
    return Corpus(name, pairs)
