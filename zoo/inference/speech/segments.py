"""Turns a window's text into timed segments, and into warnings."""

import itertools
import math
from collections.abc import Iterator

from zoo._core.words import SENTENCE_END
from zoo.data.audio.containers import clock
from zoo.data.processors.audio import AudioProcessor
from zoo.inference.speech.retries import Attempt
from zoo.inference.speech.transcript import Segment, Word
from zoo.inference.speech.word_times import place_words

_PAUSE = 1.0  # seconds that end a segment
_ABBREVIATION = 4  # characters; "Mr." and "J." end a sentence only at a pause


def segments(
    attempt: Attempt, processor: AudioProcessor, by_sentence: bool, channel: int | None
) -> list[Segment]:
    window, output = attempt.window, attempt.output
    places = list(place_words(output.tokens, processor.decode, attempt.starts, window))

    def confidence(tokens: slice) -> float | None:
        log_probs = output.details.get("token_log_probs")
        return None if log_probs is None else round(math.exp(log_probs[tokens].mean()), 3)

    words = [
        Word(output.text[x.characters], *window.times(x.start, x.end), confidence(x.tokens))
        for x in places
    ]
    cuts = [i for i in range(1, len(words)) if _ends_segment(words[i - 1], words[i], by_sentence)]
    probability = attempt.languages.get(attempt.language or "")
    result = []
    for start, end in itertools.pairwise([0, *cuts, len(words)] if words else []):
        first, last = places[start], places[end - 1]
        score = confidence(slice(first.tokens.start, last.tokens.stop))
        if score is None:
            score = round(math.exp(min(output.log_prob, 0)), 3)
        segment = Segment(
            output.text[first.characters.start : last.characters.stop],
            words[start].start,
            words[end - 1].end,
            words[start:end],
            complete=not output.at_limit or end < len(words),
            confidence=score,
            language=attempt.language,
            language_confidence=probability and round(probability, 3),
            channel=channel,
            looping=output.looping,
        )
        result.append(segment)
    return result


def warnings(attempt: Attempt) -> Iterator[str]:
    window, output = attempt.window, attempt.output

    def span(start: int, end: int) -> str:
        return "from {} to {}".format(*map(clock, window.times(start, end)))

    whole = span(window.runs[0][0], window.runs[-1][1])
    if output.looping:
        yield f"the text {whole} repeats itself, and is probably wrong"
    if output.at_limit:
        yield f"the text {whole} stops at the length limit"
    if not (output.looping or output.at_limit):
        yield from (f"the speech {span(*gap)} got no words" for gap in attempt.gaps)
    if not (output.text or attempt.gaps) and window.probably_speech:
        yield f"the speech {whole} got no words"


def _ends_segment(word: Word, following: Word, by_sentence: bool) -> bool:
    pause = following.start - word.end
    is_abbreviation = word.text.endswith(".") and len(word.text) <= _ABBREVIATION
    ends_sentence = SENTENCE_END.search(word.text) and (pause > 0.2 or not is_abbreviation)
    return bool(ends_sentence or pause >= _PAUSE) if by_sentence else pause > 2 * _PAUSE
