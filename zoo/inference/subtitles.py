"""Groups timed words into readable subtitle cues, and writes the cues as SRT or WebVTT."""

import heapq
import html
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import regex

from zoo._core.validation import bounded, check_fields
from zoo._core.words import CLAUSE_END, SENTENCE_END, WORD, join, one_line

if TYPE_CHECKING:
    from zoo.inference.speech.transcript import Segment
# SRT has no escapes, so what a player would read as markup or as timing gets a look-alike.
_SRT_LOOK_ALIKES = str.maketrans("<>{}", "\u2039\u203a\uff5b\uff5d")
_LONGEST_PAUSE = 1.0  # seconds inside a cue
_LONGEST_HOLD = 3.5  # seconds: such a pause, and the time that the next live word takes to come
_ABBREVIATION = regex.compile(r"\p{Lu}\p{Ll}{0,2}\.")  # "Mr." or "J."


@dataclass(frozen=True)
class Layout:
    """The size limits of one cue. The defaults follow broadcasters' guidelines."""

    max_line_width: int = bounded(42, 8, 10_000)
    max_lines: int = bounded(2, 1, 100)
    max_cue_seconds: float = bounded(7.0, 0.5)

    def __post_init__(self) -> None:
        check_fields(self)


class _Unit(NamedTuple):
    """A word, or a piece of one that fits a line: its character offsets and its times."""

    first: int
    last: int
    start: float
    end: float


class _Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]


def label(channel: int | None) -> str:
    return "" if channel is None else f"[{channel}] "


def pieces(segments: Iterable["Segment"], form: str, layout: Layout) -> Iterator[str]:
    """Yields the text of an `srt` or `vtt` file piece by piece, as the segments arrive."""
    if form == "vtt":
        yield "WEBVTT\n\n"
    for number, cue in enumerate(_in_order(segments, layout), start=1):
        start = round(cue.start * 1000)
        text = "\n".join(cue.lines)
        span = f"{_clock(start)} --> {_clock(max(round(cue.end * 1000), start + 10))}"
        if form == "vtt":
            yield f"{span}\n{html.escape(text, quote=False)}\n\n"
        else:
            yield f"{number}\n{span.replace('.', ',')}\n{text.translate(_SRT_LOOK_ALIKES)}\n\n"


def gathered(
    steps: Iterable[tuple[Sequence["Segment"], float]], layout: Layout
) -> Iterator["Segment"]:
    """Joins live additions, which have only a few words, into segments that fill their cues.

    Each of `steps` is some additions, and the seconds of audio so far. Words are held until their
    sentence ends, their cue is full, or no more have come for a while.
    """
    held = None
    for additions, seconds in steps:
        for addition in additions:
            held = _joined(held, addition) if held else addition
            last_cue = max(_cues(held, layout), default=None)
            count = sum(word.end <= last_cue.start for word in held.words) if last_cue else 0
            if SENTENCE_END.search(held.text) and not _ABBREVIATION.fullmatch(held.words[-1].text):
                yield held
                held = None
            elif count:
                full, held = _split(held, count)
                yield full
        if held and seconds - held.end > _LONGEST_HOLD:
            yield held
            held = None
    if held:
        yield held


def _joined(one: "Segment", other: "Segment") -> "Segment":
    text, words = join([one.text, other.text]), one.words + other.words
    return replace(one, text=text, end=other.end, words=words)


def _split(segment: "Segment", count: int) -> tuple["Segment", "Segment"]:
    """Cuts a segment after its first `count` words."""
    text, before, after = segment.text, segment.words[:count], segment.words[count:]
    cut = 0
    for word in before:
        cut = text.index(word.text, cut) + len(word.text)
    return (
        replace(segment, text=text[:cut], end=before[-1].end, words=before),
        replace(segment, text=text[cut:].lstrip(), start=after[0].start, words=after),
    )


def wrap(text: str, width: int) -> list[str]:
    """Breaks `text` into the fewest lines, of similar length, preferably at punctuation."""
    spans = list(_spans(text, width))
    # Dynamic programming: best[n] is the least cost of n words, and the start of their last line.
    best = [(0.0, 0)]
    for count, (_, last) in enumerate(spans, start=1):
        candidates, break_cost = [], _break_cost(text, last)
        for first in reversed(range(count)):
            if (size := last - spans[first][0]) > width:
                break
            candidates.append((best[first][0] + 10 + break_cost / 3 + (size / width) ** 2, first))
        best.append(min(candidates))
    lines, count = [], len(spans)
    while count:
        lines.append(text[spans[best[count][1]][0] : spans[count - 1][1]])
        count = best[count][1]
    return lines[::-1]


def _in_order(segments: Iterable["Segment"], layout: Layout) -> Iterator[_Cue]:
    """Yields cues by start time. Channels overlap, so a cue may wait for the next segment."""
    waiting: list[_Cue] = []
    for segment in segments:
        for cue in _cues(segment, layout):
            heapq.heappush(waiting, cue)
        while waiting and (segment.channel is None or waiting[0].start <= segment.start):
            yield heapq.heappop(waiting)
    yield from sorted(waiting)


def _cues(segment: "Segment", layout: Layout) -> list[_Cue]:
    if segment.words and segment.start == segment.end:  # aligned text that is never spoken
        return []
    text = one_line(segment.text)
    lead = label(segment.channel)
    width = layout.max_line_width
    if not segment.words and 0 < len(lines := wrap(lead + text, width)) <= layout.max_lines:
        return [_Cue(segment.start, segment.end, lines)] if text else []
    units = _units(segment, text, width - len(lead))
    # Dynamic programming: best[n] is the least cost of n units, and the start of their last cue.
    best = [(0.0, 0)]
    for count, last in enumerate(units, start=1):
        pause = units[count].start - last.end if count < len(units) else 0
        candidates, break_cost = [], _break_cost(text, last.last) * max(1 - 2 * pause, 0)
        for first in reversed(range(count)):
            shown = units[first:count]
            if len(shown) > 1 and not _fits(shown, len(lead), layout):
                break
            fill = (last.last - shown[0].first) / width / layout.max_lines
            hurried = max(1 - (last.end - shown[0].start), 0)  # Under a second is hard to read.
            candidates.append((best[first][0] + 1 + break_cost + fill**2 + hurried, first))
        best.append(min(candidates))
    cues, count = [], len(units)
    while count:
        shown = units[best[count][1] : count]
        start, lines = shown[0].start, wrap(lead + text[shown[0].first : shown[-1].last], width)
        cues.append(_Cue(start, min(shown[-1].end, start + layout.max_cue_seconds), lines))
        count = best[count][1]
    return cues


def _fits(units: Sequence[_Unit], lead: int, layout: Layout) -> bool:
    lines, line_start = 1, units[0].first - lead
    for unit in units:
        if unit.last - line_start > layout.max_line_width:
            lines, line_start = lines + 1, unit.first
    return (
        lines <= layout.max_lines
        and units[-1].end - units[0].start <= layout.max_cue_seconds
        and units[1].start - units[0].end <= _LONGEST_PAUSE  # The caller checked later pauses.
    )


def _units(segment: "Segment", text: str, width: int) -> list[_Unit]:
    """Times each unit by the segment's words if they match `text`, or else by interpolation."""
    timed = [(word.text, word.start, word.end) for word in segment.words]
    if "".join(x[0] for x in timed).replace(" ", "") != text.replace(" ", ""):
        timed = [(text, segment.start, segment.end)]
    times: list[tuple[float, float]] = []  # of each character but spaces
    for word, start, end in timed:
        size = len(word.replace(" ", ""))
        edges = (start + (end - start) * i / max(size, 1) for i in range(size + 1))
        times += itertools.pairwise(edges)
    before = list(itertools.accumulate((x != " " for x in text), initial=0))
    spans = _spans(text, width)
    return [_Unit(a, b, times[before[a]][0], times[before[b] - 1][1]) for a, b in spans]


def _spans(text: str, width: int) -> Iterator[tuple[int, int]]:
    for word in WORD.finditer(text):
        size = math.ceil(len(word[0]) / math.ceil(len(word[0]) / width))
        for at in range(word.start(), word.end(), size):
            yield at, min(at + size, word.end())


def _break_cost(text: str, at: int) -> float:
    before = text[max(at - 4, 0) : at]
    if at == len(text) or SENTENCE_END.search(before):
        return 0.0
    if CLAUSE_END.search(before):
        return 0.2
    return 1.0 if text[at] == " " else 1.5


def _clock(milliseconds: int) -> str:
    whole, rest = divmod(milliseconds, 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{rest:03}"
