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
from zoo.data.audio.containers import clock
from zoo.data.audio.read import MAX_RATE, MIN_RATE, SAMPLE_RATE, read_audio
from zoo.data.processors.audio import AudioProcessor
from zoo.inference.speech import segments as segmenting
from zoo.inference.speech.retries import Attempt, Languages, WindowDecoder
from zoo.inference.speech.transcript import Segment
from zoo.inference.speech.vad import FRAME, FRAME_SECONDS, frames_in
from zoo.inference.speech.windows import LONG_PAUSE, Window, WindowCutter
from zoo.inference.speech.word_times import place_words

if TYPE_CHECKING:
    from zoo.inference.speech.transcriber import SpeechOptions

soxr = lazy_import("soxr")

logger = logging.getLogger(__name__)

STEP = 1.0  # seconds: the least new audio that is worth a pass
_WINDOW = frames_in(20)  # A longer window gives more context, but each pass verifies more tokens.
_SETTLED = 1.2  # seconds of later audio, after which a word is committed without agreement
_AGREED = 0.4  # the same, for a word on which two passes agree
_SURE = 0.85  # the probability at which a new language is believed
_LANGUAGE_FROM, _LANGUAGE_BY = frames_in(1.5), frames_in(4)  # of speech, to decide on its language
_TOKENS_A_SECOND = 30  # more than any speech needs; it limits the time that a loop can take
_WORTH_A_WARNING = frames_in(5)  # of loud sound that was skipped as non-speech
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
        decoder, processor, run: those of the `Transcriber`.
        sample_rate: that of the samples that it will be fed.

    Attributes:
        seconds: how much audio it has been fed.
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
        self._decoder, self._processor, self._sample_rate = decoder, processor, sample_rate
        self._resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1)
        config = processor.config
        size = min(config.max_samples // FRAME, _WINDOW)
        self._cutter = WindowCutter(size, LONG_PAUSE, not run.no_vad, lenient=False)
        self._takes_prefix = bool(processor.prompter.heads(config))
        self._has_word_times = self._takes_prefix or config.is_encoder_only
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
        if self._has_word_times and self.seconds - self._last_pass >= STEP:
            self._last_pass = self.seconds
            # A copy of the cutter shows the window that is still open, as if the stream ended now.
            for window in copy.deepcopy(self._cutter).push(_NO_SAMPLES, last=True):
                additions += self._transcribe(window, is_open=True)
        return additions

    def finish(self) -> list[Segment]:
        """Ends the stream, and returns its last additions."""
        if self._finished:
            return []
        self._finished = True
        return self._push(_NO_SAMPLES, last=True)

    def _push(self, samples: np.ndarray, last: bool) -> list[Segment]:
        """Gives the cutter more audio, and commits all the words of each window that it closes."""
        if self._sample_rate != SAMPLE_RATE:
            samples = self._resampler.resample_chunk(samples, last)
        additions = []
        for window in self._cutter.push(samples, last):
            additions += self._transcribe(window, is_open=False)
            end = window.times(0, len(window))[1]
            self._committed = [word for word in self._committed if word.middle >= end]
        skipped, first = self._cutter.skipped
        if skipped >= _WORTH_A_WARNING and (additions or last):
            logger.warning(
                f"{skipped * FRAME_SECONDS:.0f} s of sound, from {clock(first * FRAME_SECONDS)}, "
                "were skipped as no speech; if that is wrong, use --no_vad"
            )
            self._cutter.skipped = (0, 0)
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
            return [x for piece in repaired for x in self._commit(piece, self._words(piece))]
        attempt = self._after(attempt, known)
        if known and self._is_astray(attempt):
            # Start afresh after the committed words: they are often what misleads the model.
            frame = _frame_at(window, self._committed_until)
            cut = window.pause_in(frame - frames_in(0.1), frame + frames_in(0.2))
            self._restart = max(window.times(cut, cut + 1)[0], start + FRAME_SECONDS)
            self._committed, self._tentative = [], []
            return self._transcribe(window, is_open)
        if attempt.output.looping or attempt.output.at_limit:
            return []  # More audio usually cures this. If not, the closed window is repaired.

        words = self._words(attempt)
        count = self._count_certain(words, attempt) if is_open else len(words)
        self._tentative = words[count:]
        if (known or words) and not self._tentative and not attempt.gaps:
            self._complete_until = min(self.seconds - _SETTLED, end)
        if is_open:
            attempt = _part(attempt, self._processor, 0, sum(len(x.tokens) for x in words[:count]))
        return self._commit(attempt, words[:count])

    def _decode(self, window: Window, known: list[_Word], is_open: bool) -> Attempt | None:
        """Returns the text of the whole window, or None while its language is in doubt."""
        prefix = _tokens(known) if self._takes_prefix else []
        draft = prefix + _tokens(self._tentative)
        new_frames = len(window) - _frame_at(window, self._committed_until)
        most = None
        if self._takes_prefix and (is_open or known):
            most = len(prefix) + round(_TOKENS_A_SECOND * new_frames * FRAME_SECONDS)
        language = self._language if known else None
        attempt = self._decoder.continued(window, language, prefix, draft, most)
        if attempt.language == self._language or not attempt.languages:
            return attempt
        spoken = window.speech.sum()
        if attempt.languages[attempt.language or ""] >= _SURE and spoken >= _LANGUAGE_FROM:
            return attempt
        if is_open and spoken < _LANGUAGE_BY:
            self._tentative = self._words(attempt)
            return None
        if self._language:
            return self._decoder.continued(window, self._language, prefix, draft, most)
        return attempt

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

    def _is_astray(self, attempt: Attempt) -> bool:
        """Whether the text loops, skips speech, or is in a language that is no longer spoken."""
        output = attempt.output
        if not self._takes_prefix:
            return False
        changed = self._decoder.latest_language(attempt) not in (None, attempt.language)
        return bool(output.looping or output.at_limit or attempt.gaps or changed)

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
        for number, word in enumerate(words):
            earlier = self._tentative[number].text if number < len(self._tentative) else None
            agreeing = agreeing and word.text == earlier
            is_followed = number + 1 < len(words)
            if self.seconds - word.end < (_AGREED if agreeing and is_followed else _SETTLED):
                break
            if word.separable:
                count = number + 1
        return count

    def _commit(self, attempt: Attempt, words: list[_Word]) -> list[Segment]:
        """Returns the additions for all of `attempt`, whose words are `words`."""
        for message in segmenting.warnings(attempt):
            logger.warning(message)
        additions = segmenting.segments(attempt, self._processor, True, None)
        self._committed += words
        self._language = attempt.language if words else self._language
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
    """Returns the attempt with only the tokens `[first, stop)`, and the gaps among those."""
    output, starts = attempt.output, attempt.starts[first : stop + 1]
    tokens, details = output.tokens[first:stop], dict(output.details)
    if "token_log_probs" in details:
        details["token_log_probs"] = details["token_log_probs"][first:stop]
    earliest = starts[0] if first else 0
    latest = starts[-1] if stop < len(output.tokens) else len(attempt.window)
    gaps = [(start, end) for start, end in attempt.gaps if end >= earliest and start < latest]
    output = output._replace(tokens=tokens, text=processor.decode(tokens), details=details)
    return attempt._replace(output=output, starts=starts, gaps=gaps)
