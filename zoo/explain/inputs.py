"""What differs between text and speech: reading the input, and decoding it."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from zoo.data.audio import SAMPLE_RATE, duration, read_audio
from zoo.data.audio_batches import pad_audio
from zoo.data.tasks import as_source
from zoo.errors import ZooError
from zoo.explain.axes import END, Axis, from_text
from zoo.inference import Transcriber, Translator
from zoo.inference.audio_engine import AudioEngine
from zoo.inference.batching import Job
from zoo.inference.engine import Engine
from zoo.layers.audio import HOP
from zoo.pretrained.whisper_tokens import DETECT
from zoo.validation import check_text

_UNIT_SAMPLES = 1280  # Audio is explained in stretches of about 80 ms.


class Input(NamedTuple):
    source: Any  # for the encoder, as a batch of one
    removed: Any  # the same, with unknown tokens or silence in place of everything
    axis: Axis
    removable: np.ndarray  # [units]
    stride: int = 1  # the encoder's positions in a unit
    prefix_words: int = 0
    audio: np.ndarray | None = None


class TextInputs:
    def __init__(self, translator: Translator) -> None:
        self._text_model, self._engine = translator.text_model, Engine(translator.generator)
        self.options = dataclasses.replace(self._text_model.decoding, n_best=1)

    def read(self, text: Any) -> Input:
        check_text(text, "the source")
        config, tokenizer = self._text_model.model.config, self._text_model.tokenizer
        (task, before), (ids, axis) = (
            from_text(x, tokenizer)
            for x in (self._text_model.prefix, as_source(self._text_model.task, text))
        )
        source = np.array([[*task, *ids, config.end_id]], "int32")
        if not ids:
            raise ZooError("the source is empty, so there is nothing to explain")
        if source.size > config.max_length:
            room = config.max_length - len(task) - 1
            raise ZooError(f"the source has {len(ids)} tokens, over the model's {room}; split it")
        removable = np.repeat([False, True, False], [len(task), len(ids), 1])
        removed, axis = (
            np.full_like(source, tokenizer.unknown_id),
            before.then(axis).then(Axis.of(END)),
        )
        return Input(source, removed, axis, removable, prefix_words=len(before.words))

    def output(self, given: Input, needed: bool) -> tuple[list[int], list[int]]:
        """The decoder's prompt, and the model's own tokens if they are `needed`."""
        if not needed:
            return [], []
        shape = (1, self._text_model.model.config.max_length)
        noise = np.random.default_rng(self.options.seed).random(shape, "float32")
        job = Job(given.source.tolist(), self.options, noise=lambda _: noise)
        ((_, found),) = self._engine.generate(job, batch_size=1, xla=False)
        return [], found.tokens[0, : found.lengths[0]].tolist()


class SpeechInputs:
    def __init__(self, transcriber: Transcriber) -> None:
        self._speech_model, self._request = transcriber.speech_model, transcriber.request
        self._engine, self.options = AudioEngine(self._speech_model), self._request.options

    def read(self, audio: Any) -> Input:
        config = self._speech_model.model.config
        if duration(audio) > config.max_seconds:
            raise ZooError(f"the recording lasts over the model's {config.max_seconds} s; cut it")
        samples = read_audio(audio)[: config.max_samples]  # Resampling may add a sample.
        if not len(samples):
            raise ZooError("the recording is empty, so there is nothing to explain")
        frame = HOP * config.first_stride * 2
        stride = max(round(_UNIT_SAMPLES / frame), 1)
        units = math.ceil(config.frames(len(samples)) / stride)
        labels = [f"{unit * stride * frame / SAMPLE_RATE:.2f}" for unit in range(units)]
        if config.pad_audio and units * stride < config.frames(config.max_samples):
            labels.append("silence")  # what such a model hears for the rest of its window
        waveform, lengths = pad_audio([samples], (1, len(samples)))
        removable = np.arange(len(labels)) < units
        silence = (waveform * 0, lengths)
        return Input((waveform, lengths), silence, Axis.of(*labels), removable, stride, 0, samples)

    def output(self, given: Input, needed: bool) -> tuple[list[int], list[int]]:
        whisper = self._speech_model.whisper
        if not (needed or whisper):
            return [], []
        language = whisper.language_id(None) if whisper else DETECT
        (heard,) = self._engine.hear([given.source[0][0]], [language], self._request, xla=False)
        ids = heard.tokens[: heard.lengths].tolist()
        if whisper is None:
            return [], ids
        return whisper.prompt(int(heard.languages), self._request.task, timestamps=False)[1:], ids
