"""Makes an `Alignment` of a transcript and the user's text, and names where the two differ."""

import bisect
import dataclasses
import itertools
import logging
import math
import os
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.words import CLAUSE_END, SENTENCE_END, join, one_line
from zoo.data.audio.containers import clock
from zoo.data.lines import read_lines
from zoo.inference.speech.alignment.letters import spoken_letters
from zoo.inference.speech.alignment.matching import Term
from zoo.inference.speech.alignment.text import TextWord, text_words, written
from zoo.inference.speech.alignment.timing import (
    Stretch,
    Timing,
    expected_letters,
    stretches,
    timings,
)
from zoo.inference.speech.transcript import (
    AlignedWord,
    Alignment,
    Mismatch,
    Segment,
    Transcript,
    Word,
)

if TYPE_CHECKING:
    from zoo.inference.speech.transcriber import SpeechOptions
logger = logging.getLogger(__name__)

# A text is the recording's if this share of either was found. Chance finds less of a long text.
_LEAST_FOUND, _LEAST_FOUND_IF_LONG = 0.4, 0.15
_LONG = 1000  # letters on each side
_PASSAGE = 20  # letters; a mismatch this long gets a warning of its own
_MOST_LISTED = 10  # shorter mismatches in one warning
_LONGEST_QUOTE = 70  # characters
_SHORT_PAUSE, _LONG_PAUSE = 0.2, 1.0  # seconds
_SHORTEST_GUESS = 0.5  # seconds of a segment in which no word was found
_NEEDS_A_MIX = "align needs the channels mixed, since a text has one order"


class _Difference(NamedTuple):
    """A `Mismatch`, with the letters on each side and whether any of its text gets no subtitle."""

    mismatch: Mismatch
    text_size: int
    heard_size: int
    left_out: bool


def align(transcript: Transcript, text: str, name: str = "text") -> Alignment:
    """Returns the words of `text`, with the times at which the model heard them in `transcript`.

    Warnings and errors call the text `name`. Raises `ZooError` if it is another recording's text.

    Example:
        >>> from zoo.inference import Segment, Transcript, Word, align
        >>> words = [Word("HELLO", 0.0, 0.5), Word("UM", 0.6, 0.8), Word("WORLD", 1.0, 1.5)]
        >>> heard = Transcript([Segment("HELLO UM WORLD", 0.0, 1.5, words)])
        >>> alignment = align(heard, "Hello, world!")  # an Alignment
        >>> [(x.text, x.start) for x in alignment.segments[0].words]  # each is an AlignedWord
        [('Hello,', 0.0), ('world!', 1.0)]
        >>> [(x.heard, x.start) for x in alignment.mismatches]  # each is a Mismatch
        [('UM', 0.6)]
    """
    words = text_words(text, name)
    if any(segment.channel for segment in transcript.segments):
        raise ZooError(_NEEDS_A_MIX)
    text_terms = list(_text_terms(words, transcript.language))
    heard_words, heard_terms = _heard(transcript)
    if not heard_words:
        raise ZooError(f"{name} cannot be aligned: no words were heard in the recording")
    parts = list(stretches(text_terms, heard_terms))
    _check_related(parts, text_terms, heard_terms, transcript, name)

    times: list[Timing] = []
    timed: list[AlignedWord] = []
    for part in parts:
        times += timings(part, text_terms, heard_terms, heard_words)
        timed += (_aligned_word(words[i], text_terms[i], times[i], part.found) for i in part.text)

    differences = [
        _Difference(
            mismatch,
            text_size=len(expected_letters(text_terms, part.text)),
            heard_size=len(expected_letters(heard_terms, part.heard)),
            left_out=any(times[index].left_out for index in part.text),
        )
        for part in _unmatched(parts)
        if (mismatch := _mismatch(part, words, timed, heard_words))
    ]
    warnings = list(_warnings(differences, name))
    for warning in warnings:
        logger.warning(warning)

    segments = [
        _segment(written(words[start:stop]), timed[start:stop], transcript)
        for start, stop in itertools.pairwise(_segment_edges(words, timed, times))
    ]
    fields = {x.name: getattr(transcript, x.name) for x in dataclasses.fields(Transcript)}
    fields.update(segments=segments, warnings=transcript.warnings + warnings)
    return Alignment(**fields, mismatches=[x.mismatch for x in differences])


def aligned_results(
    results: Iterator[Any], path: str | Path, count: int, run: "SpeechOptions", with_segments: bool
) -> Iterator[Any]:
    """Aligns the file at `path` with the `results` that a `Transcriber` streams for `count`
    recordings. Whatever can be refused is refused before the first is decoded."""
    if count != 1:
        raise ZooError(f"align takes one recording for its text, not {count}")
    if run.channels == "separate":
        raise ZooError(_NEEDS_A_MIX)
    if run.task == "translate":
        raise ZooError("align takes the words that are spoken, so it cannot also translate")
    if not os.path.exists(path):  # noqa: PTH110  It never raises, even for a whole text.
        raise ZooError(f"align takes a text file, and there is none called {_quoted(str(path))}")
    text = "\n".join(read_lines(path))
    text_words(text, str(path))  # Raises if this is no plain text, or has no words.
    (result,) = results
    if isinstance(result, Transcript):
        try:
            result = align(result, text, str(path))
        except ZooError as error:
            result = error
        else:
            yield from result.segments if with_segments else []
    yield result


def _text_terms(words: Sequence[TextWord], language: str | None) -> Iterator[Term]:
    after_break = False
    for word in words:
        letters = spoken_letters(word.text, language)
        after_break = after_break or word.opens or word.space is None
        yield Term(letters, after_break, word.optional)
        # The speech of a sentence starts only after its dash or its label.
        after_break = after_break and (word.optional or not letters)


def _heard(transcript: Transcript) -> tuple[list[Word], list[Term]]:
    """Returns the transcript's words that have letters, and a `Term` for each."""
    words: list[Word] = []
    terms = []
    for word in (word for segment in transcript.segments for word in segment.words):
        if letters := spoken_letters(word.text, transcript.language):
            after_pause = not words or word.start - words[-1].end > _SHORT_PAUSE
            terms.append(Term(letters, after_pause or bool(CLAUSE_END.search(words[-1].text))))
            words.append(word)
    return words, terms


def _check_related(
    parts: list[Stretch], text: list[Term], heard: list[Term], transcript: Transcript, name: str
) -> None:
    """Raises unless much of one side was found. Either may be an excerpt of the other."""
    text_size = len(expected_letters(text, range(len(text))))
    heard_size = len(expected_letters(heard, range(len(heard))))
    found = [part for part in parts if part.found]
    of_text = sum(len(expected_letters(text, part.text)) for part in found) / max(text_size, 1)
    of_speech = sum(len(expected_letters(heard, part.heard)) for part in found) / heard_size
    least = _LEAST_FOUND_IF_LONG if min(text_size, heard_size) >= _LONG else _LEAST_FOUND
    if max(of_text, of_speech) < least:
        raise ZooError(
            f"{name} does not match the recording: {of_text:.0%} of it was found, and the model "
            f"heard {_quoted(transcript.text)}; check the file, the language and the model"
        )


def _aligned_word(word: TextWord, term: Term, timing: Timing, found: bool) -> AlignedWord:
    start, end = round(timing.start, 2), round(timing.end, 2)
    is_silent = not term.letters or (term.optional and start == end)
    return AlignedWord(word.text, start, end, timing.confidence, None if is_silent else found)


def _unmatched(parts: list[Stretch]) -> Iterator[Stretch]:
    """Yields the stretches that were not found, with neighbours joined."""
    for found, group in itertools.groupby(parts, lambda part: part.found):
        if not found:
            run = list(group)
            text = range(run[0].text.start, run[-1].text.stop)
            yield Stretch(text, range(run[0].heard.start, run[-1].heard.stop), False)


def _mismatch(
    part: Stretch, words: list[TextWord], timed: list[AlignedWord], heard: list[Word]
) -> Mismatch | None:
    """Describes a stretch that was not found, unless it has only labels and punctuation."""
    missing = [index for index in part.text if timed[index].found is False]
    said = heard[part.heard.start : part.heard.stop]
    if not (missing or said):
        return None
    spanned = said or [timed[index] for index in missing]
    return Mismatch(
        text=written(words[missing[0] : missing[-1] + 1]) if missing else "",
        heard=join(word.text for word in said),
        line=words[missing[0] if missing else min(part.text.start, len(words) - 1)].line,
        start=spanned[0].start,
        end=spanned[-1].end,
    )


def _segment_edges(
    words: list[TextWord], timed: list[AlignedWord], times: list[Timing]
) -> list[int]:
    """Returns the first word of each segment, and then the number of words."""

    def starts_segment(index: int) -> bool:
        pause = timed[index].start - timed[index - 1].end
        # A line may be only wrapped, and a full stop may end only an abbreviation.
        may_end = words[index].space is None or SENTENCE_END.search(words[index - 1].text)
        return words[index].opens or pause > (_SHORT_PAUSE if may_end else _LONG_PAUSE)

    def can_stand_alone(start: int, stop: int) -> bool:
        seconds = sum(word.end - word.start for word in timed[start:stop])
        return seconds >= _SHORTEST_GUESS or any(word.found for word in timed[start:stop])

    edges = [0]
    for left_out, group in itertools.groupby(range(len(words)), lambda i: times[i].left_out):
        first, *rest = group
        stop = first + 1 + len(rest)
        if left_out:  # Each of these segments must end where it starts.
            edges += [i for i in rest if words[i].opens or timed[i].start > timed[i - 1].end]
        else:
            # Words that are too brief to read join the next segment, or else the one before.
            cuts = [first, *filter(starts_segment, rest), stop]
            edges += [b for a, b in itertools.pairwise(cuts) if can_stand_alone(a, b)][:-1]
        edges.append(stop)
    return edges


def _segment(text: str, words: Sequence[AlignedWord], transcript: Transcript) -> Segment:
    start, end = words[0].start, words[-1].end
    index = bisect.bisect(transcript.segments, start, key=lambda segment: segment.start)
    heard = transcript.segments[max(index - 1, 0)]
    logs = [math.log(word.confidence) for word in words if word.confidence]
    return Segment(
        text,
        start,
        end,
        list(words),
        confidence=round(math.exp(statistics.fmean(logs)), 3) if logs else None,
        language=heard.language,
        language_confidence=heard.language_confidence,
    )


def _warnings(differences: list[_Difference], name: str) -> Iterator[str]:
    """Names each long mismatch, and then lists the longest of the short ones."""
    short = []
    for difference in differences:
        if max(difference.text_size, difference.heard_size) < _PASSAGE:
            short.append(difference)
            continue
        mismatch = difference.mismatch
        place = f"{name}:{mismatch.line}"
        if mismatch.text:
            fate = "gets no subtitle" if difference.left_out else "its times are a guess"
            yield f"{place}: {_quoted(mismatch.text)} was not found in the audio, and {fate}"
        if mismatch.heard:
            span = f"from {clock(mismatch.start)} to {clock(mismatch.end)}"
            yield f"{place}: the text lacks the speech {span}: {_quoted(mismatch.heard)}"
    short.sort(key=lambda x: -max(x.text_size, x.heard_size))
    unfound, lacking = [], []
    for mismatch, *_ in short:
        if mismatch.text:
            instead = f", heard as {_quoted(mismatch.heard)}" if mismatch.heard else ""
            unfound.append(f"{_quoted(mismatch.text)} (line {mismatch.line}{instead})")
        else:
            lacking.append(f"{_quoted(mismatch.heard)} at {clock(mismatch.start)}")
    if unfound:
        yield f"{name}: words that were not found in the audio: {_listed(unfound)}"
    if lacking:
        yield f"{name}: words that were heard, but are not in the text: {_listed(lacking)}"


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    rest = f", and {more} more; --format json lists them all" if more > 0 else ""
    return ", ".join(items[:_MOST_LISTED]) + rest


def _quoted(text: str) -> str:
    text, half = one_line(text), _LONGEST_QUOTE // 2
    return f'"{text}"' if len(text) <= _LONGEST_QUOTE else f'"{text[:half]}...{text[-half:]}"'
