"""Reads parallel text, and keeps it on disk so that a large corpus takes little memory."""

import array
import functools
import hashlib
import itertools
import random
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.lines import read_lines
from zoo.data.splitting import content_keys, held_rows
from zoo.data.tables import read_table

_COLUMNS = (
    ("source", "src", "source_text", "input"),
    ("target", "tgt", "trg", "target_text", "output", "reference"),
)


class Pair(NamedTuple):
    line: int
    source: str
    target: str


class PairFile(Sequence[Pair]):
    """A list of pairs whose text is in a temporary file."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lines, self._ends = array.array("I"), array.array("q", [0])
        for line, *sides in pairs:
            self._lines.append(line)
            for text in sides:
                self._ends.append(self._ends[-1] + self._file.write(text.encode()))
        self._reading = threading.Lock()

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: Any) -> Any:
        row = range(len(self))[index]
        if isinstance(row, range):
            return [self[i] for i in row]
        start, middle, end = self._ends[2 * row : 2 * row + 3]
        with self._reading:
            self._file.seek(start)
            both = self._file.read(end - start)
        source, target = both[: middle - start], both[middle - start :]
        return Pair(self._lines[row], source.decode(), target.decode())


@dataclass(frozen=True)
class Corpus:
    """Pairs of texts.

    Attributes:
        name: the file that the pairs' line numbers refer to.
        pairs: each `(line, source, target)`.
        mode: `"raw"` or `"prose"`, inherited by a model trained on the pairs; see `TextModel`.
    """

    name: str
    pairs: Sequence[Pair]
    mode: str | None = None

    @property
    def sources(self) -> list[str]:
        return [pair.source for pair in self.pairs]

    @property
    def targets(self) -> list[str]:
        return [pair.target for pair in self.pairs]

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the contents."""
        digest = hashlib.sha256()
        for chunk in self.chunks(4096):
            digest.update(repr(chunk).encode())
        return digest.hexdigest()

    @functools.cached_property
    def source_keys(self) -> np.ndarray:
        """A hash of each pair's source, from `content_keys`."""
        return content_keys(pair.source for pair in self.pairs)

    def chunks(self, size: int) -> Iterator[Sequence[Pair]]:
        """Yields the pairs, `size` at a time."""
        return (self.pairs[start : start + size] for start in range(0, len(self.pairs), size))

    def sample(self, most: int) -> Iterator[Pair]:
        """Yields at most `most` pairs, evenly spaced."""
        count = min(most, len(self.pairs))
        return (self.pairs[i] for i in (np.arange(count) * len(self.pairs) // count).tolist())

    def without_targets(self) -> "Corpus":
        """Returns a corpus of the same sources, with empty targets."""
        return replace(self, pairs=[pair._replace(target="") for pair in self.pairs])

    def hold_out(self, seed: int, by_row: bool = False) -> tuple["Corpus", "Corpus"]:
        """Returns a training and a validation corpus (5%, up to about 1000 pairs), by `seed`.

        Pairs with the same source stay together, unless `by_row`: see `splitting`.
        """
        size = len(self.pairs)
        if by_row:
            chosen = random.Random(seed).sample(range(size), min(max(size // 20, 1), 1000))
            held = np.isin(np.arange(size), chosen)
        else:
            held = held_rows(self.source_keys, seed, self.name)
        kept = PairFile(itertools.compress(self.pairs, ~held))
        valid = [self.pairs[i] for i in np.flatnonzero(held).tolist()]
        return replace(self, pairs=kept), replace(self, pairs=valid)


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
    """Reads two line-aligned files: line N of `target` is the target for line N of `source`."""

    def pairs() -> Iterator[Pair]:
        sizes, unmatched = [0, 0], False
        lines = itertools.zip_longest(read_lines(source), read_lines(target))
        for number, sides in enumerate(lines, 1):
            if None not in sides:
                sizes = [number, number]
                yield Pair(number, *sides)
                continue
            longer = int(sides[0] is None)
            sizes[longer] = number
            unmatched = unmatched or bool(sides[longer].strip())
        if unmatched:
            raise ZooError(
                f"{source} has {sizes[0]} lines but {target} has {sizes[1]}; "
                "line N of one must correspond to line N of the other"
            )

    return _corpus(str(source), pairs())


def _corpus(name: str, pairs: Iterable[Pair]) -> Corpus:
    kept = PairFile(pair for pair in pairs if pair.source.strip() or pair.target.strip())
    if not kept:
        raise ZooError(f"{name}: holds no pairs")
    return Corpus(name, kept)
