"""Live transcription: takes audio as it arrives, and commits each word once it is certain.

A `WindowCutter` cuts the stream as it would a whole recording. The window that is still open is
decoded again at each step, with its committed words as a forced prefix, so they cannot change, and
with the previous text as a draft, so the decoder needs few passes. A word is committed when two
steps agree on it (LocalAgreement; Liu et al. 2020), or when the alignment heads place it well
before the end of the audio (AlignAtt; Papi et al. 2023).
"""

import copy
import dataclasses
import logging
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import regex

from zoo._core.errors import ZooError
from zoo._core.lazy import lazy_import
from zoo._core.words import space_between
from zoo.data.audio.read import MAX_RATE, MIN_RATE, SAMPLE_RATE, read_audio
from zoo.data.audio.tracks import matching_tracks
from zoo.data.processors.audio import AudioProcessor
from zoo.inference.speech import segments as segmenting
from zoo.inference.speech.languages import SURE, Languages
from zoo.inference.speech.retries import Attempt, WindowDecoder
from zoo.inference.speech.transcript import Segment
from zoo.inference.speech.vad import FRAME, FRAME_SECONDS, frames_in
from zoo.inference.speech.windows import LONG_PAUSE, Window, WindowCutter
from zoo.inference.speech.word_times import place_words

if TYPE_CHECKING:
    from zoo.inference.speech.transcriber import SpeechOptions

soxr = lazy_import("soxr")

logger = logging.getLogger(__name__)

_STEP = 1.0  # seconds: the least new audio that is worth a pass
# A model that pads its audio takes as long over a short window, so it may have more context.
_WINDOW, _PADDED_WINDOW = frames_in(10), frames_in(24)
# The seconds of later audio after which a word is committed: if two passes agree, and regardless.
# A translation waits longer, since later speech often changes it.
_MARGINS = {"transcribe": (0.4, 1.2), "translate": (1.0, 3.0)}
_PHRASE = frames_in(1.5)  # Less speech can sound like any language.
# The speech for which words wait while the first language, or a change, is in doubt.
_FIRST_DOUBT, _LATER_DOUBT = frames_in(6), frames_in(3)
_ROUGHNESS = 0.2  # seconds by which word times are often off
_TOKENS_A_SECOND = 30  # more than any speech needs; it limits the time that a loop can take
_CLOSING = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}\p{Pf}\u2026]+")
_NO_SAMPLES = np.zeros(0, "float32")


class _Word(NamedTuple):
    """A word with its times in the stream. Its `tokens` include any space before it."""

    text: str
    start: float
    end: float
    tokens: list[int]
    separable: bool  # whether an addition may end with it

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


class LiveTranscriber:
    """Transcribes one stream of mono audio as it arrives. `Transcriber.live` makes one.

    It keeps only the last window of audio, and logs its warnings. Use it from one thread at a time.

    Args:
        decoder, processor, run: the `Transcriber`'s decoder, audio processor and run options.
        sample_rate: the sample rate of the audio, which `feed` takes in blocks `[samples]`.

    Attributes:
        seconds: how much audio it has been fed.

    Example:
        >>> import numpy as np
        >>> import zoo
        >>> live = zoo.load("an4").live(sample_rate=16_000)
        >>> segments = []
        >>> for block in np.zeros((5, 1600), "float32"):  # or blocks from a microphone
        ...     segments += live.feed(block)
        >>> segments += live.finish()
    """

    def __init__(
        self,
        decoder: WindowDecoder,
        processor: AudioProcessor,
        sample_rate: int,
        run: "SpeechOptions",
    ) -> None:
        if not (isinstance(sample_rate, int | np.integer) and MIN_RATE <= sample_rate <= MAX_RATE):
            raise ZooError(f"sample_rate must be a whole number from {MIN_RATE} to {MAX_RATE}")
        matching_tracks([None], run.track)  # Samples are one track, of no language.
        self._decoder, self._processor, self._sample_rate = decoder, processor, sample_rate
        self._resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1)
        config = processor.config
        self._takes_prefix = bool(processor.prompter.heads(config))
        self._has_word_times = self._takes_prefix or config.is_encoder_only
        self._translating = run.task == "translate"
        self._agreed_margin, self._margin = _MARGINS[run.task]
        size = min(config.max_samples // FRAME, _PADDED_WINDOW if config.pad_audio else _WINDOW)
        # A full window is cut well before its end, among words that are committed already. Those
        # after the cut are the context of the next window, and no doubtful word is cut in two.
        reserve = size // 5 if self._has_word_times else 0
        self._cutter = WindowCutter(size, LONG_PAUSE, not run.no_vad, False, reserve)
        if not self._has_word_times:
            logger.warning("this model does not time its words, so they come only at long pauses")
        for caveat in processor.prompter.caveats(run.task):
            logger.warning(caveat)
        self.seconds = 0.0
        self._finished = False
        self._last_pass = 0.0  # `seconds` at the last pass
        self._restart = 0.0  # Audio before this time is left out of the open window.
        self._committed_until = 0.0  # the end of the last committed word
        self._complete_until = 0.0  # All speech before this time has its words.
        self._committed: list[_Word] = []  # those of the open window
        self._tentative: list[_Word] = []  # what followed them in the last pass
        self._latest: Attempt | None = None  # the open window's last pass
        self._language: str | None = None
        self._languages = Languages()

    def feed(self, samples: np.ndarray) -> list[Segment]:
        """Takes the next mono `samples`, floats near [-1, 1] or integers, and returns the additions
        that became certain. A caller that has fallen behind should feed all that it has at once."""
        if self._finished:
            raise ZooError("this live transcription is finished; start another with live()")
        if np.ndim(samples) != 1:
            raise ZooError("live audio must be mono samples, in an array with one axis")
        floats = read_audio((samples, SAMPLE_RATE))  # At this rate it only checks and scales them.
        self.seconds += len(floats) / self._sample_rate
        additions = self._push(floats, last=False)
        if self._has_word_times and self.seconds - self._last_pass >= _STEP:
            self._last_pass = self.seconds
            # A copy of the cutter shows the window that is still open, as if the stream ended now.
            for window in copy.deepcopy(self._cutter).push(_NO_SAMPLES, last=True):
                additions += self._transcribe(window, is_open=True)
                if self._committed_until < window.times(0, len(window))[1]:
                    break  # A full window comes as two, and the second must wait for the first.
        return additions

    def finish(self) -> list[Segment]:
        """Ends the stream, and returns its last additions."""
        if self._finished:
            return []
        self._finished = True
        additions = self._push(_NO_SAMPLES, last=True)
        for message in (*self._cutter.warnings(), *self._languages.warnings()):
            logger.warning(message)
        return additions

    def _push(self, samples: np.ndarray, last: bool) -> list[Segment]:
        """Gives the cutter more audio, and commits all the words of each window that it closes."""
        if self._sample_rate != SAMPLE_RATE:
            samples = self._resampler.resample_chunk(samples, last)
        additions = []
        for window in self._cutter.push(samples, last):
            additions += self._transcribe(window, is_open=False)
            end = window.times(0, len(window))[1]
            self._committed = [word for word in self._committed if word.middle >= end]
            if self._latest:  # A window's evidence counts once it has been heard in full.
                self._languages.choose(self._latest)
                self._latest = None
        return additions

    def _transcribe(self, window: Window, is_open: bool) -> list[Segment]:
        """Decodes what follows the committed words in `window`, and commits what is certain."""
        first = _frame_at(window, self._restart)
        if first == len(window) or not (window := window.part(first, len(window))).runs:
            return []
        start, end = window.times(0, len(window))
        speech_end = window.times(*window.runs[-1])[1]
        known = [word for word in self._committed if word.middle >= start]
        if speech_end <= self._complete_until or (known and known[-1].middle >= end):
            return []

        attempt = self._decode(window, known, is_open)
        if attempt is None:
            return []
        if not known and not is_open:
            repaired = self._decoder.repaired(attempt, self._languages)
            return [x for piece in repaired for x in self._commit_all(piece)]
        attempt = self._after(attempt, known)
        if known and self._takes_prefix:
            attempt = attempt._replace(gaps=attempt.gaps or self._unsaid_ending(attempt, is_open))
            if self._is_astray(attempt):
                return self._start_afresh(attempt) + self._transcribe(window, is_open)
        if not known and (cut := self._skipped_opening(attempt)):
            additions = self._transcribe(window.part(0, cut), is_open=False)
            self._start_at(window, cut)
            return additions + self._transcribe(window, is_open)
        if is_open and (attempt.output.looping or attempt.output.at_limit):
            return []  # More audio usually cures this. If not, the closed window is repaired.

        words = self._words(attempt)
        count = self._count_certain(words, attempt) if is_open else len(words)
        self._tentative = words[count:]
        if (known or words) and not self._tentative and not attempt.gaps:
            self._complete_until = min(self.seconds - self._margin, end)
        self._latest = attempt
        return self._commit(attempt, words[:count])

    def _decode(self, window: Window, known: list[_Word], is_open: bool) -> Attempt | None:
        """Returns the text of the whole window, or None while its language is in doubt."""
        prefix = _tokens(known) if self._takes_prefix else []
        draft = prefix + _tokens(self._tentative)
        new_frames = len(window) - _frame_at(window, self._committed_until)
        most = None
        if self._takes_prefix and (is_open or known):
            most = len(prefix) + round(_TOKENS_A_SECOND * new_frames * FRAME_SECONDS)
        attempt = self._decoder.continued(window, self._language, prefix, draft, most)
        if known or not is_open:  # The prefix fixes the language, or the repair will choose it.
            return attempt
        if self._is_language_in_doubt(attempt):
            self._tentative = self._words(attempt)
            return None
        if (language := self._languages.choose(attempt)) != attempt.language:
            return self._decoder.continued(window, language, prefix, draft, most)
        return attempt

    def _is_language_in_doubt(self, attempt: Attempt) -> bool:
        """Whether a window may be in a new language, of which more speech should decide."""
        probabilities, spoken = attempt.languages, attempt.window.speech.sum()
        likeliest = max(probabilities, key=probabilities.__getitem__, default=None)
        if likeliest is None or likeliest == self._language:
            return False
        is_sure = probabilities[likeliest] >= SURE and spoken >= _PHRASE
        return not is_sure and spoken < (_LATER_DOUBT if self._language else _FIRST_DOUBT)

    def _after(self, attempt: Attempt, known: list[_Word]) -> Attempt:
        """Returns the part of `attempt` that follows the `known` words."""
        tokens = attempt.output.tokens
        if not known:
            return attempt
        if not self._takes_prefix:
            old = [word for word in self._words(attempt) if word.middle < self._committed_until]
            return _part(attempt, self._processor, len(_tokens(old)), len(tokens))
        first = len(_tokens(known))
        # It is too late to print a sign that closes the last word, but the next prefix keeps it.
        while _CLOSING.fullmatch(self._processor.decode(tokens[first : first + 1])):
            known[-1].tokens.append(tokens[first])
            first += 1
        return _part(attempt, self._processor, min(first, len(tokens)), len(tokens))

    def _unsaid_ending(self, attempt: Attempt, is_open: bool) -> list[tuple[int, int]]:
        """Returns any speech that follows the last word after a pause, as a gap. A prefix that ends
        a sentence invites the end token, and a word or two are too short for the usual check."""
        window = attempt.window
        said_until = max([self._committed_until, *(word.end for word in self._words(attempt))])
        frame = _frame_at(window, said_until)
        start = next((start for start, _ in window.runs if start >= frame), None)
        if start is None or self._translating or not window.part(start, len(window)).surely_speech:
            return []
        is_recent = is_open and self.seconds - window.times(start, start + 1)[0] < self._margin
        return [] if is_recent else [(start, len(window))]

    def _is_astray(self, attempt: Attempt) -> bool:
        """Whether the text loops, skips speech, or keeps to a language that is no longer spoken."""
        is_outdated = self._decoder.latest_language(attempt) not in (None, attempt.language)
        return bool(
            attempt.output.looping or attempt.output.at_limit or attempt.gaps or is_outdated
        )

    def _start_afresh(self, attempt: Attempt) -> list[Segment]:
        """Commits the words before any gap, and makes the open window start after the committed
        words, since those are often what misleads the model."""
        window, output, additions = attempt.window, attempt.output, []
        if attempt.gaps and not (output.looping or output.at_limit):
            gap_start = window.times(*attempt.gaps[0])[0]
            words = [word for word in self._words(attempt) if word.end <= gap_start + _ROUGHNESS]
            while words and not words[-1].separable:
                words.pop()
            additions = self._commit(attempt._replace(gaps=[]), words)
        near = (self._committed_until - _ROUGHNESS / 2, self._committed_until + _ROUGHNESS)
        self._start_at(window, window.pause_in(*(_frame_at(window, time) for time in near)))
        return additions

    def _skipped_opening(self, attempt: Attempt) -> int:
        """If the text leaves out the window's first speech, returns the pause that ends that."""
        window = attempt.window
        words = self._words(attempt) if attempt.gaps else []
        if not words or window.times(*attempt.gaps[0])[0] > words[0].end:
            return 0
        start, end = attempt.gaps[0]
        return window.pause_in((start + end) // 2, end)

    def _start_at(self, window: Window, frame: int) -> None:
        self._restart = window.times(frame, frame + 1)[0]
        self._committed, self._tentative = [], []

    def _words(self, attempt: Attempt) -> list[_Word]:
        tokens, text, decode = attempt.output.tokens, attempt.output.text, self._processor.decode
        places = list(place_words(tokens, decode, attempt.starts, attempt.window))
        words, taken = [], 0
        for number, place in enumerate(places, start=1):
            word, rest = text[place.characters], text[place.characters.stop :]
            # Where a script has no spaces, one token may hold several words or a part of one.
            is_whole = decode(tokens[: place.tokens.stop]) == text[: place.characters.stop]
            joins = rest.startswith(" ") or not space_between(word, rest)
            times = attempt.window.times(place.start, place.end)
            own_tokens = tokens[taken : place.tokens.stop]
            words.append(
                _Word(word, *times, own_tokens, (is_whole and joins) or number == len(places))
            )
            taken = place.tokens.stop
        return words

    def _count_certain(self, words: list[_Word], attempt: Attempt) -> int:
        """Returns how many of the leading `words` can be committed."""
        count, agreeing = 0, True
        gaps = [attempt.window.times(*gap)[0] for gap in attempt.gaps]
        for number, word in enumerate(words):
            earlier = self._tentative[number].text if number < len(self._tentative) else None
            agreeing = agreeing and word.text == earlier
            is_followed = number + 1 < len(words)
            margin = self._agreed_margin if agreeing and is_followed else self._margin
            if self.seconds - word.end < margin:
                break
            if number and any(words[0].end < gap < word.end for gap in gaps):
                break  # The next pass will try that speech again.
            if word.separable:
                count = number + 1
        return count

    def _commit(self, attempt: Attempt, words: list[_Word]) -> list[Segment]:
        """Commits these leading `words` of `attempt`, and returns them as additions."""
        if not words:
            return []
        part = _part(attempt, self._processor, 0, len(_tokens(words)))
        return self._commit_all(
            part._replace(gaps=[x for x in part.gaps if x[0] < part.starts[-1]])
        )

    def _commit_all(self, attempt: Attempt) -> list[Segment]:
        for message in segmenting.warnings(attempt):
            logger.warning(message)
        if not attempt.output.text:
            return []
        self._committed += self._words(attempt)
        self._language = attempt.language
        additions = segmenting.segments(attempt, self._processor, True, None)
        return [self._in_order(addition) for addition in additions]

    def _in_order(self, addition: Segment) -> Segment:
        """Passes differ a little in their times, so a word may have to start after the last."""
        words = []
        for word in addition.words:
            start = max(word.start, self._committed_until)
            self._committed_until = max(word.end, round(start + 0.01, 2))
            words.append(dataclasses.replace(word, start=start, end=self._committed_until))
        return dataclasses.replace(addition, start=words[0].start, end=words[-1].end, words=words)


def _tokens(words: list[_Word]) -> list[int]:
    return [token for word in words for token in word.tokens]


def _frame_at(window: Window, seconds: float) -> int:
    """Returns how many of the window's frames start before this time."""
    numbers = [frame.number for frame in window.frames]
    return int(np.searchsorted(numbers, round(seconds / FRAME_SECONDS)))


def _part(attempt: Attempt, processor: AudioProcessor, first: int, stop: int) -> Attempt:
    """Returns the attempt with only the tokens `[first, stop)`, and no gap before those."""
    output, starts = attempt.output, attempt.starts[first : stop + 1]
    tokens, details = output.tokens[first:stop], dict(output.details)
    if "token_log_probs" in details:
        details["token_log_probs"] = details["token_log_probs"][first:stop]
    gaps = [(start, end) for start, end in attempt.gaps if not first or end >= starts[0]]
    output = output._replace(tokens=tokens, text=processor.decode(tokens), details=details)
    return attempt._replace(output=output, starts=starts, gaps=gaps)
