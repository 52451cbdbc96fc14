"""A loaded speech model, to call on recordings."""

import collections
import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.data.audio import SAMPLE_RATE, Audio, duration
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.pipelines.base import Pipeline, best_outputs
from zoo.pipelines.recording import Recording
from zoo.pipelines.transcript import Segment, Transcript, Word
from zoo.pipelines.word_times import token_frames, words
from zoo.processors.prompter import Output, Span
from zoo.progress import progress_bar
from zoo.runtime.base import RunOptions
from zoo.runtime.program import Alignment, Row, Search
from zoo.store.stored import SpeechModel, with_language
from zoo.validation import bounded, one_of

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SpeechOptions(RunOptions):
    """A model refuses those that it cannot honour.

    Attributes:
        language: a code such as `"fr"`; by default it is detected.
        task: `"translate"` writes English, whatever is spoken.
        timestamps: split even a short clip into timed segments.
        word_timestamps: time each word too.
    """

    batch_size: int = bounded(8, 1, 256)
    language: str | None = None
    task: str = one_of("transcribe", "translate")
    timestamps: bool = False
    word_timestamps: bool = False


class Request(NamedTuple):
    options: DecodingOptions
    task: str = "transcribe"
    timestamps: bool = False


class Transcriber(Pipeline):
    """Turns recordings into text. A recording is a path, or `(samples, sample_rate)`.

    The options are the fields of `SpeechOptions` and `DecodingOptions`.
    """

    verb = "transcribe"

    def __init__(self, speech_model: SpeechModel, **options: Any) -> None:
        super().__init__(speech_model, SpeechOptions(), options)
        self._processor, self._prompter = speech_model.processor, speech_model.processor.prompter
        self.prompt = self._prompter.prompt(self._run.language, self._run.task)

    def __call__(
        self, audio: Audio | Iterable[Audio], sample_rate: int | None = None, **options: Any
    ) -> Any:
        """The text of one recording, or a list for several. Bare arrays need `sample_rate`."""
        recordings, single = _recordings(audio, sample_rate)
        texts = [transcript.text for transcript in self.transcribe(recordings, **options)]
        return texts[0] if single else texts

    def transcribe(
        self, audio: Audio | Iterable[Audio], sample_rate: int | None = None, **options: Any
    ) -> list[Transcript]:
        """A `Transcript` for each recording. Raises `ZooError` at one that cannot be read."""
        transcripts = []
        for result in self.stream(_recordings(audio, sample_rate)[0], **options):
            if isinstance(result, ZooError):
                raise result
            transcripts.append(result)
        return transcripts

    def stream(
        self, recordings: Iterable[Audio], **options: Any
    ) -> Iterator[Transcript | ZooError]:
        """Each recording's transcript, or why it could not be read: in order, as soon as known."""
        stored, run = self._settle(options)
        recordings = list(recordings)
        waiting = (Recording(x, self.model.config.max_samples, run.language) for x in recordings)
        queue: collections.deque[Recording] = collections.deque()
        active: list[Recording] = []
        seconds = _total_seconds(recordings)
        engine = self.runtime.choose_engine(run, seconds)  # A second is about a sentence's work.
        each = dataclasses.replace(run, engine=engine, progress=False)
        with progress_bar(run.progress) as bar:
            task = bar.add_task("Seconds of audio", total=seconds)
            # Each round takes one window of several recordings, since a window waits on its last.
            while (
                fresh := list(itertools.islice(waiting, run.batch_size - len(active)))
            ) or active:
                queue += fresh
                active = [recording for recording in active + fresh if not recording.done]
                bar.advance(task, self._advance(active, stored.decoding, each) / SAMPLE_RATE)
                active = [recording for recording in active if not recording.done]
                while queue and queue[0].done:
                    done = queue.popleft()
                    language = done.language if done.segments else None
                    yield done.error or Transcript(done.segments, language)

    @property
    def speech_model(self) -> SpeechModel:
        """The model with this transcriber's decoding and language."""
        return self.stored

    @property
    def request(self) -> Request:
        return Request(self.stored.decoding, self._run.task)

    def _settle(self, changes: dict[str, Any]) -> tuple[SpeechModel, SpeechOptions]:
        stored, run = super()._settle(changes)
        prompter = stored.processor.prompter
        prompter.prompt(run.language, run.task)  # It refuses what the model cannot do.
        if stored.decoding.n_best > 1:
            raise ZooError("n_best does not apply to speech")
        if run.word_timestamps and not prompter.alignment_heads:
            raise ZooError("word_timestamps needs a model that lists its alignment heads")
        return with_language(stored, run.language), run

    def _advance(
        self, recordings: list[Recording], decoding: DecodingOptions, run: SpeechOptions
    ) -> int:
        """Moves each recording on by one window. Returns how many samples that was in all."""

        def needs_timestamps(recording: Recording) -> bool:
            is_long = recording.position > 0 or not recording.is_last_window
            wanted = run.timestamps or run.word_timestamps or is_long
            return self._prompter.writes_timestamps and wanted

        moved = 0
        for timed, members in itertools.groupby(
            sorted(recordings, key=needs_timestamps), needs_timestamps
        ):
            group, asked = list(members), {"task": run.task, "timestamps": timed}
            rows = [
                self._processor.encode(x.window(not timed), language=x.language, **asked)
                for x in group
            ]
            outputs = best_outputs(self, Search(decoding, timestamps=timed), rows, run)
            for recording, row, output in zip(group, rows, outputs, strict=True):
                samples = self._add_segments(recording, row, output, run)
                recording.advance(samples)
                moved += samples
        return moved

    def _add_segments(
        self, recording: Recording, row: Row, output: Output, run: SpeechOptions
    ) -> int:
        """Returns how many of the window's samples they account for."""
        if not output.tokens:
            return row["lengths"]
        # It is detected once, in the first window with speech.
        recording.language = self._prompter.language_in(output.prompt)
        seconds, offset = row["lengths"] / SAMPLE_RATE, recording.position / SAMPLE_RATE
        spans, covered = self._prompter.spans(output.tokens, seconds)
        complete = not output.at_limit or covered < seconds
        if not complete:
            logger.warning(
                f"{recording.name}: the text from {offset:.0f} s stops at the length limit"
            )

        def placed(span: Span) -> tuple[str, float, float]:
            start, end = (round(offset + time, 2) for time in (span.start, span.end))
            return self._processor.decode(span.tokens), start, end

        timed = (
            self._words(row, spans, recording.language, run)
            if run.word_timestamps
            else [[]] * len(spans)
        )
        for span, own in zip(spans, timed, strict=True):
            recording.segments.append(
                Segment(*placed(span), [Word(*placed(x)) for x in own], complete)
            )
        return round(covered * SAMPLE_RATE)

    def _words(
        self, row: Row, spans: list[Span], language: str | None, run: SpeechOptions
    ) -> Iterator[list[Span]]:
        prompt = self._prompter.prompt(language, run.task)
        tokens = [*prompt, *(token for span in spans for token in span.tokens)]
        (found,) = self.runtime.run(Alignment(), [row | {"tokens": tokens}], run)
        # The step that reads a token looks at the sound of the next.
        frames = self.model.config.frames(row["lengths"])
        starts = token_frames(found["weights"][:, len(prompt) - 1 : len(tokens), :frames])
        times = starts * self._processor.frame_samples / SAMPLE_RATE
        for span in spans:
            yield list(
                words(span, times, self.tokenizer, "en" if run.task == "translate" else language)
            )
            times = times[len(span.tokens) :]


def _recordings(audio: Any, sample_rate: int | None) -> tuple[list[Audio], bool]:
    """The recordings in `audio`, and whether it is itself one."""
    with_rate = (
        isinstance(audio, tuple)
        and len(audio) == 2
        and isinstance(audio[1], int | float | np.number)
    )
    single = with_rate or isinstance(audio, str | Path | np.ndarray)
    recordings = [audio] if single else list(audio)
    if sample_rate is None and any(isinstance(x, np.ndarray) for x in recordings):
        raise ZooError("an array needs its rate: pass sample_rate=, or (samples, rate)")
    return [(x, sample_rate) if isinstance(x, np.ndarray) else x for x in recordings], single  # type: ignore[misc]


def _total_seconds(recordings: list[Audio]) -> int:
    total = 0.0
    for audio in recordings:
        with contextlib.suppress(ZooError):  # It is reported when its turn comes.
            total += duration(audio)
    return round(total)
