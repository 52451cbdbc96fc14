"""Packs a channel's speech into windows that a model takes whole, and that end in pauses."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from zoo.inference.speech.vad import FRAME, FRAME_SECONDS, SPEECH, Frame, VoiceDetector, frames_in

LONG_PAUSE = frames_in(2)  # Models lose their place in longer ones, so those are shortened,
_MARGIN = frames_in(0.5)  # to this much on each side.
_SHORT_PAUSE = frames_in(0.2)  # Shorter ones lie inside words.
_SHORTEST_SPEECH = 3  # frames
_LOUD = 0.01  # -40 dB
_FAINT = 1 / 8  # of the window's loudest speech; models pass over a sentence below this
_FAINT_WINDOW = 0.004  # Models mishear a window that never gets louder.


class Window:
    """Frames that a model hears together. They are in order, but long pauses are left out.

    Attributes:
        runs: the stretches of speech, as `[start, end)` in this window's frames.
        whole: it is all that its recording holds.
    """

    def __init__(self, frames: Sequence[Frame], detected: bool, whole: bool = False) -> None:
        self.frames, self.detected, self.whole = frames, detected, whole
        self._chances = np.array([frame.chance for frame in frames])
        levels = np.array([frame.level for frame in frames])
        marks = self._chances >= SPEECH if detected else levels > 0.03 * levels.max()
        self.runs = _runs(_with_onsets(marks, levels) if detected else marks)
        self.speech = np.zeros(len(frames), bool)
        for start, end in self.runs:
            self.speech[start:end] = True
        self._gains = _gains(levels, self.speech & detected)
        self._levels = levels * self._gains / max((levels * self._gains).max(), 1e-5)

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def samples(self) -> np.ndarray:
        """With faint speech made louder."""
        samples = np.concatenate([frame.samples for frame in self.frames])
        if (self._gains == 1).all():
            return samples
        gains = np.interp(np.arange(len(samples)) / FRAME - 0.5, np.arange(len(self)), self._gains)
        return ((samples - samples.mean()) * gains).astype("float32")

    @property
    def surely_speech(self) -> bool:
        return self.detected and (self._chances > 0.9).sum() >= frames_in(0.4)

    def times(self, start: int, end: int) -> tuple[float, float]:
        """When a stretch of its frames lies in the recording."""
        first, last = self.frames[start], self.frames[end - 1]
        share = len(last.samples) / FRAME
        ends = first.number * FRAME_SECONDS, (last.number + share) * FRAME_SECONDS
        return round(ends[0], 2), max(round(ends[1], 2), round(ends[0] + 0.01, 2))

    def activity(self) -> np.ndarray:
        """For each frame; it is lowest in the middle of long and quiet pauses."""
        return _smooth(self._chances + self._levels, 25) + 2 * _smooth(self._levels, 7)

    def pause_in(self, start: int, end: int) -> int:
        """The best frame to cut at."""
        start = min(max(start, 0), len(self) - 1)
        return start + int(self.activity()[start : max(end, start + 1)].argmin())

    def split(self, cuts: Sequence[int]) -> list["Window"]:
        """The pieces that hold speech."""
        ends = itertools.pairwise(sorted({0, *cuts, len(self)}))
        return [piece for piece in itertools.starmap(self.part, ends) if piece.runs]

    def part(self, start: int, end: int) -> "Window":
        return Window(self.frames[start:end], self.detected)


class WindowCutter:
    """Takes one channel's samples as they come, and gives windows of up to `size` frames.

    A pause of `patience` frames ends a window early. If `lenient`, a clip that fits one window is
    given even though no speech is found in it, unless it is a steady hiss or hum: a model may have
    been trained on other sounds.

    Attributes:
        skipped: how many loud frames were left out as no speech, and the number of the first.
    """

    def __init__(self, size: int, patience: int, detect: bool, lenient: bool) -> None:
        self._size, self._patience, self._detect = size, patience, detect
        self._detector = VoiceDetector(detect)
        self._kept: list[Frame] = []  # up to the last speech
        self._pause: list[Frame] = []  # what may be kept of the frames since
        self._clip: list[Frame] | None = [] if lenient else None  # every frame, while they fit
        self._quiet, self._next, self._given = 0, 0, 0
        self.skipped = (0, 0)

    @property
    def settled_until(self) -> float:
        """No window to come starts before this second."""
        waiting = self._clip or self._kept
        frame = waiting[0].number if waiting else self._next - LONG_PAUSE
        return frame * FRAME_SECONDS - 0.01

    def push(self, samples: np.ndarray, last: bool = False) -> Iterator[Window]:
        for frame in self._detector.push(samples, last):
            self._next = frame.number + 1
            self._pause.append(frame)
            fits = self._next <= self._size and not self._given
            self._clip = [*self._clip, frame] if fits and self._clip is not None else None
            if frame.chance >= SPEECH:
                is_fresh = self._quiet > LONG_PAUSE and not self._kept
                self._kept += self._pause[_MARGIN * is_fresh :]
                self._pause, self._quiet = [], 0
                yield from self._full_windows()
                continue
            self._quiet += 1
            if self._quiet > LONG_PAUSE:
                self._skip(self._pause[_MARGIN:-_MARGIN])
                del self._pause[_MARGIN:-_MARGIN]
            if self._quiet == self._patience + 1:
                yield from self._finish(last=False)
        if last:
            yield from self._finish(last=True)
            if self._clip and not self._given and not _is_steady(self._clip):
                self.skipped = (0, 0)
                yield from filter(lambda x: x.runs, [Window(self._clip, False, whole=True)])

    def _finish(self, last: bool) -> Iterator[Window]:
        if self._kept:
            margin = self._pause[: _MARGIN if self._quiet > LONG_PAUSE else None]
            self._kept += margin[: self._size - len(self._kept)]
            yield from self._give(len(self._kept), whole=last and not self._given)

    def _full_windows(self) -> Iterator[Window]:
        while len(self._kept) > self._size:
            earliest = self._size * 6 // 10
            activity = Window(self._kept, self._detect).activity()[earliest : self._size + 1]
            # Among equal pauses the latest is best, since a window costs the same however full.
            lateness = np.linspace(0, 0.2, len(activity))
            yield from self._give(max(earliest + int((activity - lateness).argmin()), 1))

    def _give(self, count: int, whole: bool = False) -> Iterator[Window]:
        window, self._kept = Window(self._kept[:count], self._detect, whole), self._kept[count:]
        if window.runs:
            self._given += 1
            yield window

    def _skip(self, frames: list[Frame]) -> None:
        if loud := [frame.number for frame in frames if frame.level > _LOUD]:
            count, first = self.skipped
            self.skipped = (count + len(loud), first if count else loud[0])


def _is_steady(frames: list[Frame]) -> bool:
    # Of differences, so that a slow rumble does not count.
    levels = [np.diff(x.samples).std() for x in frames if len(x.samples) == FRAME]
    return not levels or max(levels) < max(1.3 * np.mean(levels), 1e-5)


def _with_onsets(marks: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The detector is slow to react, so speech starts where the sound that leads into it did."""
    marks, noise = marks.copy(), np.percentile(levels, 5)
    for start, end in _stretches(marks):
        floor = max(levels[start:end][: 2 * _MARGIN].max() / 10, 3 * noise)
        for frame in reversed(range(max(start - _MARGIN, 0), start)):
            if (levels[max(frame - 2, 0) : frame + 1] <= floor).all():
                break
            marks[frame] |= levels[frame] > floor
    return marks


def _gains(levels: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """For each frame: 1, but for whole windows and whole seconds of faint speech."""
    gains, reach = np.ones(len(levels)), _MARGIN // 2
    if not (loudest := levels[speech].max(initial=0)):
        return gains
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(levels, reach), 2 * reach + 1).max(1)
    for start, end in _stretches(nearby < _FAINT * loudest):
        if len(own := levels[start:end][speech[start:end]]) >= 2 * _MARGIN:
            wider = slice(max(start - reach, 0), end + reach)
            gains[wider] = loudest / 2 / np.maximum(levels[wider], max(own.max(), 1e-5))
    return gains * (0.1 / loudest if loudest < _FAINT_WINDOW else 1)


def _stretches(marks: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(marks, prepend=0, append=0)).reshape(-1, 2).tolist()


def _runs(marks: np.ndarray) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for start, end in _stretches(marks):
        joins = runs and start - runs[-1][1] < _SHORT_PAUSE
        runs.append((runs.pop()[0] if joins else start, end))
    return [(start, end) for start, end in runs if end - start >= _SHORTEST_SPEECH]


def _smooth(values: np.ndarray, width: int) -> np.ndarray:
    weights = np.hanning(width + 2)[1:-1]
    return np.convolve(np.pad(values, width // 2, "edge"), weights / weights.sum(), "valid")
