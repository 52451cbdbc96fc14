"""Training batches of about equal duration. Audio is read when its batch is due, never kept."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.audio import SAMPLE_RATE, change_speed, read_audio
from zoo.data.buckets import Buckets
from zoo.data.manifests import Clip
from zoo.runtime.batching import pad

SPEEDS = (0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15)
_TICK = SAMPLE_RATE // 10  # Durations are bucketed in tenths of a second.


class AudioBatches:
    """`batches[n]` is the n-th `{"source": (waveforms, lengths), "target"}` batch, for any n.

    Each time a clip comes up it plays at one of `speeds`, unless that outgrows `max_samples`.

    Args:
        examples: from `training.encode_clips`.
        batch_seconds: the audio in a batch, with padding.
        pad_id: fills the shorter targets.
        seed: for the order and the speeds.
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
        lengths = np.array([*map(len, waveforms), *[0] * (rows - len(clips))], "int32")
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
