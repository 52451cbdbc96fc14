"""A loaded speech model, to call on recordings."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.progress import progress_bar
from zoo._core.validation import bounded, one_of
from zoo.data.audio.read import Audio, duration, is_file
from zoo.inference.drafts import DraftStats, greedy
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.inference.speech import segments as segmenting
from zoo.inference.speech.program import SpeechPrograms
from zoo.inference.speech.recording import Recording
from zoo.inference.speech.retries import WindowDecoder
from zoo.inference.speech.transcript import Segment, Transcript
from zoo.inference.speech.tts import speaker_for
from zoo.inference.speech.vad import FRAME, frames_in
from zoo.inference.speech.windows import LONG_PAUSE, Window, WindowCutter
from zoo.pretrained.stored import SpeechModel, with_language

_PATIENCE = frames_in(10)  # of silence, before speech that waits for a fuller window is decoded


@dataclasses.dataclass(frozen=True)
class SpeechOptions(RunOptions):
    """A model refuses those that it cannot honour.

    Attributes:
        language: a code such as `"fr"`; by default it is detected.
        task: `"translate"` writes English, whatever is spoken.
        prompt: names and terms to expect, spelt as they should be.
        channels: `"separate"` transcribes each on its own.
        no_vad: decode all the sound, not only what the detector takes for speech.
        timestamps: split even a short clip into sentences.
        word_timestamps: the same; and refuse a model that can only estimate its words' times.
    """

    batch_size: int = bounded(8, 1, 256)
    language: str | None = None
    task: str = one_of("transcribe", "translate")
    prompt: str = ""
    channels: str = one_of("mix", "separate")
    no_vad: bool = False
    timestamps: bool = False
    word_timestamps: bool = False


class Transcriber(Pipeline):
    """Turns recordings into text. A recording is a path, a file's bytes, a binary file object, or
    `(samples, sample_rate)`.

    The options are the fields of `SpeechOptions` and `DecodingOptions`.

    Args:
        draft: a cheaper model, whose text the model checks, many tokens at a step.
        speech_model: the model, its tokenizer and its defaults.
    """

    verb = "transcribe"
    programs_class = SpeechPrograms
    _stored_options = ("language",)

    def __init__(
        self, speech_model: SpeechModel, draft: SpeechModel | None = None, **options: Any
    ) -> None:
        self._helper = Transcriber(greedy(draft)) if draft else None
        self.unexported = ["draft"] * bool(draft)
        super().__init__(greedy(speech_model) if draft else speech_model, SpeechOptions(), options)
        run = self._run
        self.prompt = self.stored.processor.prompt(task=run.task, text=run.prompt)

    def __call__(
        self, audio: Audio | Iterable[Audio], sample_rate: int | None = None, **options: Any
    ) -> Any:
        """The text of `audio`, or a list for several recordings. Bare arrays need `sample_rate`.
        `options` hold for this call.
        """
        recordings, single = _recordings(audio, sample_rate)
        texts = [transcript.text for transcript in self.transcribe(recordings, **options)]
        return texts[0] if single else texts

    def transcribe(
        self,
        audio: Audio | Iterable[Audio],
        sample_rate: int | None = None,
        *,
        speak: str | Path | None = None,
        voice: str | Path | None = None,
        **options: Any,
    ) -> list[Transcript]:
        """A `Transcript` for each recording. Raises `ZooError` at one that cannot be read.

        Args:
            audio, sample_rate, **options: as for a call.
            speak: a `.wav` file in which to speak one recording's text, each segment at its time.
            voice: the name of a Piper voice for that, or its `.onnx` file.
        """
        recordings, speaker = _recordings(audio, sample_rate)[0], None
        if speak or voice:
            speaker, options = speaker_for(recordings, speak, voice), {"timestamps": True} | options
        transcripts = []
        for result in self.stream(recordings, **options):
            if isinstance(result, ZooError):
                raise result
            transcripts.append(result)
        if speaker:
            speaker.speak(transcripts[0], self._settle(options)[1].task == "translate")
        return transcripts

    def segments(
        self, audio: Audio, sample_rate: int | None = None, **options: Any
    ) -> Iterator[Segment]:
        """One recording's segments, each as soon as it is known.

        `audio`, `sample_rate` and `options` are as for a call.
        """
        for result in self.stream(_recordings([audio], sample_rate)[0], True, **options):
            if isinstance(result, ZooError):
                raise result
            if isinstance(result, Segment):
                yield result

    def stream(
        self, recordings: Iterable[Audio], with_segments: bool = False, **options: Any
    ) -> Iterator[Any]:
        """Each recording's `Transcript`, or the `ZooError` that says why it could not be read: in
        order, as soon as known. `with_segments` gives each `Segment` before that, as it comes.

        `recordings` and `options` are as for a call.
        """
        stored, run = self._settle(options)
        recordings = _recordings(recordings, None)[0]
        seconds = _total_seconds(recordings)
        engine = self.engine.choose_engine(run, seconds)  # A second is about a sentence's work.
        each = dataclasses.replace(run, engine=engine, progress=False)
        recogniser = WindowDecoder(self, stored, each, self._helper)
        queue: collections.deque[Recording] = collections.deque()
        windows, done = self._windows(recordings, queue, run), 0.0
        # Somebody who reads along should not wait for a whole batch, nor a pipe for its speaker.
        is_live = with_segments and not all(map(_is_stored, recordings))
        later_sizes = itertools.repeat(1 if is_live else run.batch_size)
        sizes = itertools.chain([1] * with_segments, later_sizes)
        with progress_bar(run.progress) as bar:
            task = bar.add_task("Seconds of audio", total=seconds or None)
            while (batch := list(itertools.islice(windows, next(sizes)))) or queue:
                self._add_segments(batch, recogniser, run)
                while queue:
                    settled = queue[0].settle()
                    yield from settled if with_segments else ()
                    if not queue[0].done:
                        break
                    done += queue[0].seconds
                    yield (finished := queue.popleft()).error or finished.transcript()
                bar.update(task, completed=done + sum(x.seconds for x in queue))

    def _settle(self, changes: dict[str, Any]) -> tuple[SpeechModel, SpeechOptions]:
        stored, run = super()._settle(changes)
        processor = stored.processor
        # It refuses what the model cannot do.
        processor.prompt(language=run.language, task=run.task, text=run.prompt)
        if self._helper:
            self.engine.programs.check_drafting(stored.decoding)
        if stored.decoding.n_best > 1:
            raise ZooError("n_best does not apply to speech")
        has_times = processor.prompter.heads(processor.config) or processor.config.writes_frames
        if run.word_timestamps and not has_times:
            raise ZooError("word_timestamps needs a model that lists its alignment heads")
        return with_language(stored, run.language), run

    def _windows(
        self, recordings: list[Audio], queue: collections.deque[Recording], run: SpeechOptions
    ) -> Iterator[tuple[Recording, Window, int | None]]:
        """Those of one recording after another, each of which joins `queue` as it is opened."""
        config = self.stored.model.config
        # A model that pads its audio takes as long over a short window as over a full one.
        patience = _PATIENCE if config.pad_audio else LONG_PAUSE
        size, lenient = config.max_samples // FRAME, not self.stored.processor.prompter.invents
        cutter = functools.partial(WindowCutter, size, patience, not run.no_vad, lenient)
        for audio in recordings:
            queue.append(recording := Recording(audio, run.channels == "separate", cutter))
            for caveat in self.stored.processor.prompter.caveats(run.task):
                recording.warn(caveat)
            yield from ((recording, *found) for found in recording.windows())

    def _add_segments(
        self, batch: list[Any], recogniser: WindowDecoder, run: SpeechOptions
    ) -> None:
        attempts = recogniser.decode([window for _, window, _ in batch])
        for (recording, window, channel), first in zip(batch, attempts, strict=True):
            by_sentence = run.timestamps or run.word_timestamps or not window.whole
            for attempt in recogniser.mended(first, recording.languages[channel]):
                recording.add(
                    segmenting.segments(attempt, self.stored.processor, by_sentence, channel)
                )
                recording.draft_stats = recording.draft_stats.plus(
                    DraftStats.of(attempt.output.details)
                )
                for message in segmenting.warnings(attempt):
                    recording.warn(message, channel)


def _recordings(audio: Any, sample_rate: int | None) -> tuple[list[Audio], bool]:
    """The recordings in `audio`, and whether it is itself one."""
    with_rate = (
        isinstance(audio, tuple)
        and len(audio) == 2
        and isinstance(audio[1], int | float | np.number)
    )
    single = with_rate or is_file(audio) or isinstance(audio, np.ndarray)
    recordings = [audio] if single else list(audio)
    if sample_rate is None and any(isinstance(x, np.ndarray) for x in recordings):
        raise ZooError("an array needs its rate: pass sample_rate=, or (samples, rate)")
    return [(x, sample_rate) if isinstance(x, np.ndarray) else x for x in recordings], single  # type: ignore[misc]


def _is_stored(audio: Audio) -> bool:
    """Whether it can be read twice, and without waiting."""
    if isinstance(audio, str | Path):
        return str(audio) != "-" and os.path.isfile(audio)  # noqa: PTH113  It never raises.
    return not hasattr(audio, "read")


def _total_seconds(recordings: list[Audio]) -> int:
    total = 0.0
    for audio in filter(_is_stored, recordings):
        with contextlib.suppress(ZooError):  # It is reported when its turn comes.
            total += duration(audio, exact=False)
    return round(total)
