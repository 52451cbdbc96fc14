"""Runs a speech model over windows of audio: padded, compiled, and retried where it stumbles."""

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zoo import backend
from zoo.data.audio import SAMPLE_RATE
from zoo.data.audio_batches import pad_audio
from zoo.data.batches import pad
from zoo.inference.batching import bucket_width, power_of_two
from zoo.inference.listening import DOUBTFUL, Heard, Request, hear
from zoo.inference.word_times import alignment_weights, token_times
from zoo.pretrained.stored import SpeechModel

# Whisper's cure for a loop or a doubtful result is to sample, ever more freely.
_RETRY_TEMPERATURES = (0.3, 0.6, 1.0)
_LOOPING = 2.4  # Text that zlib shrinks by more than this repeats itself.


class AudioEngine:
    """Keeps the compiled functions of one model. They read its weights as they are at each call."""

    def __init__(self, speech_model: SpeechModel) -> None:
        self._speech_model = speech_model
        self.identity: str | None = None  # see `loading.load_unchanging`
        self._compiled = functools.lru_cache(maxsize=16)(self._compile)

    def hear(
        self, windows: Sequence[np.ndarray], languages: Sequence[int], request: Request, xla: bool
    ) -> list[Heard]:
        results = self.hear_once(windows, languages, request, xla)
        if self._speech_model.whisper is None or request.options.samples:
            return results
        for temperature in _RETRY_TEMPERATURES:
            rows = [
                row for row, heard in enumerate(results) if self._quality(heard) < (True, DOUBTFUL)
            ]
            if not rows:
                break
            options = request.options.override(temperature=temperature, seed=0)
            again = [windows[row] for row in rows], [results[row].languages for row in rows]
            for row, heard in zip(
                rows, self.hear_once(*again, request._replace(options=options), xla), strict=True
            ):
                if heard.lengths:
                    results[row] = max(results[row], heard, key=self._quality)
        return results

    def time_tokens(
        self, window: np.ndarray, prompt: list[int], tokens: list[int], xla: bool
    ) -> np.ndarray:
        """When each token starts, and then when the last one ends, in seconds."""
        config, row = self._speech_model.model.config, [*prompt, *tokens]
        shape = (1, min(bucket_width([row], xla), config.max_length))
        inputs = {"source": self._pad([window], xla), "tokens": pad([row], shape, config.end_id)}
        weights = self._compiled(None, xla)(inputs)[0]
        # The step that reads a token looks at the sound of the next.
        return token_times(weights[:, len(prompt) - 1 : len(row), : config.frames(len(window))])

    def hear_once(
        self, windows: Sequence[np.ndarray], languages: Sequence[int], request: Request, xla: bool
    ) -> list[Heard]:
        source = self._pad(windows, xla)
        rows = len(source[1])
        inputs = {"source": source, "language": np.resize(np.array(languages, "int32"), rows)}
        if request.options.samples:
            # The same noise for every row, so that no result depends on its place in the batch.
            random = np.random.default_rng(request.options.seed)
            noise = random.random(self._speech_model.model.config.max_length, "float32")
            inputs["noise"] = np.tile(noise, (rows, 1, 1))
        heard = self._compiled(request, xla)(inputs)
        return [Heard(*(field[row] for field in heard)) for row in range(len(windows))]

    def _quality(self, heard: Heard) -> tuple[bool, float]:
        text = self._speech_model.tokenizer.decode(heard.tokens[: heard.lengths]).encode()
        sound = len(text) <= _LOOPING * len(zlib.compress(text))
        return sound, float(heard.log_probs) if heard.lengths else 0.0

    def _compile(self, request: Request | None, xla: bool) -> Callable[..., Any]:
        model, whisper = self._speech_model.model, self._speech_model.whisper
        function: Callable[..., Any]
        if request is None:
            function = functools.partial(
                alignment_weights, model, whisper.alignment_heads if whisper else []
            )
        else:
            function = functools.partial(hear, self._speech_model, request)
        identity = f"{self.identity}{request}" if self.identity and request else None
        return backend.compile_function(function, model.variables, xla, identity)

    def _pad(self, windows: Sequence[np.ndarray], xla: bool) -> tuple[np.ndarray, np.ndarray]:
        config = self._speech_model.model.config
        rows, samples = len(windows), max(SAMPLE_RATE, *map(len, windows))
        if xla:
            rows, samples = (
                power_of_two(rows),
                SAMPLE_RATE * power_of_two(-(-samples // SAMPLE_RATE)),
            )
        samples = config.max_samples if config.pad_audio else min(samples, config.max_samples)
        # Spare rows copy a real one, so that they keep no search running.
        return pad_audio([*windows, *[windows[0]] * (rows - len(windows))], (rows, samples))
