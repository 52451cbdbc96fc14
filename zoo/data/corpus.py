"""Reads parallel text, and keeps it on disk so that a large corpus takes little memory."""

import array
import bisect
import functools
import hashlib
import itertools
import math
import random
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.lines import read_lines
from zoo.data.splitting import content_keys, held_rows
from zoo.data.tables import TableRow, read_table

_COLUMNS = (
    ("source", "src", "source_text", "input"),
    ("target", "tgt", "trg", "target_text", "output", "reference"),
)
_MAX_ROW_WEIGHT = 1e6

Item = TypeVar("Item")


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


class Chain(Sequence[Item]):
    """Several sequences, end to end, without a copy."""

    def __init__(self, sequences: Iterable[Sequence[Item]]) -> None:
        self._sequences = list(sequences)
        self._starts = [0, *itertools.accumulate(map(len, self._sequences))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        row = range(len(self))[index]
        if isinstance(row, range):
            return [self[i] for i in row]
        part = bisect.bisect(self._starts, row) - 1
        return self._sequences[part][row - self._starts[part]]


class _JoinedPairs(Chain[Pair]):
    def __init__(self, corpora: Sequence["Corpus"]) -> None:
        super().__init__(corpus.pairs for corpus in corpora)
        self.corpora = corpora


@dataclass(frozen=True)
class Corpus:
    """Pairs of texts.

    Attributes:
        name: the file that the pairs' line numbers refer to.
        pairs: each `(line, source, target)`.
        mode: `"raw"` or `"prose"`, inherited by a model trained on the pairs; see `TextModel`.
        title: what reports call it, if not its `name`.
        languages: the codes of its source and target languages, if they are stated.
        weight: how many of its pairs training draws, relative to the corpora that it is joined
            with. Without weights, each pair is drawn once an epoch.
        row_weights: multiplies each pair's loss. It is indexed by line number.

    Example:
        >>> from zoo import data
        >>> from zoo.data.corpus import Pair
        >>> corpus = data.Corpus("pets", [Pair(1, "A dog.", "Ein Hund.")])
        >>> corpus.sources, corpus.targets
        (['A dog.'], ['Ein Hund.'])
    """

    name: str
    pairs: Sequence[Pair]
    mode: str | None = None
    title: str = ""
    languages: tuple[str, str] | None = None
    weight: float | None = None
    row_weights: np.ndarray | None = field(default=None, compare=False)

    @staticmethod
    def join(corpora: Sequence["Corpus"]) -> "Corpus":
        """Returns one corpus of all the pairs, in the first one's mode. Its `parts` are the
        `corpora`, which training and validation keep apart."""
        parts = [part for corpus in corpora for part in corpus.parts]
        if len(parts) == 1:
            return corpora[0]
        return Corpus(" and ".join(x.name for x in parts), _JoinedPairs(parts), corpora[0].mode)

    @property
    def parts(self) -> Sequence["Corpus"]:
        """The corpora that this one was joined from, or else just itself."""
        return self.pairs.corpora if isinstance(self.pairs, _JoinedPairs) else [self]

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def language_pairs(self) -> list[tuple[str, str]]:
        """The distinct `languages` of its parts."""
        return list(dict.fromkeys(part.languages for part in self.parts if part.languages))

    def map_parts(self, change: Callable[["Corpus"], "Corpus"]) -> "Corpus":
        """Returns the corpus with `change` applied to each of its parts."""
        return replace(Corpus.join([change(part) for part in self.parts]), mode=self.mode)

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


def read_pairs(files: str, columns: Sequence[str] | None = None, weighted: bool = False) -> Corpus:
    """Reads parallel text as a `Corpus`.

    `files` is `"SOURCE,TARGET"`, two files with a text on each line; or it is one TSV, CSV or JSONL
    table, whose source and target `columns` may be named.

    If `weighted`, a table's column `weight` gives the `row_weights`. An empty cell means 1.

    Example:
        >>> from zoo import data
        >>> data.read_pairs("pairs.tsv").pairs[0]
        Pair(line=1, source='A dog runs.', target='Ein Hund rennt.')
    """
    if "," in files and not Path(files).is_file():
        # A path may itself hold a comma, so prefer the split that finds its first file.
        splits = [(files[:i], files[i + 1 :].strip()) for i, x in enumerate(files) if x == ","]
        paths = [[Path(path).expanduser() for path in split] for split in splits]
        return read_aligned(*next((pair for pair in paths if pair[0].is_file()), paths[0]))
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names: SOURCE,TARGET")
    wanted = _COLUMNS if columns is None else [[name] for name in columns]
    extra = ["weight"] if weighted else []
    rows = read_table(Path(files).expanduser(), wanted, columns is not None, extra=extra)
    return _table_corpus(files, rows)


def _table_corpus(name: str, rows: Iterable[TableRow]) -> Corpus:
    lines, weights = array.array("q"), array.array("f")

    def pairs() -> Iterator[Pair]:
        for line, (source, target, *weight) in rows:
            if weight and weight[0].strip():
                lines.append(line)
                weights.append(_row_weight(weight[0], f"{name}:{line}"))
            yield Pair(line, source, target)

    corpus = _corpus(name, pairs())
    if not lines:
        return corpus
    by_line = np.ones(max(lines[-1], corpus.pairs[-1].line) + 1, "float32")
    by_line[lines] = weights
    if len(weights) >= len(corpus.pairs) and not any(weights):
        raise ZooError(f"{name}: every weight is 0, so there is nothing to learn")
    return replace(corpus, row_weights=by_line)


def _row_weight(cell: str, place: str) -> float:
    try:
        weight = float(cell)
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= _MAX_ROW_WEIGHT:
        raise ZooError(
            f"{place}: a weight must be a number from 0 to {_MAX_ROW_WEIGHT:,.0f}, such as 0.5, "
            f"not {cell!r:.30}; rename the column if it is not meant to weight the loss"
        )
    return weight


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
