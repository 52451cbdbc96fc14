"""Prepares a window of 16 kHz audio for a `Seq2Seq`, which computes the features itself."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.config import ModelConfig
from zoo.data.audio.read import SAMPLE_RATE
from zoo.data.processors.base import Processor
from zoo.data.processors.prompter import Prompter
from zoo.data.tokenizers.base import TextTokenizer
from zoo.decoding.program import Input, Row


class AudioProcessor(Processor):
    def __init__(self, tokenizer: TextTokenizer, config: ModelConfig, prompter: Prompter) -> None:
        super().__init__(tokenizer, config)
        self.prompter = prompter
        most = config.max_samples
        self.frame_samples = round(most / max(config.frames(most), 1))  # per encoder state
        # Pad to at least a second, so that the features and the silence test have frames.
        shortest = most if config.pad_audio else SAMPLE_RATE
        usual = 4 * SAMPLE_RATE if config.convolutions else most  # Convolutions use 20 MB a second.
        source = Input((None,), "float32", 0, shortest, most, unit=SAMPLE_RATE, usual=usual)
        self.inputs = {"source": source, "lengths": Input(())}

    def encode(self, item: np.ndarray) -> Row:
        return {"source": item, "lengths": len(item), "prompt": self.prompt()}

    def prompt(self, text: str = "", **settings: Any) -> list[int]:
        """Returns the prompt. `text` has words to expect, in up to half of the decoder's length."""
        hints = self.tokenizer.encode(text) if text else []
        most = self.config.max_length // 2 - 1
        prompt = self.prompter.prompt(hints=hints, **settings)
        if len(hints) > most:
            raise ZooError(f"the prompt has {len(hints)} tokens; this model takes {most}")
        return prompt

    def decode(self, ids: Sequence[int]) -> str:
        """Returns the text of `ids` as one line."""
        return re.sub(r"\s+", " ", super().decode(ids), flags=re.ASCII).strip(" ")

    def source(self, inputs: Row) -> Any:
        return inputs["source"], inputs["lengths"]

    def sample(self, above: int, width: int) -> np.ndarray:
        """Returns a speech-like buzz, in values that 16-bit PCM represents exactly."""
        time = np.arange(min(above + SAMPLE_RATE, width)) / SAMPLE_RATE
        phase = 2 * np.pi * 140 * time + 20 * np.sin(5 * time)
        buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
        return (np.round(4000 * buzz * np.sin(6 * time) ** 4) / 32768).astype("float32")
