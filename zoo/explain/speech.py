"""Explains a speech recogniser, by following the pipeline that `zoo transcribe` runs."""

import logging
import os
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.audio.read import SAMPLE_RATE, Audio, name_of, stream_channels
from zoo.decoding.program import Search
from zoo.explain.explanation import Explanation
from zoo.explain.inputs import Units, audio_units
from zoo.explain.part import Part
from zoo.explain.sequence import PartMaker
from zoo.inference import Transcriber
from zoo.inference.search import best_outputs
from zoo.inference.speech.retries import Attempt
from zoo.inference.speech.vad import FRAME, VoiceDetector
from zoo.inference.speech.windows import Window
from zoo.inference.speech.word_times import place_words, warp

logger = logging.getLogger(__name__)


class SpeechExplainer:
    def __init__(self, transcriber: Transcriber, progress: bool) -> None:
        if transcriber.run_options.channels == "separate":
            raise ZooError("an explanation takes one channel; load the model with channels=mix")
        self._transcriber, self._processor = transcriber, transcriber.stored.processor
        self._parts = PartMaker(transcriber, progress)

    def __call__(self, audio: Audio, target: str | None) -> Explanation:
        samples, warnings = self._read(audio)
        # The transcriber reads a file again, so that its warnings name it. It cannot reread a pipe.
        reads_again = target is None and isinstance(audio, str | Path) and os.path.isfile(audio)  # noqa: PTH113
        if reads_again:
            return self._own(audio, samples, [])
        for warning in warnings:
            logger.warning(f"{name_of(audio)}: {warning}")
        if target is None:
            return self._own((samples, SAMPLE_RATE), samples, warnings)
        return self._given(samples, target, warnings)

    def _read(self, audio: Audio) -> tuple[np.ndarray, list[str]]:
        config, track = self._processor.config, self._transcriber.run_options.track
        samples = np.zeros(0, "float32")
        warnings: list[str] = []
        for block in stream_channels(audio, warnings.append, track=track):
            samples = np.concatenate([samples, block[:, 0]])
            if len(samples) > config.max_samples + 1:  # Resampling may add a sample.
                raise ZooError(
                    f"the recording lasts over the model's {config.max_seconds} s; cut it"
                )
        if not len(samples):
            raise ZooError("the recording is empty, so there is nothing to explain")
        return samples, warnings

    def _own(self, audio: Audio, samples: np.ndarray, warnings: list[str]) -> Explanation:
        attempts: list[Attempt] = []
        (transcript,) = self._transcriber.transcribe(
            [audio], word_timestamps=True, kept_attempts=attempts
        )
        parts = []
        for attempt in attempts:
            if attempt.output.text:
                units = audio_units(self._processor, attempt.window)
                part = self._parts.written(units, attempt.output)
                self._set_times(part, units, attempt.window, attempt.starts)
                parts.append(part)
        if not parts:
            raise ZooError("the model heard no words, so there is nothing to explain")
        return Explanation(
            parts,
            transcript.text,
            warnings=[*warnings, *transcript.warnings],
            is_cut=any(attempt.output.at_limit for attempt in attempts),
            audio=samples,
        )

    def _given(self, samples: np.ndarray, target: str, warnings: list[str]) -> Explanation:
        """Explains the whole recording as one window, since `target` cannot be cut to match."""
        transcriber, run = self._transcriber, self._transcriber.run_options
        frames = list(VoiceDetector(not run.no_vad).push(samples, True))
        window = Window(frames, detected=not run.no_vad)
        if not window.runs:
            window = Window(frames, detected=False)
        if not window.runs:
            raise ZooError("the recording is silent, so there is nothing to explain")
        units, prompt = audio_units(self._processor, window), transcriber.prompt
        if min(prompt, default=0) < 0:  # A search fills in the detected language.
            search, row = Search(transcriber.stored.decoding), units.row | {"prompt": prompt}
            prompt = best_outputs(transcriber, search, [row], run)[0].prompt
        part = self._parts.given(units, prompt, target)
        # Each token starts where the best monotonic path through the attention enters it.
        weights = part.weights("mean", words=False)[:, units.removable]
        entries = warp((weights.mean(axis=0) - weights) / (weights.std(axis=0) + 1e-9))
        starts = entries * units.stride * self._processor.frame_samples // FRAME
        self._set_times(part, units, window, np.append(starts, len(window)))
        warnings = [*warnings, "the times of a given text's words are estimates"]
        return Explanation([part], target, warnings, is_given=True, audio=samples)

    def _set_times(self, part: Part, units: Units, window: Window, starts: np.ndarray) -> None:
        """Starts each word when a transcript would, and spreads its tokens over it. `starts` is as
        in `Attempt`."""
        processor, tokens = self._processor, part.case.tokens.tolist()
        ids = [token for token in tokens if token != processor.config.end_id]
        times: list[float] = []
        end = window.times(0, 1)[0]
        for place in place_words(ids, processor.decode, starts, window):
            start, end = window.times(place.start, place.end)
            times += [start] * (place.tokens.start - len(times))  # a token for the space
            count = place.tokens.stop - len(times)
            times += np.linspace(start, end, count, endpoint=False).tolist()
        part.token_starts = times + [end] * (len(tokens) - len(times))
        part.unit_seconds = units.stride * processor.frame_samples / SAMPLE_RATE
