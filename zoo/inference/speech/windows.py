"""Packs one channel's speech into windows that fit the model and that end in pauses."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from zoo.data.audio.containers import clock
from zoo.inference.speech.vad import FRAME, FRAME_SECONDS, SPEECH, Frame, VoiceDetector, frames_in

LONG_PAUSE = frames_in(2)  # Models lose their place in longer pauses, so those are shortened.
_MARGIN = frames_in(0.5)  # what is kept on each side of a shortened pause
_SHORT_PAUSE = frames_in(0.2)  # Shorter pauses lie inside words.
_SHORTEST_SPEECH = 3  # frames
_LOUD = 0.01  # -40 dB
_FAINT = 1 / 8  # of the window's loudest speech; models skip a sentence below this
_FAINT_WINDOW = 0.004  # Models mishear a window that never gets louder.
_SILENT = 0.001  # -60 dB
_WORTH_A_WARNING = frames_in(5)  # of loud sound that was skipped as non-speech
# A voice is background if it is both 31.6 dB below the main speech and within 18 dB of the noise.
_BELOW_SPEECH, _ABOVE_NOISE = 1 / 38, 8
_SECOND = frames_in(1)


class Window:
    """The frames that a model decodes together, in order but with long pauses left out.

    Attributes:
        detected: voice activity detection was used; otherwise speech is found by loudness.
        levels: the root mean square of each frame, as it was recorded.
        runs: the stretches of speech, as `[start, end)` in this window's frames.
        whole: this is its recording's only window.
    """

    def __init__(self, frames: Sequence[Frame], detected: bool, whole: bool = False) -> None:
        self.frames, self.detected, self.whole = frames, detected, whole
        self._probabilities = np.array([frame.probability for frame in frames])
        self.levels = levels = np.array([frame.level for frame in frames])
        mask = self._probabilities >= SPEECH if detected else levels > 0.03 * levels.max()
        self.runs = _runs(_with_onsets(mask, levels) if detected else mask)
        self.speech = np.zeros(len(frames), bool)
        for start, end in self.runs:
            self.speech[start:end] = True
        self._gains = _gains(levels, self.speech & detected)
        self._loudness = levels * self._gains / max((levels * self._gains).max(), 1e-5)

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def samples(self) -> np.ndarray:
        """The window's waveform, with faint speech amplified."""
        samples = np.concatenate([frame.samples for frame in self.frames])
        if (self._gains == 1).all():
            return samples
        gains = np.interp(np.arange(len(samples)) / FRAME - 0.5, np.arange(len(self)), self._gains)
        return ((samples - samples.mean()) * gains).astype("float32")

    @property
    def surely_speech(self) -> bool:
        return self.detected and (self._probabilities > 0.9).sum() >= frames_in(0.4)

    @property
    def probably_speech(self) -> bool:
        """Unlike `surely_speech`, this holds for one short word."""
        return self.detected and (self.whole or self._probabilities.max() > 0.9)

    def times(self, start: int, end: int) -> tuple[float, float]:
        """Returns the start and end of frames `[start, end)`, in seconds into the recording."""
        first, last = self.frames[start], self.frames[end - 1]
        share = len(last.samples) / FRAME
        ends = first.number * FRAME_SECONDS, (last.number + share) * FRAME_SECONDS
        return round(ends[0], 2), max(round(ends[1], 2), round(ends[0] + 0.01, 2))

    def activity(self) -> np.ndarray:
        """Returns a score for each frame, which is lowest in the middle of long, quiet pauses."""
        return _smooth(self._probabilities + self._loudness, 25) + 2 * _smooth(self._loudness, 7)

    def pause_in(self, start: int, end: int) -> int:
        """Returns the best frame to cut at in `[start, end)`."""
        start = min(max(start, 0), len(self) - 1)
        return start + int(self.activity()[start : max(end, start + 1)].argmin())

    def split(self, cuts: Sequence[int]) -> list["Window"]:
        """Cuts the window at these frames, and returns the pieces that contain speech."""
        ends = itertools.pairwise(sorted({0, *cuts, len(self)}))
        return [piece for piece in itertools.starmap(self.part, ends) if piece.runs]

    def part(self, start: int, end: int) -> "Window":
        return Window(self.frames[start:end], self.detected)


class WindowCutter:
    """Takes one channel's samples as they arrive, and yields windows of up to `size` frames.

    A pause of `patience` frames ends a window early. If `lenient`, a clip that fits one window is
    yielded even with no speech detected, unless it is a steady hiss or hum: a model may have been
    trained on other sounds. Voices in the background are left out, as pauses are.

    Attributes:
        skipped: how many loud frames were dropped as non-speech, and the number of the first.
    """

    def __init__(
        self, size: int, patience: int, detect: bool, lenient: bool, reserve: int = 0
    ) -> None:
        self._reserve = reserve  # the fewest frames that a full window leaves for the next
        self._size, self._patience, self._detect = size, patience, detect
        self._detector = VoiceDetector(detect)
        self._kept: list[Frame] = []  # the frames for the next window, up to the last speech
        self._pause: list[Frame] = []  # the frames since then that may still be kept
        self._clip: list[Frame] | None = [] if lenient else None  # every frame, while they fit
        self._quiet = 0  # frames since the last speech
        self._next = 0  # the number of the next frame
        self._emitted = 0  # windows so far
        self.skipped = (0, 0)
        self._background = (0, 0)  # the same, for speech that was dropped as background
        self._speech_levels = np.zeros(0)  # those of the last window with a second of speech
        self._lenient = lenient
        self._has_sound = self._found_nothing = False

    @property
    def settled_until(self) -> float:
        """The time in seconds before which no future window can start."""
        waiting = self._clip or self._kept
        frame = waiting[0].number if waiting else self._next - LONG_PAUSE
        return frame * FRAME_SECONDS - 0.01

    def push(self, samples: np.ndarray, last: bool = False) -> Iterator[Window]:
        for frame in self._detector.push(samples, last):
            self._next = frame.number + 1
            self._pause.append(frame)
            self._has_sound |= frame.level > _SILENT
            fits = self._next <= self._size and not self._emitted
            self._clip = [*self._clip, frame] if fits and self._clip is not None else None
            if frame.probability >= SPEECH:
                is_fresh = self._quiet > LONG_PAUSE and not self._kept
                self._kept += self._pause[_MARGIN:] if is_fresh else self._pause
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
            if self._clip and not self._emitted and not _is_steady(self._clip):
                self.skipped = (0, 0)
                if (window := Window(self._clip, detected=False, whole=True)).runs:
                    yield window
            self._found_nothing = self._has_sound and not (self._emitted or self._lenient)

    def warnings(self) -> Iterator[str]:
        """Yields a warning for each kind of sound that was left out, and that may hold words."""

        def amount(what: str, frames: int, first: int) -> str:
            seconds = max(round(frames * FRAME_SECONDS), 1)
            return f"{seconds} s of {what}, first at {clock(first * FRAME_SECONDS)}, were skipped"

        if self.skipped[0] >= _WORTH_A_WARNING:
            yield f"{amount('sound', *self.skipped)} as no speech; if that is wrong, use --no_vad"
        elif self._found_nothing:
            yield "no speech was found; if that is wrong, use --no_vad"
        if self._background[0]:
            skipped = amount("very faint speech", *self._background)
            yield f"{skipped} as background; to keep it, transcribe that part alone"

    def _finish(self, last: bool) -> Iterator[Window]:
        if self._kept:
            margin = self._pause[: _MARGIN if self._quiet > LONG_PAUSE else None]
            self._kept += margin[: self._size - len(self._kept)]
            yield from self._emit(len(self._kept), whole=last and not self._emitted)

    def _full_windows(self) -> Iterator[Window]:
        while len(self._kept) > self._size:
            earliest = self._size * 6 // 10
            activity = Window(self._kept, self._detect).activity()[earliest : self._size + 1]
            activity = activity[: len(activity) - self._reserve]
            # Among equal pauses the latest is best, since a window costs the same however full.
            lateness = np.linspace(0, 0.2, len(activity))
            yield from self._emit(max(earliest + int((activity - lateness).argmin()), 1))

    def _emit(self, count: int, whole: bool = False) -> Iterator[Window]:
        window = Window(self._kept[:count], self._detect, whole)
        self._kept = self._kept[count:]
        if self._detect:
            window = self._without_background(window)
        if window.runs:
            self._emitted += 1
            yield window

    def _without_background(self, window: Window) -> Window:
        """Turns each stretch of background voices into a shortened pause."""
        frames = list(window.frames)
        stretches = _background_stretches(window, self._speech_levels)
        for start, end in stretches:
            self._skip(frames[start + _MARGIN : end - _MARGIN])
            if window.part(start, end).surely_speech:
                spoken = start + np.flatnonzero(window.speech[start:end])
                self._background = _counted(self._background, [frames[i] for i in spoken])
        for start, end in reversed(stretches):
            margins = frames[start : start + _MARGIN] + frames[end - _MARGIN : end]
            frames[start:end] = [frame._replace(probability=0.0) for frame in margins]
        if stretches:
            window = Window(frames, window.detected, window.whole)
        if window.speech.sum() >= _SECOND:
            self._speech_levels = window.levels[window.speech]
        return window

    def _skip(self, frames: list[Frame]) -> None:
        if loud := [frame for frame in frames if frame.level > _LOUD]:
            self.skipped = _counted(self.skipped, loud)


def _counted(so_far: tuple[int, int], frames: list[Frame]) -> tuple[int, int]:
    """Adds `frames` to a count of frames, and keeps the number of the first."""
    count, first = so_far
    return count + len(frames), min(first, frames[0].number) if count else frames[0].number


def _background_stretches(window: Window, earlier: np.ndarray) -> list[tuple[int, int]]:
    """Returns the long pauses of the main speech that hold only background voices, such as another
    speaker's in a headset. Amplified, those give invented words. `earlier` are the levels of the
    speech before this window."""
    levels = window.levels
    spoken = np.sort(np.concatenate([earlier, levels[window.speech]]))
    if len(spoken) < _SECOND:
        return []
    loud = spoken[-_SECOND]  # A bang or a cough is too short to set this level.
    main_runs = [(start, end) for start, end in window.runs if levels[start:end].max() > loud / 10]
    main = np.concatenate([earlier, *(levels[start:end] for start, end in main_runs)])
    edges = [0, *itertools.chain(*main_runs), len(window)]
    stretches = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        faint = levels[start:end][window.speech[start:end]]
        if end - start > LONG_PAUSE and len(faint):
            noise = np.percentile(levels[start:end], 5)
            if _rms(faint) < min(_BELOW_SPEECH * _rms(main), _ABOVE_NOISE * noise):
                stretches.append((start, end))
    return stretches


def _rms(levels: np.ndarray) -> float:
    return float(np.sqrt(np.mean(levels**2)))


def _is_steady(frames: list[Frame]) -> bool:
    # Levels are measured on the differences of samples, so that a slow rumble does not count.
    levels = [np.diff(x.samples).std() for x in frames if len(x.samples) == FRAME]
    return not levels or max(levels) < max(1.3 * np.mean(levels), 1e-5)


def _with_onsets(mask: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Extends each stretch of speech back to its sound's onset, since the detector reacts late."""
    mask, noise = mask.copy(), np.percentile(levels, 5)
    for start, end in _stretches(mask):
        floor = max(levels[start:end][: 2 * _MARGIN].max() / 10, 3 * noise)
        for frame in reversed(range(max(start - _MARGIN, 0), start)):
            if (levels[max(frame - 2, 0) : frame + 1] <= floor).all():
                break
            mask[frame] |= levels[frame] > floor
    return mask


def _gains(levels: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """Returns each frame's gain: 1, except in a faint window or a faint second of speech."""
    gains, reach = np.ones(len(levels)), _MARGIN // 2
    if not (loudest := levels[speech].max(initial=0)):
        return gains
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(levels, reach), 2 * reach + 1).max(1)
    for start, end in _stretches(nearby < _FAINT * loudest):
        if len(faint := levels[start:end][speech[start:end]]) >= 2 * _MARGIN:
            wider = slice(max(start - reach, 0), end + reach)
            gains[wider] = loudest / 2 / np.maximum(levels[wider], max(faint.max(), 1e-5))
    return gains * (0.1 / loudest if loudest < _FAINT_WINDOW else 1)


def _stretches(mask: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(mask, prepend=0, append=0)).reshape(-1, 2).tolist()


def _runs(mask: np.ndarray) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for start, end in _stretches(mask):
        joins = runs and start - runs[-1][1] < _SHORT_PAUSE
        runs.append((runs.pop()[0] if joins else start, end))
    return [(start, end) for start, end in runs if end - start >= _SHORTEST_SPEECH]


def _smooth(values: np.ndarray, width: int) -> np.ndarray:
    weights = np.hanning(width + 2)[1:-1]
    return np.convolve(np.pad(values, width // 2, "edge"), weights / weights.sum(), "valid")
