"""The state of one recording, of any length, while it is being transcribed."""

import collections
import logging
from collections.abc import Callable, Iterator

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.audio.containers import clock
from zoo.data.audio.read import SAMPLE_RATE, Audio, name_of, stream_channels
from zoo.data.audio.tracks import Track
from zoo.inference.drafts import DraftStats
from zoo.inference.speech.languages import Languages
from zoo.inference.speech.retries import Attempt
from zoo.inference.speech.transcript import Segment, Transcript
from zoo.inference.speech.windows import Window, WindowCutter

logger = logging.getLogger(__name__)


class Recording:
    """Reads its audio only as far as the next window, and collects the segments so far.

    Attributes:
        seconds: how much audio has been read.
        languages: what settles the language of each channel.
    """

    def __init__(
        self, audio: Audio, separate: bool, new_cutter: Callable[[], WindowCutter], track: Track
    ) -> None:
        self.name = name_of(audio)
        self.seconds = 0.0
        self.languages: dict[int | None, Languages] = collections.defaultdict(Languages)
        self.error: ZooError | None = None
        self.draft_stats = DraftStats()
        self._audio, self._separate, self._new_cutter = audio, separate, new_cutter
        self._track = track
        self._damaged = self._is_read = False
        self._cutters: list[WindowCutter] = []
        self._segments: list[Segment] = []
        self._unsettled: list[Segment] = []
        self._warnings: list[str] = []
        self._pending: collections.deque[Window] = collections.deque()  # cut, but not yet admitted

    @property
    def done(self) -> bool:
        """Whether all the audio is read, and every window is admitted."""
        return self._is_read and not self._pending

    def windows(self) -> Iterator[tuple[Window, int | None]]:
        """Yields each window with its channel. Then sets `error` if reading failed."""
        try:
            mix = not self._separate
            for block in stream_channels(self._audio, self.warn, mix, self._track, self._on_damage):
                yield from self._push(block, last=False)
            yield from self._push(np.zeros((0, 1), "float32"), last=True)
        except ZooError as error:
            self.error = error
        for number, cutter in enumerate(self._cutters, start=1):
            for message in cutter.warnings():
                self.warn(message, number if self._separate else None)
        self._cutters, self._is_read = [], True

    def warn(self, message: str, channel: int | None = None) -> None:
        self._warnings.append(message if channel is None else f"channel {channel}: {message}")
        logger.warning(f"{self.name}: {self._warnings[-1]}")

    def _on_damage(self, message: str) -> None:
        self._damaged = True
        self.warn(message)

    def admit(self, attempt: Attempt, channel: int | None) -> list[Attempt]:
        """Takes the first attempt at the oldest window, and returns those that are ready to add."""
        self._pending.popleft()
        return self.languages[channel].admit(attempt)

    def add(self, segments: list[Segment]) -> None:
        self._unsettled += segments

    def settle(self) -> list[Segment]:
        """Returns the new segments that no later one can precede. Call it only after adding the
        segments of every attempt that `admit` has returned."""
        held = [attempt.window for known in self.languages.values() for attempt in known.held]
        waiting = (window.times(0, 1)[0] for window in [*held, *self._pending])
        until = min([*waiting, *(x.settled_until for x in self._cutters)], default=np.inf)
        in_order = sorted(self._unsettled, key=lambda segment: segment.start)
        settled = [x for x in in_order if x.start < until or not self._separate]
        self._segments, self._unsettled = self._segments + settled, in_order[len(settled) :]
        return settled

    def transcript(self) -> Transcript:
        spoken: dict[str | None, float] = collections.defaultdict(float)
        for segment in self._segments:
            spoken[segment.language] += segment.end - segment.start
        language = max(spoken, key=spoken.__getitem__, default=None)
        scored = [x for x in self._segments if x.language == language and x.language_confidence]
        weighted = sum((x.language_confidence or 0) * (x.end - x.start) for x in scored)
        confidence = round(weighted / spoken[language], 3) if scored else None
        per_pass = self.draft_stats.tokens_per_pass
        return Transcript(
            self._segments, language, confidence, self._warnings, per_pass, self._damaged
        )

    def _push(self, block: np.ndarray, last: bool) -> list[tuple[Window, int | None]]:
        if not self._cutters:
            self._cutters = [self._new_cutter() for _ in block.T]
        if block.shape[1] != len(self._cutters) and not last:
            time = clock(self.seconds)
            raise ZooError(f"{self.name}: its channels change at {time}; use --channels mix")
        self.seconds += len(block) / SAMPLE_RATE
        cut = []
        for number, cutter in enumerate(self._cutters):
            samples = block[:, min(number, block.shape[1] - 1)]
            channel = number + 1 if self._separate else None
            cut += [(window, channel) for window in cutter.push(samples, last)]
        self._pending += (window for window, _ in cut)
        return cut
