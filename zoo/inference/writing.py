"""Turns the tokens heard in a window into segments and words, with their times."""

import itertools
import logging
from collections.abc import Callable

import numpy as np

from zoo.data.audio import SAMPLE_RATE
from zoo.data.byte_pairs import BytePairTokenizer
from zoo.inference.listening import Heard, Request
from zoo.inference.recording import Recording, Span
from zoo.inference.transcript import Segment, Word
from zoo.inference.word_times import words
from zoo.pretrained.stored import SpeechModel
from zoo.pretrained.whisper_tokens import SECONDS_PER_TIMESTAMP

logger = logging.getLogger(__name__)


def write_down(
    speech_model: SpeechModel,
    recording: Recording,
    window: np.ndarray,
    heard: Heard,
    request: Request,
    time_tokens: Callable[[np.ndarray, list[int], list[int]], np.ndarray] | None,
) -> int:
    """Adds a window's segments to its recording. Returns how many samples they account for.

    With `time_tokens`, which is `AudioEngine`'s, the segments get their words.
    """
    whisper, tokenizer = speech_model.whisper, speech_model.tokenizer
    tokens, seconds = heard.tokens[: heard.lengths].tolist(), len(window) / SAMPLE_RATE
    if not tokens:
        return len(window)
    recording.language = int(heard.languages)  # detected once, in the first window with speech
    spans, covered = [Span(tokens, 0.0, seconds)], seconds
    if whisper and request.timestamps:
        spans, covered = split_at_timestamps(tokens, whisper.first_timestamp, seconds)
    complete = not heard.at_limit or covered < seconds
    offset = recording.position / SAMPLE_RATE
    if not complete:
        logger.warning(f"{recording.name}: the text from {offset:.0f} s stops at the length limit")

    timed: list[list[Span]] = [[] for _ in spans]
    if time_tokens and spans and whisper and isinstance(tokenizer, BytePairTokenizer):
        prompt = whisper.prompt(recording.language, request.task, timestamps=False)
        times = time_tokens(window, prompt, [token for span in spans for token in span.tokens])
        written = "en" if request.task == "translate" else whisper.language_code(recording.language)
        starts = itertools.accumulate((len(span.tokens) for span in spans), initial=0)
        timed = [
            list(words(span, times[i:], tokenizer, written))
            for span, i in zip(spans, starts, strict=False)
        ]

    def placed(span: Span) -> tuple[str, float, float]:
        start, end = (round(offset + time, 2) for time in (span.start, span.end))
        return tokenizer.decode(span.tokens), start, end

    for span, own in zip(spans, timed, strict=True):
        recording.segments.append(Segment(*placed(span), [Word(*placed(x)) for x in own], complete))
    return round(covered * SAMPLE_RATE)


def split_at_timestamps(
    tokens: list[int], first_id: int, seconds: float
) -> tuple[list[Span], float]:
    """The finished segments of a window that lasts `seconds`, and how far they account for it."""
    spans, text, opened = [], [], 0.0
    for token in tokens:
        if token < first_id:
            text.append(token)
            continue
        time = min((token - first_id) * SECONDS_PER_TIMESTAMP, seconds)
        if text:
            spans.append(Span(text, opened, time))
        text, opened = [], time
    # A segment opened but never closed runs past the window, and the next window starts with it;
    # unless that would hardly advance, or leave hardly anything to hear.
    closed = spans[-1].end if spans else 0.0
    reopened = len(tokens) > 1 and min(tokens[-2:]) >= first_id
    if closed >= 1 and (text or (reopened and seconds - closed >= 1)):
        return spans, closed
    return [*spans, Span(text, opened, seconds)] if text else spans, seconds
