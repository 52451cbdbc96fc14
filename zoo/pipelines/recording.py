"""Walks through a recording of any length, one window at a time."""

from pathlib import Path

import numpy as np

from zoo.data.audio import SAMPLE_RATE, Audio, loudness, stream_audio
from zoo.errors import ZooError
from zoo.pipelines.transcript import Segment

_PAUSE = SAMPLE_RATE // 5


class Recording:
    """The audio not yet transcribed, of which only one window is in memory, and the text so far."""

    def __init__(self, audio: Audio, window: int, language: str | None) -> None:
        self.name = str(audio) if isinstance(audio, str | Path) else "the array"
        self.language = language
        self.segments: list[Segment] = []
        self.error: ZooError | None = None
        self.position = 0  # in samples
        self._window = window
        self._blocks = stream_audio(audio)
        self._buffer = np.zeros(0, "float32")
        self.advance(0)

    @property
    def done(self) -> bool:
        return not len(self._buffer)

    @property
    def is_last_window(self) -> bool:
        return len(self._buffer) <= self._window

    def window(self, end_at_pause: bool) -> np.ndarray:
        """The next samples. `end_at_pause` stops at the quietest moment of their second half."""
        if self.is_last_window or not end_at_pause:
            return self._buffer[: self._window]
        half = self._window // 2
        quietest = int(np.argmin(loudness(self._buffer[half : self._window], _PAUSE)))
        return self._buffer[: half + quietest * _PAUSE + _PAUSE // 2]

    def advance(self, samples: int) -> None:
        self.position += samples
        self._buffer = self._buffer[samples:]
        try:
            while self.is_last_window and (block := next(self._blocks, None)) is not None:
                self._buffer = np.concatenate([self._buffer, block])
        except ZooError as error:
            self.error, self._buffer = error, self._buffer[:0]
