"""The results of a `Transcriber`: a `Transcript` of `Segment`s, which consist of `Word`s."""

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
    """A word's `text`, and its `start` and `end` in seconds. `confidence` is the geometric mean of
    its tokens' probabilities.

    Example:
        See `zoo.inference.Transcript`.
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
        channel: counts from 1, if channels were transcribed separately.
        looping: the text repeats itself, which is a sign of hallucination.

    Example:
        See `zoo.inference.Transcript`.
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
    """The segments of one recording, in order of their starts. `Transcriber.transcribe` makes it.

    Attributes:
        language: the code, such as `"en"`, of the most spoken language, if the model knows it.
        language_confidence: its probability, if it was detected.
        warnings: what may be missing or wrong, and where.
        tokens_per_pass: with a draft, the mean number of tokens accepted in a decoder pass.
        damaged: the recording is cut short or damaged, so words may be missing; see `warnings`.

    Example:
        >>> from zoo.inference import Segment, Transcript, Word
        >>> words = [Word("Good", 0.0, 0.4), Word("morning.", 0.4, 1.5)]
        >>> transcript = Transcript([Segment("Good morning.", 0.0, 1.5, words)])
        >>> transcript.to_srt().splitlines()
        ['1', '00:00:00,000 --> 00:00:01,500', 'Good morning.', '']
    """

    segments: list[Segment]
    language: str | None = None
    language_confidence: float | None = None
    warnings: list[str] = field(default_factory=list)
    tokens_per_pass: float | None = None
    damaged: bool = False

    @property
    def text(self) -> str:
        """The text on one line or, with separate channels, on a labelled line for each turn."""
        return "".join(text_pieces(self.segments))

    def to_json(self, **more: str) -> str:
        """Returns one line of JSON, which starts with any `more` fields."""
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
        """Returns SRT, with cues within `max_lines`, `max_line_width` and `max_cue_seconds`."""
        return self._subtitles("srt", Layout(max_line_width, max_lines, max_cue_seconds))

    def to_vtt(
        self,
        max_line_width: int = Layout.max_line_width,
        max_lines: int = Layout.max_lines,
        max_cue_seconds: float = Layout.max_cue_seconds,
    ) -> str:
        """Returns WebVTT, with cues within `max_lines`, `max_line_width` and `max_cue_seconds`."""
        return self._subtitles("vtt", Layout(max_line_width, max_lines, max_cue_seconds))

    def _subtitles(self, form: str, layout: Layout) -> str:
        return "".join(subtitles.pieces(self.segments, form, layout))


@dataclass(frozen=True)
class AlignedWord(Word):
    """A word of the user's text. If it was not `found` in the audio, its times are a guess. `found`
    is None for what nobody says, such as a speaker's label or a dash, which takes no time.

    Example:
        See `zoo.inference.align`.
    """

    found: bool | None = None


@dataclass(frozen=True)
class Mismatch:
    """A place, from `start` to `end` in seconds, where the user's text and the speech differ.

    Attributes:
        text: the words that were not found in the audio, or nothing.
        heard: what the model heard there and the text lacks, or nothing.
        line: the place in the text, counting from 1.

    Example:
        See `zoo.inference.align`.
    """

    text: str
    heard: str
    line: int
    start: float
    end: float


@dataclass(frozen=True)
class Alignment(Transcript):
    """A transcript that has exactly the words of the user's text, as `AlignedWord`s, and lists its
    `mismatches` with the speech. A passage that the recording has no time for is a segment that
    ends where it starts, and gets no subtitle.

    Example:
        See `zoo.inference.align`.
    """

    mismatches: list[Mismatch] = field(default_factory=list)


def text_pieces(segments: Iterable[Segment]) -> Iterator[str]:
    """Yields a transcript's text piece by piece, as its segments arrive."""
    spoken = (segment for segment in segments if one_line(segment.text))
    for turn, (channel, group) in enumerate(itertools.groupby(spoken, lambda x: x.channel)):
        lead = ("\n" if turn else "") + subtitles.label(channel)
        before = ""
        for text in (one_line(segment.text) for segment in group):
            yield lead + space_between(before, text) + text
            lead, before = "", text
