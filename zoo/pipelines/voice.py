"""Finds speech in a stream of samples, with Silero's voice activity detector."""

from typing import NamedTuple

import numpy as np

from zoo.data.audio.read import SAMPLE_RATE
from zoo.pipelines.silero import Silero

FRAME = 512  # samples, as Silero takes them
FRAME_SECONDS = FRAME / SAMPLE_RATE
SPEECH = 0.3  # Hiss, hum, beeps and clicks stay below this chance; speech at -5 dB SNR passes it.
_REACH = 16  # frames on each side that set a frame's gain
_LEVEL, _FLOOR = 0.1, 1e-4


class Frame(NamedTuple):
    number: int
    samples: np.ndarray  # Only a recording's last frame may be short.
    chance: float  # that somebody speaks
    level: float  # the root mean square, without any offset


def frames_in(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


class Detector:
    """Silero misses faint speech, so it hears each frame as if its surroundings were of one level.

    Unless `active`, every frame has a chance of 1.
    """

    def __init__(self, active: bool) -> None:
        self._silero = Silero() if active else None
        self._waiting, self._levels = np.zeros(0, "float32"), np.zeros(_REACH)
        self._next, self._quiet = 0, 0

    def push(self, samples: np.ndarray, last: bool = False) -> list[Frame]:
        """The frames whose surroundings have now come."""
        waiting = np.concatenate([self._waiting, samples])
        whole = np.pad(waiting, (0, -len(waiting) % FRAME), "edge") if last else waiting
        rows = whole[: len(whole) // FRAME * FRAME].reshape(-1, FRAME)
        levels = np.concatenate([self._levels, rows.std(axis=1)])  # from `_REACH` frames back
        count, frames = len(rows) if last else max(len(rows) - _REACH, 0), []
        gains = [_LEVEL / max(levels[i : i + 2 * _REACH + 1].max(), _FLOOR) for i in range(count)]
        heard = (rows - rows.mean(axis=1, keepdims=True))[:count] * np.array(gains, "f")[:, None]
        for i, features in enumerate(self._silero.features(heard) if self._silero else heard):
            # After a long noise it would take half a second to believe that speech has begun.
            is_onset = levels[i + _REACH] > 4 * levels[i : i + _REACH - 1].max()
            if self._silero and is_onset and self._quiet > _REACH:
                self._silero.reset()
                self._quiet = 0
            chance = self._silero.chance(features) if self._silero else 1.0
            self._quiet = self._quiet + 1 if chance < SPEECH else 0
            own = waiting[i * FRAME : (i + 1) * FRAME]
            frames.append(Frame(self._next + i, own, chance, levels[i + _REACH]))
        self._waiting, self._levels = waiting[count * FRAME :], levels[count : count + _REACH]
        self._next += count
        return frames
