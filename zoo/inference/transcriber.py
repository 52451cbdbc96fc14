"""A loaded speech model, to call on recordings."""

import collections
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.audio import SAMPLE_RATE, Audio, duration
from zoo.errors import ZooError
from zoo.inference.audio_engine import AudioEngine
from zoo.inference.engine import use_xla
from zoo.inference.listening import Request, check_request
from zoo.inference.recording import Recording
from zoo.inference.settings import SpeechOptions, override
from zoo.inference.transcript import Transcript
from zoo.inference.writing import write_down
from zoo.pretrained.stored import SpeechModel
from zoo.pretrained.whisper_tokens import DETECT
from zoo.progress import progress_bar


class Transcriber:
    """Turns recordings into text. Options given here are defaults, which each call may change.

    A recording is a path, or `(samples, sample_rate)`. The options are the fields of
    `SpeechOptions` and `DecodingOptions`.

    Attributes:
        model: the `keras.Model`.
    """

    verb = "transcribe"

    def __init__(self, speech_model: SpeechModel, **options: Any) -> None:
        self.model = speech_model.model
        self.tokenizer = speech_model.tokenizer
        self._stored = speech_model
        self._engine = AudioEngine(speech_model)
        self._run, self._request = SpeechOptions(), Request(speech_model.decoding)
        self._run, self._request = self._options(options)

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
        run, request = self._options(options)
        whisper, recordings = self._stored.whisper, list(recordings)
        language = whisper.language_id(run.language) if whisper else DETECT
        waiting = (
            Recording(audio, self.model.config.max_samples, language) for audio in recordings
        )
        queue: collections.deque[Recording] = collections.deque()
        active: list[Recording] = []
        seconds = _total_seconds(recordings)
        xla = use_xla(run.engine, seconds, run.batch_size)  # A second is about a sentence's work.
        with progress_bar(run.progress) as bar:
            task = bar.add_task("Seconds of audio", total=seconds)
            # Each round hears one window of several recordings, since a window waits on its last.
            while (
                fresh := list(itertools.islice(waiting, run.batch_size - len(active)))
            ) or active:
                queue += fresh
                active = [recording for recording in active + fresh if not recording.done]
                bar.advance(task, self._hear_next(active, run, request, xla) / SAMPLE_RATE)
                active = [recording for recording in active if not recording.done]
                while queue and queue[0].done:
                    yield self._result(queue.popleft())

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Writes a model folder, with this transcriber's decoding and language as its defaults."""
        self.speech_model.save(folder, overwrite)

    @property
    def speech_model(self) -> SpeechModel:
        """The model with this transcriber's decoding and language."""
        whisper = self._stored.whisper
        if whisper and self._run.language:
            whisper = dataclasses.replace(whisper, language=self._run.language)
        return dataclasses.replace(self._stored, decoding=self._request.options, whisper=whisper)

    @property
    def request(self) -> Request:
        return self._request

    def _options(self, changes: dict[str, Any]) -> tuple[SpeechOptions, Request]:
        run, decoding = override(
            self._run, self._request.options, changes, self.model.decoder.beam_option
        )
        request, whisper = Request(decoding, run.task), self._stored.whisper
        check_request(self._stored, request)
        if whisper:
            whisper.language_id(run.language)
        elif run.language:
            raise ZooError("language applies only to Whisper; this model knows just one")
        if run.word_timestamps and not (whisper and whisper.alignment_heads):
            raise ZooError("word_timestamps needs a Whisper model that lists its alignment heads")
        return run, request

    def _hear_next(
        self, recordings: list[Recording], run: SpeechOptions, request: Request, xla: bool
    ) -> int:
        """Moves each recording on by one window. Returns how many samples that was in all."""
        whisper, moved = self._stored.whisper, 0
        timer = (
            functools.partial(self._engine.time_tokens, xla=xla) if run.word_timestamps else None
        )

        def needs_timestamps(recording: Recording) -> bool:
            is_long = recording.position > 0 or not recording.is_last_window
            wanted = run.timestamps or run.word_timestamps or is_long
            return whisper is not None and whisper.writes_timestamps and wanted

        for timestamps, members in itertools.groupby(
            sorted(recordings, key=needs_timestamps), needs_timestamps
        ):
            group, asked = list(members), request._replace(timestamps=timestamps)
            windows = [recording.window(end_at_pause=not timestamps) for recording in group]
            results = self._engine.hear(windows, [x.language for x in group], asked, xla)
            for recording, window, heard in zip(group, windows, results, strict=True):
                samples = write_down(self._stored, recording, window, heard, asked, timer)
                recording.advance(samples)
                moved += samples
        return moved

    def _result(self, recording: Recording) -> Transcript | ZooError:
        whisper = self._stored.whisper
        language = (
            whisper.language_code(recording.language) if whisper and recording.segments else None
        )
        return recording.error or Transcript(recording.segments, language)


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
