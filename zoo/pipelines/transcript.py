"""What a transcriber returns, and its file formats."""

import dataclasses
import html
import json
from dataclasses import dataclass, field

# SRT has no escapes, so what a player would read as markup or as timing gets a look-alike.
_SRT_LOOK_ALIKES = str.maketrans("<>{}", "\u2039\u203a\uff5b\uff5d")


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Segment:
    """Times are in seconds. `complete` is False if the length limit ended the text."""

    text: str
    start: float
    end: float
    words: list[Word] = field(default_factory=list)
    complete: bool = True


@dataclass(frozen=True)
class Transcript:
    """`language` is a code such as `"en"`, if the model tells languages apart and heard speech."""

    segments: list[Segment]
    language: str | None = None

    @property
    def text(self) -> str:
        return _one_line(" ".join(segment.text for segment in self.segments))

    def to_json(self, **more: str) -> str:
        return json.dumps(more | {"text": self.text} | dataclasses.asdict(self), ensure_ascii=False)

    def to_srt(self) -> str:
        cues = []
        for number, segment in enumerate(self._spoken(), start=1):
            text = _one_line(segment.text).translate(_SRT_LOOK_ALIKES)
            cues.append(f"{number}\n{_span(segment, ',')}\n{text}\n\n")
        return "".join(cues)

    def to_vtt(self) -> str:
        return "WEBVTT\n\n" + "".join(
            f"{_span(segment, '.')}\n{html.escape(_one_line(segment.text), quote=False)}\n\n"
            for segment in self._spoken()
        )

    def _spoken(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.text.strip()]


def _one_line(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())


def _span(segment: Segment, decimal_mark: str) -> str:
    def clock(seconds: float) -> str:
        whole, rest = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{rest:03}"

    return f"{clock(segment.start)} --> {clock(segment.end)}"
