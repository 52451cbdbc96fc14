"""The speech recognition pipeline: cuts recordings into windows, and decodes them in batches."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.cores import usable_cores
from zoo._core.errors import ZooError
from zoo._core.progress import progress_bar
from zoo._core.validation import bounded, one_of
from zoo.data.audio.read import Audio, duration, is_file
from zoo.inference.drafts import DraftStats, greedy
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.inference.speech import segments as segmenting
from zoo.inference.speech.alignment.aligner import aligned_results
from zoo.inference.speech.live import LiveTranscriber
from zoo.inference.speech.program import SpeechPrograms
from zoo.inference.speech.recording import Recording
from zoo.inference.speech.retries import Attempt, WindowDecoder
from zoo.inference.speech.transcript import Segment, Transcript
from zoo.inference.speech.tts import speaker_for
from zoo.inference.speech.vad import FRAME, frames_in
from zoo.inference.speech.windows import LONG_PAUSE, Window, WindowCutter
from zoo.pretrained.stored import SpeechModel, with_language

_PATIENCE = frames_in(10)  # of silence, after which a partly filled window is decoded
_Queued = tuple[Recording, Window, int | None]  # a window, with its recording and its channel


@dataclasses.dataclass(frozen=True)
class SpeechOptions(RunOptions):
    """The run options of a `Transcriber`. A model refuses any that it cannot honour.

    Attributes:
        language: a code such as `"fr"`; by default it is detected.
        task: `"translate"` writes English, whatever is spoken.
        prompt: names and terms to expect, spelt as they should be.
        channels: `"separate"` transcribes each channel on its own.
        track: an audio track's number, from 1, or its language; by default the one the file marks.
        no_vad: turn voice activity detection off, and decode all of the audio.
        timestamps: split even a short clip into sentences.
        word_timestamps: time each word, in `Segment.words`. It implies `timestamps`, and warns if
            the model can only estimate the times.
    """

    batch_size: int = bounded(8, 1, 256)
    language: str | None = None
    task: str = one_of("transcribe", "translate")
    prompt: str = ""
    channels: str = one_of("mix", "separate")
    track: Any = None  # a number or text
    no_vad: bool = False
    timestamps: bool = False
    word_timestamps: bool = False


class Transcriber(Pipeline[SpeechModel, SpeechOptions]):
    """Turns recordings into text. `zoo.load` returns one for a speech model.

    A recording is a path, a file's bytes, a binary file object, or `(samples, sample_rate)`, where
    mono samples are an array `[samples]`.

    Give options to `zoo.load`, as defaults, or to one call. The usual ones are `language="fr"`,
    `task="translate"`, `prompt`, `word_timestamps=True` and `beam_size`. For all of them, see
    `help(zoo.inference.speech.transcriber.SpeechOptions)` and `help(zoo.decoding.DecodingOptions)`.

    Args:
        draft: for speculative decoding, a cheaper model that proposes the text.
        speech_model: the model, its tokenizer and its defaults.

    Example:
        >>> import zoo
        >>> transcriber = zoo.load("an4")  # or "openai/whisper-tiny", for any speech
        >>> text = transcriber("talk.wav")
        >>> (transcript,) = transcriber.transcribe("talk.wav")  # with segments and their times
        >>> subtitles = transcript.to_srt()
    """

    verb = "transcribe"
    programs_class = SpeechPrograms
    _stored_options = ("language",)

    def __init__(
        self, speech_model: SpeechModel, draft: SpeechModel | None = None, **options: Any
    ) -> None:
        self._helper = Transcriber(greedy(draft)) if draft else None
        self.unexportable_options = ["draft"] if draft else []
        super().__init__(greedy(speech_model) if draft else speech_model, SpeechOptions(), options)
        run = self._run
        self.prompt = self.stored.processor.prompt(task=run.task, text=run.prompt)

    def __call__(
        self, audio: Audio | Iterable[Audio], sample_rate: int | None = None, **options: Any
    ) -> Any:
        """Returns the text of `audio`, or a list for several recordings. Bare arrays need
        `sample_rate`. `options` apply to this call only."""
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
        align: str | Path | None = None,
        **options: Any,
    ) -> list[Transcript]:
        """Returns a `Transcript` for each recording. Raises `ZooError` if one cannot be read.

        Args:
            audio, sample_rate, **options: as for a call.
            speak: a `.wav` file in which to speak one recording's text, each segment at its time.
            voice: the name of a Piper voice for `speak`, or its `.onnx` file.
            align: a text file of what is said in one recording. The result is its `Alignment`.
        """
        recordings, _ = _recordings(audio, sample_rate)
        speaker = None
        if speak or voice:
            speaker = speaker_for(recordings, speak, voice)
            options = {"timestamps": True} | options
        transcripts = []
        for result in self.stream(recordings, align=align, **options):
            if isinstance(result, ZooError):
                raise result
            transcripts.append(result)
        if speaker:
            speaker.speak(transcripts[0], self._resolve_options(options)[1].task == "translate")
        return transcripts

    def segments(
        self, audio: Audio, sample_rate: int | None = None, **options: Any
    ) -> Iterator[Segment]:
        """Yields one recording's segments, each as soon as it is decoded.

        `audio`, `sample_rate` and `options` are as for a call.
        """
        for result in self.stream(_recordings([audio], sample_rate)[0], True, **options):
            if isinstance(result, ZooError):
                raise result
            if isinstance(result, Segment):
                yield result

    def live(self, sample_rate: int = 16_000, **options: Any) -> LiveTranscriber:
        """Starts to transcribe mono audio that arrives in blocks, at `sample_rate`. `options` are
        as for a call."""
        stored, run = self._resolve_options(options)
        if self._helper or run.channels == "separate":
            name = "draft" if self._helper else "channels=separate"
            raise ZooError(f"{name} does not apply to live transcription; leave it out")
        run = dataclasses.replace(run, engine=self.engine.choose_engine(run, 0), progress=False)
        return LiveTranscriber(WindowDecoder(self, stored, run), stored.processor, sample_rate, run)

    def stream(
        self, recordings: Iterable[Audio], with_segments: bool = False, **options: Any
    ) -> Iterator[Any]:
        """Yields each recording's `Transcript` in order, or a `ZooError` if it cannot be read. With
        `with_segments`, a recording's `Segment`s come first, each as soon as it is decoded.

        `recordings` and `options` are as for a call.
        """
        text_file = options.pop("align", None)
        kept_attempts = options.pop("kept_attempts", None)  # a list to fill, for `zoo.explain`
        stored, run = self._resolve_options(options)
        recordings = _recordings(recordings, None)[0]
        if text_file is not None:
            results = self.stream(recordings, **options)
            yield from aligned_results(results, text_file, len(recordings), run, with_segments)
            return
        seconds = _total_seconds(recordings)
        engine_name = self.engine.choose_engine(run, seconds)  # A second costs about a sentence.
        window_run = dataclasses.replace(run, engine=engine_name, progress=False)
        decoder = WindowDecoder(self, stored, window_run, self._helper)
        decoder.kept = kept_attempts
        queue: collections.deque[Recording] = collections.deque()
        windows = self._windows(recordings, queue, run)
        seconds_done = 0.0
        # When streaming segments, the first batch is one window, and from a pipe every batch is.
        may_block = not all(map(_is_rereadable, recordings))
        later_sizes = itertools.repeat(1 if with_segments and may_block else run.batch_size)
        sizes = itertools.chain([1] if with_segments else [], later_sizes)
        batches = (list(itertools.islice(windows, size)) for size in sizes)
        read_ahead = usable_cores() > 1 and not may_block
        with progress_bar(run.progress) as bar:
            task = bar.add_task("Seconds of audio", total=seconds or None)
            for decoded in _decoded(batches, decoder, read_ahead):
                for (recording, _, channel), attempt in decoded:
                    for ready in recording.admit(attempt, channel):
                        self._add_window(recording, channel, ready, decoder, run)
                while queue:
                    if queue[0].done:
                        self._finish_languages(queue[0], decoder, run)
                    settled = queue[0].settle()
                    if with_segments:
                        yield from settled
                    if not queue[0].done:
                        break
                    finished = queue.popleft()
                    seconds_done += finished.seconds
                    yield finished.error or finished.transcript()
                bar.update(task, completed=seconds_done + sum(x.seconds for x in queue))

    def _resolve_options(self, changes: dict[str, Any]) -> tuple[SpeechModel, SpeechOptions]:
        stored, run = super()._resolve_options(changes)
        processor = stored.processor
        # Building the prompt raises if the model cannot honour the language, task or text.
        processor.prompt(language=run.language, task=run.task, text=run.prompt)
        if self._helper:
            self.engine.programs.check_drafting(stored.decoding)
        if stored.decoding.n_best > 1:
            raise ZooError("n_best does not apply to speech")
        return with_language(stored, run.language), run

    def _windows(
        self, recordings: list[Audio], queue: collections.deque[Recording], run: SpeechOptions
    ) -> Iterator[_Queued]:
        """Yields the windows of each recording in turn, and adds the recording to `queue` first."""
        config = self.stored.model.config
        # A model that pads its audio takes as long over a short window as over a full one.
        patience = _PATIENCE if config.pad_audio else LONG_PAUSE
        size = config.max_samples // FRAME
        lenient = not self.stored.processor.prompter.hallucinates
        cutter = functools.partial(WindowCutter, size, patience, not run.no_vad, lenient)
        for audio in recordings:
            recording = Recording(audio, run.channels == "separate", cutter, run.track)
            queue.append(recording)
            for caveat in self._caveats(run):
                recording.warn(caveat)
            yield from ((recording, window, channel) for window, channel in recording.windows())

    def _caveats(self, run: SpeechOptions) -> Iterator[str]:
        prompter, config = self.stored.processor.prompter, self.stored.processor.config
        yield from prompter.caveats(run.task)
        has_times = prompter.heads(config) or config.is_encoder_only or config.counts_tokens
        if run.word_timestamps and not has_times:
            yield "word times are estimates: this model's words are spread evenly over the speech"

    def _finish_languages(
        self, recording: Recording, decoder: WindowDecoder, run: SpeechOptions
    ) -> None:
        """At a recording's end, adds the windows that still wait for their language."""
        for channel, languages in recording.languages.items():
            for attempt in languages.release():
                self._add_window(recording, channel, attempt, decoder, run)
            for message in languages.warnings():
                recording.warn(message, channel)

    def _add_window(
        self,
        recording: Recording,
        channel: int | None,
        first: Attempt,
        decoder: WindowDecoder,
        run: SpeechOptions,
    ) -> None:
        processor = self.stored.processor
        by_sentence = run.timestamps or run.word_timestamps or not first.window.whole
        for attempt in decoder.repaired(first, recording.languages[channel]):
            recording.add(segmenting.segments(attempt, processor, by_sentence, channel))
            stats = DraftStats.of(attempt.output.details)
            recording.draft_stats = recording.draft_stats.plus(stats)
            for message in segmenting.warnings(attempt):
                recording.warn(message, channel)


def _decoded(
    batches: Iterator[list[_Queued]], decoder: WindowDecoder, read_ahead: bool
) -> Iterator[Iterable[tuple[_Queued, Attempt]]]:
    """Yields each batch's windows with their first attempts, up to and including an empty batch.

    With `read_ahead`, a thread reads the next batch while this one is decoded, so that the workers
    do not wait for it. That thread changes the `Recording`s, so it ends before each yield.
    """
    batch = next(batches)
    while batch:
        with ThreadPoolExecutor(1, "zoo-reader") as reader:
            upcoming = reader.submit(next, batches) if read_ahead else None
            attempts = decoder.decode([window for _, window, _ in batch])
        yield zip(batch, attempts, strict=True)
        batch = upcoming.result() if upcoming else next(batches)
    yield []


def _recordings(audio: Any, sample_rate: int | None) -> tuple[list[Audio], bool]:
    """Returns the recordings in `audio`, and whether `audio` is a single recording."""
    is_pair = isinstance(audio, tuple) and len(audio) == 2
    with_rate = is_pair and isinstance(audio[1], int | float | np.number)
    single = with_rate or is_file(audio) or isinstance(audio, np.ndarray)
    recordings = [audio] if single else list(audio)
    if sample_rate is None and any(isinstance(x, np.ndarray) for x in recordings):
        raise ZooError("an array needs its rate: pass sample_rate=, or (samples, rate)")
    return [(x, sample_rate) if isinstance(x, np.ndarray) else x for x in recordings], single  # type: ignore[misc]


def _is_rereadable(audio: Audio) -> bool:
    """Whether the audio can be read twice and without blocking, unlike a pipe."""
    if isinstance(audio, str | Path):
        return str(audio) != "-" and os.path.isfile(audio)  # noqa: PTH113  It never raises.
    return not hasattr(audio, "read")


def _total_seconds(recordings: list[Audio]) -> int:
    total = 0.0
    for audio in filter(_is_rereadable, recordings):
        with contextlib.suppress(ZooError):  # The error is reported when it is transcribed.
            total += duration(audio, exact=False)
    return round(total)
