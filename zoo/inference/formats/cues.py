"""Finds the cues of an SRT, WebVTT or ASS file, and where the lines of their text lie.

pysubs2 gives the structure that a translation is checked against. It cannot be the reader: it drops
cue numbers, names and settings, takes a WebVTT note for part of the cue before it, and passes over
a cue whose times are damaged.
"""

import dataclasses
import io
import itertools
import re
import warnings
from collections.abc import Iterator

import pysubs2

from zoo.inference.formats.splicing import NEWLINE, Line, TextFile

WORD_TIME = r"<\d++:[\d:.]++>"
_TIME = r"(?:(\d{1,9}):)?(\d\d?):(\d\d?)(?:[,.](\d{1,3}))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?!\S)")
_BROKEN_TIMING = re.compile(r"\s*+(?:\d+:[\d:.,]+\s*-+>|-->)")
_ASS_FIELDS = "layer, start, end, style, name, marginl, marginr, marginv, effect, text"
# A line break, or an override block, in which a backslash means something else.
_ASS_BREAK = re.compile(r"\{[^{}]*+\}|(?P<break>\\[Nn])")


@dataclasses.dataclass(eq=False)
class Cue:
    """A cue, or a Dialogue event.

    Attributes:
        line: the number of the line that has its times.
        lines: those of its text that are not blank.
        layer, speaker: an event's layer, and its style and name.
        is_sign: it is placed on the picture, so its lines are labels and not speech.
    """

    line: int
    start: float
    end: float
    lines: list[Line] = dataclasses.field(default_factory=list)
    layer: str = ""
    speaker: str = ""
    is_sign: bool = False


def read_cues(file: TextFile, format: str) -> list[Cue]:
    cues = list(_events(file)) if format == "ass" else _cues(file, format == "vtt")
    header = {"srt": "", "vtt": "WEBVTT", "ass": "[Script Info]"}[format]
    text = file.text.strip()
    if not cues and text and not (header and text.startswith(header)):
        raise file.error(1, "holds no cues")
    return cues


def read_times(file: TextFile, format: str) -> list[tuple[str, int, int]]:
    """Each event's kind and times, as pysubs2 reads them."""
    # pysubs2 would take a line with two word times for a new cue.
    text = re.sub(WORD_TIME, "", NEWLINE.sub("\n", file.text))
    if format == "ass" and "[v4 styles]" in text.lower():
        format = "ssa"
    stream = io.StringIO(text)
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which we keep.
            events = pysubs2.SSAFile.from_file(stream, format_=format)
    except (ValueError, IndexError, OverflowError) as error:
        line = text.count("\n", 0, stream.tell() - 1) + 1
        raise file.error(line, f"not valid {format.upper()}: {str(error)[:100]}") from None
    return [(event.type, event.start, event.end) for event in events]


def stray_lines(file: TextFile, cues: list[Cue]) -> Iterator[int]:
    """Where each block of WebVTT starts that follows a cue, and is neither a cue nor a note."""
    known = {cue.line for cue in cues} | {line.number for cue in cues for line in cue.lines}
    for before, line in itertools.pairwise(file.lines()):
        if cues and line.number > cues[0].line and line.text.strip() and not before.text:
            is_cue = line.number in known or line.number + 1 in known
            if not is_cue and not line.text.startswith(("NOTE", "STYLE", "REGION")):
                yield line.number


def _cues(file: TextFile, is_vtt: bool) -> list[Cue]:
    lines = list(file.lines())
    cues: list[Cue] = []
    cue = None
    for line in lines:
        text = line.text.strip()
        next_two = [x.text for x in lines[line.number : line.number + 2]] or [""]
        is_number = text.isdigit() and "-->" in next_two[0]
        if timing := _TIMING.match(line.text):
            fields = timing.groups()
            cue = Cue(line.number, _seconds(*fields[:4]), _seconds(*fields[4:]))
            cues.append(cue)
        elif _BROKEN_TIMING.match(line.text):
            raise file.error(line.number, "cannot read this cue's times")
        elif cue and text and not is_number:
            cue.lines.append(_stripped(line))
        elif text and not (is_vtt or is_number):
            raise file.error(line.number, "this text is in no cue; is a blank line in the way?")
        else:
            # A cue's text may continue after a stray blank line; in WebVTT, only if it has spaces.
            starts_cue = not next_two[0].strip() or any("-->" in x for x in next_two)
            if is_number or starts_cue or (is_vtt and not line.text):
                cue = None
    return cues


def _events(file: TextFile) -> Iterator[Cue]:
    names = _ASS_FIELDS.split(", ")
    section = ""
    for line in file.lines():
        kind, _, rest = line.text.partition(":")
        kind = kind.strip().lower()
        if re.fullmatch(r"\[[\w+ ]+\]", kind):
            section = kind
        elif kind == "format" and section == "[events]":
            names = [name.strip() for name in rest.lower().split(",")]
            if names[-1] != "text" or not {"start", "end"} <= set(names):
                raise file.error(line.number, "the Format needs Start, End and, as its last, Text")
        elif kind == "dialogue":
            values = rest.split(",", len(names) - 1)
            if len(values) < len(names):
                raise file.error(line.number, f"this event needs {len(names)} fields")
            yield _event(file, line, dict(zip(names, values, strict=True)))


def _event(file: TextFile, line: Line, fields: dict[str, str]) -> Cue:
    start, end = (re.fullmatch(f"-?{_TIME}", fields[name].strip()) for name in ("start", "end"))
    if not (start and end):
        raise file.error(line.number, "cannot read this cue's times")
    text = fields["text"]
    cue = Cue(
        line.number,
        _seconds(*start.groups()),
        _seconds(*end.groups()),
        layer=fields.get("layer", "").strip(),
        speaker=f"{fields.get('style')},{fields.get('name')}",
        is_sign=bool(re.search(r"\\(?:pos|move)\(", text)),
    )
    breaks = [found.span() for found in _ASS_BREAK.finditer(text) if found["break"]]
    offset, done = line.end - len(text), 0
    for stop, after in [*breaks, (len(text), len(text))]:
        if text[done:stop].strip():
            shown = Line(line.number, offset + done, offset + stop, text[done:stop])
            cue.lines.append(_stripped(shown))
        done = after
    return cue


def _stripped(line: Line) -> Line:
    text = line.text.strip()
    start = line.start + len(line.text) - len(line.text.lstrip())
    return Line(line.number, start, start + len(text), text)


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")
