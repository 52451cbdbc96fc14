"""Training batches of about equal duration. Audio is read when its batch is due, never kept."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.data.audio import SAMPLE_RATE, change_speed, read_audio
from zoo.data.batches import pad
from zoo.data.buckets import Buckets
from zoo.data.manifests import Clip
from zoo.errors import ZooError

SPEEDS = (0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15)
_TICK = SAMPLE_RATE // 10  # Durations are bucketed in tenths of a second.


class AudioBatches:
    """Iterates for ever over `{"source": (waveforms, lengths), "target"}` batches.

    Each time a clip comes up it plays at one of `speeds`, unless that outgrows `max_samples`.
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

    def __iter__(self) -> Iterator[dict[str, Any]]:
        widths = [max(len(self._examples[i][1]) for i in group) for group in self._buckets.members]
        for step, (bucket, chosen, rows) in enumerate(self._buckets):
            random = np.random.default_rng([self._seed, step])
            room = min(self._buckets.edges[bucket] * _TICK, self._max_samples)
            waveforms = [
                self._read(self._examples[i][0], random.choice(self._speeds), room) for i in chosen
            ]
            targets = [self._examples[i][1] for i in chosen]
            yield {
                "source": pad_audio(waveforms, (rows, room)),
                "target": pad(targets, (rows, widths[bucket]), self._pad_id),
            }

    def _read(self, clip: Clip, speed: float, room: int) -> np.ndarray:
        samples = read_audio(clip.path)
        if len(samples) > room:
            raise ZooError(f"{clip.place}: {clip.path} is longer than its header says; convert it")
        changed = change_speed(samples, speed)
        return changed if len(changed) <= room else samples


def pad_audio(
    waveforms: Sequence[np.ndarray], shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """A speech model's source: the waveforms followed by silence, and their lengths."""
    padded, lengths = np.zeros(shape, "float32"), np.zeros(shape[0], "int32")
    for row, waveform in enumerate(waveforms):
        padded[row, : len(waveform)], lengths[row] = waveform, len(waveform)
    return padded, lengths
