"""What a transcriber returns."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from zoo._core.words import one_line, space_between
from zoo.inference import subtitles
from zoo.inference.subtitles import Layout


@dataclass(frozen=True)
class Word:
    """A word's `text`, its `start` and `end` in seconds, and as `confidence` the geometric mean of
    its tokens' probabilities.
    """

    text: str
    start: float
    end: float
    confidence: float | None = None


@dataclass(frozen=True)
class Segment:
    """A sentence, or what is said between two pauses. Times are in seconds.

    Attributes:
        text, words: what is said, from `start` to `end`.
        complete: False if the length limit ended the text.
        confidence: the geometric mean of its tokens' probabilities.
        language_confidence: the probability of `language`, if that was detected.
        channel: counts from 1, if channels were transcribed apart.
        looping: the text repeats itself, as a model's does when it has lost its way.
    """

    text: str
    start: float
    end: float
    words: list[Word] = field(default_factory=list)
    complete: bool = True
    confidence: float | None = None
    language: str | None = None
    language_confidence: float | None = None
    channel: int | None = None
    looping: bool = False


@dataclass(frozen=True)
class Transcript:
    """The segments of one recording, in order of their starts.

    Attributes:
        language: the code, such as `"en"`, of the one most spoken; if the model tells them apart.
        language_confidence: its probability, if it was detected.
        warnings: what may be missing or wrong, and where.
        tokens_per_pass: with a draft, how many tokens each of the model's passes gained.
    """

    segments: list[Segment]
    language: str | None = None
    language_confidence: float | None = None
    warnings: list[str] = field(default_factory=list)
    tokens_per_pass: float | None = None

    @property
    def text(self) -> str:
        """On one line; or, if channels are apart, a labelled line for each turn."""
        return "".join(text_pieces(self.segments))

    def to_json(self, **more: str) -> str:
        """One line, with any `more` fields first."""
        fields = dataclasses.asdict(self)
        if self.tokens_per_pass is None:
            del fields["tokens_per_pass"]
        return json.dumps(more | {"text": self.text} | fields, ensure_ascii=False)

    def to_srt(
        self,
        max_line_width: int = Layout.max_line_width,
        max_lines: int = Layout.max_lines,
        max_cue_seconds: float = Layout.max_cue_seconds,
    ) -> str:
        """SubRip cues of up to `max_lines` lines of `max_line_width`, and `max_cue_seconds`."""
        return self._subtitles("srt", Layout(max_line_width, max_lines, max_cue_seconds))

    def to_vtt(
        self,
        max_line_width: int = Layout.max_line_width,
        max_lines: int = Layout.max_lines,
        max_cue_seconds: float = Layout.max_cue_seconds,
    ) -> str:
        """WebVTT cues of up to `max_lines` lines of `max_line_width`, and `max_cue_seconds`."""
        return self._subtitles("vtt", Layout(max_line_width, max_lines, max_cue_seconds))

    def _subtitles(self, form: str, layout: Layout) -> str:
        return "".join(subtitles.pieces(self.segments, form, layout))


def text_pieces(segments: Iterable[Segment]) -> Iterator[str]:
    """A transcript's text, as its segments come."""
    spoken = (segment for segment in segments if one_line(segment.text))
    for turn, (channel, own) in enumerate(itertools.groupby(spoken, lambda x: x.channel)):
        lead, before = "\n" * bool(turn) + subtitles.label(channel), ""
        for text in (one_line(segment.text) for segment in own):
            yield lead + space_between(before, text) + text
            lead, before = "", text
