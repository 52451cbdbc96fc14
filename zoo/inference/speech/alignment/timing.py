"""Gives each word of the text the times of what was heard in its place, or else a guess."""

import bisect
import difflib
import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zoo.inference.speech.alignment.matching import Term, pairs
from zoo.inference.speech.transcript import Word

_SIMILAR = 0.5  # the share of letters that a misheard word keeps, if it is to count as found
_SIMILAR_LABEL = 0.8  # the same for a label or a note, which is seldom spoken
_LENGTH_RATIO, _LENGTH_SLACK = 2, 6  # A mishearing has at most twice the letters, plus six.
_USUAL_RATE, _FASTEST_RATE = 15, 20  # letters a second
_MOST_SQUEEZED = 30  # letters that are shown with their neighbours, if they have no time of theirs
_PAUSE = 0.5  # seconds that no word spans


class Stretch(NamedTuple):
    """Some words of the text, and those that were heard in their place. Either may be empty."""

    text: range
    heard: range
    found: bool


class Timing(NamedTuple):
    """A word's times. It is `left_out` if it is in a passage that the recording has no time for."""

    start: float
    end: float
    confidence: float | None = None
    left_out: bool = False


def expected_letters(terms: Sequence[Term], words: range) -> str:
    """Returns the letters of these words, but for those of labels and notes."""
    return "".join(terms[index].letters for index in words if not terms[index].optional)


def stretches(text: Sequence[Term], heard: Sequence[Term]) -> Iterator[Stretch]:
    """Divides all of both sides into stretches, in order."""
    i = j = 0  # the first words that are in no stretch yet
    for ours, theirs in pairs(text, heard):
        expected, said = expected_letters(text, ours), expected_letters(heard, theirs)
        letters = expected or "".join(text[index].letters for index in ours)
        similarity = 1.0 if letters == said else _similarity(letters, said)
        found = similarity >= (_SIMILAR if expected else _SIMILAR_LABEL)
        if found or _are_comparable(len(expected), len(said)):
            if (i, j) != (ours.start, theirs.start):
                yield Stretch(range(i, ours.start), range(j, theirs.start), False)
            yield Stretch(ours, theirs, found)
            i, j = ours.stop, theirs.stop
    if (i, j) != (len(text), len(heard)):
        yield Stretch(range(i, len(text)), range(j, len(heard)), False)


def timings(
    stretch: Stretch, text: Sequence[Term], heard: Sequence[Term], words: Sequence[Word]
) -> list[Timing]:
    """Times the text of one stretch. `words` has the times of `heard`."""
    terms = [text[index] for index in stretch.text]
    sizes = [0 if term.optional else len(term.letters) for term in terms]
    if stretch.found and not any(sizes):  # What looked like a label was spoken.
        sizes = [len(term.letters) for term in terms]
    first, stop = stretch.heard.start, stretch.heard.stop
    heard_sizes = [len(term.letters) for term in heard[first:stop]]
    if stretch.found or _are_comparable(sum(sizes), sum(heard_sizes)):
        return list(_shared(sizes, heard_sizes, words[first:stop], stretch.found))
    start = words[first - 1].end if first else 0.0
    end = words[stop].start if stop < len(words) else words[-1].end
    after = stretch.text.stop
    breaks = [term.after_break for term in terms] + [after == len(text) or text[after].after_break]
    return list(_guessed(sizes, breaks, start, max(end, start)))


def _similarity(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other, autojunk=False).ratio()


def _are_comparable(size: int, other: int) -> bool:
    """Whether this many letters may be a mishearing of the other number."""
    shorter, longer = sorted([size, other])
    return shorter > 0 and longer <= _LENGTH_RATIO * shorter + _LENGTH_SLACK


def _shared(
    sizes: list[int], heard_sizes: list[int], words: Sequence[Word], found: bool
) -> Iterator[Timing]:
    """Shares the time of `words` among words of these `sizes`, in proportion to their letters."""
    # Both sides are scaled to the same whole number of units, so that equal edges are exact.
    edges = [x * sum(heard_sizes) for x in itertools.accumulate(sizes, initial=0)]
    total = sum(sizes)
    heard_edges = [x * total for x in itertools.accumulate(heard_sizes, initial=0)]

    def time(unit: int, index: int) -> float:
        low, high = heard_edges[index : index + 2]
        share = (min(max(unit, low), high) - low) / (high - low)
        return words[index].start + share * (words[index].end - words[index].start)

    for low, high in itertools.pairwise(edges):
        first = min(bisect.bisect(heard_edges, low), len(words)) - 1
        stop = max(bisect.bisect_left(heard_edges, high), first + 1)
        pauses = [k for k in range(first + 1, stop) if words[k].start - words[k - 1].end > _PAUSE]
        parts = itertools.pairwise([first, *pauses, stop])
        spans = [(time(low, a), time(high, b - 1)) for a, b in parts]
        start, end = max(spans, key=lambda span: span[1] - span[0])
        scores = [word.confidence for word in words[first:stop] if word.confidence is not None]
        is_scored = found and scores and low < high
        yield Timing(start, end, round(statistics.fmean(scores), 3) if is_scored else None)


def _guessed(sizes: list[int], breaks: list[bool], start: float, end: float) -> Iterator[Timing]:
    """Fits words that were not heard between `start` and `end`, at the usual rate of speech.

    `breaks` says which words start a sentence or a line, and then whether the next word does. The
    words before the first break stay with the speech before them, and the rest with that after.
    """
    places = [index for index, is_break in enumerate(breaks) if is_break] or [len(sizes)]
    left_out = []
    for part in (sizes[: places[0]], sizes[places[0] : places[-1]], sizes[places[-1] :]):
        left_out += [sum(part) > max(_MOST_SQUEEZED, (end - start) * _FASTEST_RATE)] * len(part)
    sizes = [0 if is_out else size for size, is_out in zip(sizes, left_out, strict=True)]
    letter_seconds = min(1 / _USUAL_RATE, (end - start) / max(sum(sizes), 1))
    now = start
    for index, size in enumerate(sizes):
        if index == places[0]:
            now = max(now, end - sum(sizes[index:]) * letter_seconds)
        yield Timing(now, now + size * letter_seconds, left_out=left_out[index])
        now += size * letter_seconds
