"""A window of 16 kHz audio as a `Seq2Seq` reads it. The model makes its own features."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.audio.read import SAMPLE_RATE, Audio, stream_audio
from zoo.data.processors.axes import Axis
from zoo.data.processors.base import Processor, Units
from zoo.data.processors.prompter import Prompter
from zoo.decoding.program import Input, Row

_UNIT_SAMPLES = 1280  # Audio is explained in stretches of about 80 ms.


class AudioProcessor(Processor):
    def __init__(self, tokenizer: Any, config: Any, prompter: Prompter) -> None:
        super().__init__(tokenizer, config)
        self.prompter, most = prompter, config.max_samples
        self.frame_samples = round(most / max(config.frames(most), 1))  # for each of its states
        # A second at least, which the features and the test for silence need to have frames.
        shortest = most if config.pad_audio else SAMPLE_RATE
        usual = 4 * SAMPLE_RATE if config.convolutions else most  # They take 20 MB a second.
        source = Input((None,), "float32", 0, shortest, most, unit=SAMPLE_RATE, usual=usual)
        self.inputs = {"source": source, "lengths": Input(())}

    def encode(self, item: np.ndarray) -> Row:
        return {"source": item, "lengths": len(item), "prompt": self.prompt()}

    def prompt(self, text: str = "", **settings: Any) -> list[int]:
        """`text` has words to expect. It may take half of the decoder's room."""
        hints, most = self.tokenizer.encode(text) if text else [], self.config.max_length // 2 - 1
        prompt = self.prompter.prompt(hints=hints, **settings)
        if len(hints) > most:
            raise ZooError(f"the prompt has {len(hints)} tokens; this model takes {most}")
        return prompt

    def decode(self, ids: Sequence[int]) -> str:
        """On one line."""
        return re.sub(r"\s+", " ", super().decode(ids), flags=re.ASCII).strip(" ")

    def source(self, inputs: Row) -> Any:
        return inputs["source"], inputs["lengths"]

    def units(self, item: Audio) -> Units:
        config = self.config
        samples = np.zeros(0, "float32")
        for block in stream_audio(item):
            samples = np.concatenate([samples, block])
            if len(samples) > config.max_samples + 1:  # Resampling may add a sample.
                raise ZooError(
                    f"the recording lasts over the model's {config.max_seconds} s; cut it"
                )
        samples = samples[: config.max_samples]
        if not len(samples):
            raise ZooError("the recording is empty, so there is nothing to explain")
        stride = max(round(_UNIT_SAMPLES / self.frame_samples), 1)
        units = math.ceil(config.frames(len(samples)) / stride)
        labels = [f"{i * stride * self.frame_samples / SAMPLE_RATE:.2f}" for i in range(units)]
        if config.pad_audio and units * stride < config.frames(config.max_samples):
            labels.append("silence")  # what such a model gets for the rest of its window
        silence, removable = self.encode(samples * 0), np.arange(len(labels)) < units
        return Units(
            self.encode(samples), silence, Axis.of(*labels), removable, stride, audio=samples
        )

    def sample(self, above: int, width: int) -> np.ndarray:
        """A gliding buzz that swells like syllables, in values that 16 bits hold exactly."""
        time = np.arange(min(above + SAMPLE_RATE, width)) / SAMPLE_RATE
        phase = 2 * np.pi * 140 * time + 20 * np.sin(5 * time)
        buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
        return (np.round(4000 * buzz * np.sin(6 * time) ** 4) / 32768).astype("float32")

    def in_graph(self) -> Any:
        from zoo.export.graph.audio import in_graph

        return in_graph(self)
