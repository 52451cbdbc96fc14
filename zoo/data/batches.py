"""Training batches of text and of audio, in a few fixed shapes, since XLA compiles each shape."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.audio.read import SAMPLE_RATE, change_speed, read_audio
from zoo.data.examples import Example, Examples, MixedExamples
from zoo.data.manifests import Clip

MAX_SHAPES = 4
# A further shape costs a compilation, so it must save this many padded slots in an epoch.
_WORTH_A_SHAPE = 5_000

SPEEDS = (0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15)
_TICK = SAMPLE_RATE // 10  # Durations are bucketed in tenths of a second.


class _Cycle(NamedTuple):
    """Some `examples`, of which each epoch takes the next `per_epoch`, in a circle."""

    examples: np.ndarray
    per_epoch: int

    def in_epoch(self, epoch: int) -> np.ndarray:
        start = epoch * self.per_epoch % len(self.examples)
        return self.examples[np.arange(start, start + self.per_epoch) % len(self.examples)]


class Buckets:
    """Length bucketing. `buckets[n]` is batch n's bucket, example indices and number of rows.

    A batch's rows times its bucket's longest length is at most `slots`. Each epoch is reshuffled
    and has every example once, so a batch may have one example fewer than it has rows.

    With `shares`, as in `MixedExamples`, an epoch instead has each corpus's share of its examples.
    """

    def __init__(
        self, lengths: np.ndarray, slots: int, seed: int, shares: Sequence[tuple[int, float]] = ()
    ) -> None:
        self.edges = _edges(lengths)
        bucket_of = np.searchsorted(self.edges, lengths)
        self.members = [np.flatnonzero(bucket_of == i) for i in range(len(self.edges))]
        self._cycles = [_cycles(members, shares, seed) for members in self.members]
        self._counts = [
            -(-sum(cycle.per_epoch for cycle in cycles) // max(slots // edge, 1))
            for cycles, edge in zip(self._cycles, self.edges, strict=True)
        ]
        self.per_epoch = sum(self._counts)
        self._seed = seed
        self._epoch = functools.lru_cache(maxsize=1)(self._shuffle)

    def __getitem__(self, number: int) -> tuple[int, list[int], int]:
        epoch, place = divmod(number, self.per_epoch)
        bucket, examples, rows = self._epoch(epoch)[place]
        return bucket, examples.tolist(), rows

    def _shuffle(self, epoch: int) -> list[tuple[int, np.ndarray, int]]:
        random = np.random.default_rng([self._seed, epoch])
        plan = []
        for bucket, (cycles, count) in enumerate(zip(self._cycles, self._counts, strict=True)):
            members = np.concatenate([cycle.in_epoch(epoch) for cycle in cycles])
            # Spread evenly, so that the last batch is not a noisy handful.
            parts = np.array_split(random.permutation(members), count)
            plan += [(bucket, part, len(parts[0])) for part in parts]
        return [plan[index] for index in random.permutation(len(plan))]


def _cycles(members: np.ndarray, shares: Sequence[tuple[int, float]], seed: int) -> list[_Cycle]:
    """Divides a bucket's `members` by corpus, and gives each the draws that its share asks for."""
    if not shares:
        return [_Cycle(members, len(members))]
    ends = np.cumsum([size for size, _ in shares])
    by_corpus = np.split(members, np.searchsorted(members, ends[:-1]))
    random = np.random.default_rng(seed)  # An epoch that takes only part must get a fair sample.
    return [
        _Cycle(random.permutation(own), max(round(share * int(ends[-1]) * len(own) / size), 1))
        for own, (size, share) in zip(by_corpus, shares, strict=True)
        if len(own)
    ]


def _edges(lengths: np.ndarray) -> list[int]:
    """Returns each bucket's longest length, greedily adding the edge that saves most padding."""
    values, counts = np.unique(lengths, return_counts=True)

    def slots(edges: list[int]) -> int:
        return int(np.array(edges)[np.searchsorted(edges, values)] @ counts)

    edges = [int(values[-1])]
    while len(edges) < MAX_SHAPES:
        best = min((sorted({*edges, int(value)}) for value in values), key=slots)
        if slots(edges) - slots(best) < _WORTH_A_SHAPE:
            break
        edges = best
    return edges


def pad(rows: Sequence[Any], shape: tuple[int, int], value: int, dtype: str = "int32") -> Any:
    """Pads `rows` to `shape` with `value`. Rows with several ids at each position add an axis."""
    padded = np.full((*shape, *np.shape(rows[0])[1:]), value, dtype)
    for line, row in zip(padded, rows, strict=False):
        line[: len(row)] = row
    return padded


class Batches:
    """`batches[n]` is the n-th `{"source", "target"}` batch, for any n. Each epoch is reshuffled.

    A batch has at most `batch_tokens` slots on either side. A spare row is all padding. If the
    examples have row weights, a batch also has a `"weight"` for each row.

    Args:
        examples: from `encode_pairs`, or any `(source, target)` lists of ids.
        pad_id: fills the shorter rows of each `[rows, length]` array.
        seed: seeds the shuffling.

    Example:
        >>> from zoo import data
        >>> examples = [([5, 6, 2], [7, 2]), ([8, 9, 2], [7, 2])]
        >>> batch = data.Batches(examples, batch_tokens=64, pad_id=0)[0]
        >>> batch["source"].shape, batch["target"].shape
        ((2, 3), (2, 2))
    """

    def __init__(
        self, examples: Sequence[Example], batch_tokens: int, pad_id: int, seed: int = 0
    ) -> None:
        self._examples = examples
        self._pad_id = pad_id
        self._row_weights = None
        if isinstance(examples, Examples | MixedExamples):
            lengths, self._row_weights = examples.lengths, examples.row_weights
        else:
            lengths = np.array([list(map(len, example)) for example in examples])
        shares = examples.shares if isinstance(examples, MixedExamples) else ()
        self._buckets = Buckets(lengths.max(axis=1), batch_tokens, seed, shares)
        self._widths = [lengths[members].max(axis=0) for members in self._buckets.members]
        self.num_examples, self.per_epoch = len(examples), self._buckets.per_epoch

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the examples, by which a run notices that its data has changed."""
        if isinstance(self._examples, Examples | MixedExamples):
            return self._examples.digest
        digest = hashlib.sha256()
        for side in itertools.chain.from_iterable(self._examples):
            digest.update(np.asarray(side, "int64").tobytes() + b"|")
        return digest.hexdigest()

    def __getitem__(self, number: int) -> dict[str, np.ndarray]:
        bucket, chosen, rows = self._buckets[number]
        sides = zip(*(self._examples[i] for i in chosen), strict=True)
        batch = {
            name: pad(side, (rows, width), self._pad_id)
            for name, side, width in zip(Example._fields, sides, self._widths[bucket], strict=True)
        }
        if self._row_weights is not None:
            batch["weight"] = np.pad(self._row_weights[chosen], (0, rows - len(chosen)))
        return batch

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        return map(self.__getitem__, itertools.count())


class AudioBatches:
    """`batches[n]` is the n-th `{"source": (waveforms, lengths), "target"}` batch, for any n.

    The waveforms are `[rows, samples]`, their lengths `[rows]`, and the target `[rows, length]`.
    Speed perturbation plays each clip at one of `speeds`, unless it would exceed `max_samples`.

    Args:
        examples: from `training.encode_clips`.
        batch_seconds: the seconds of audio in a batch, including padding.
        pad_id: fills the shorter targets.
        seed: seeds the shuffling and the choice of speeds.

    Example:
        >>> from zoo import data
        >>> examples = [(clip, [5, 6, 2]) for clip in data.read_clips("clips.tsv")]
        >>> batches = data.AudioBatches(examples, batch_seconds=60, max_samples=480_000, pad_id=0)
        >>> waveforms, lengths = batches[0]["source"]
    """

    def __init__(
        self,
        examples: Sequence[tuple[Clip, list[int]]],
        batch_seconds: float,
        max_samples: int,
        pad_id: int,
        speeds: Sequence[float] = (1.0,),
        seed: int = 0,
    ) -> None:
        self._examples = examples
        self._max_samples = max_samples
        self._pad_id = pad_id
        self._speeds = speeds
        self._seed = seed
        ticks = [
            math.ceil(clip.seconds * SAMPLE_RATE / min(speeds) / _TICK + 0.01)
            for clip, _ in examples
        ]
        self._buckets = Buckets(np.array(ticks), round(batch_seconds * SAMPLE_RATE / _TICK), seed)
        self.num_examples, self.per_epoch = len(examples), self._buckets.per_epoch
        sizes = np.array([len(target) for _, target in examples])
        self._widths = [sizes[members].max() for members in self._buckets.members]

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the examples, by which a run notices that its data has changed."""
        listed = [(clip.path.name, clip.seconds, target) for clip, target in self._examples]
        return hashlib.sha256(repr(listed).encode()).hexdigest()

    def __getitem__(self, number: int) -> dict[str, Any]:
        bucket, chosen, rows = self._buckets[number]
        clips, targets = zip(*(self._examples[i] for i in chosen), strict=True)
        random = np.random.default_rng([self._seed, number])
        room = min(self._buckets.edges[bucket] * _TICK, self._max_samples)
        waveforms = [self._read(clip, random.choice(self._speeds), room) for clip in clips]
        lengths = np.zeros(rows, "int32")
        lengths[: len(clips)] = [len(waveform) for waveform in waveforms]
        source = pad(waveforms, (rows, room), 0, "float32"), lengths
        target = pad(targets, (rows, self._widths[bucket]), self._pad_id)
        return {"source": source, "target": target}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, itertools.count())

    def _read(self, clip: Clip, speed: float, room: int) -> np.ndarray:
        samples = read_audio(clip.path)
        if len(samples) > room:
            raise ZooError(f"{clip.place}: {clip.path} is longer than its header says; convert it")
        changed = change_speed(samples, speed)
        return changed if len(changed) <= room else samples
