"""Whisper's prompter and tokenizer: the special tokens that select its language and task."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

from zoo._core.errors import ZooError
from zoo.config import ModelConfig
from zoo.data.processors.prompter import Output, Prompter
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.decoding.program import Row

DETECT = -1  # In a prompt, this placeholder is replaced by the detected language's id.
DOUBTFUL = -1.0  # Whisper's paper treats a lower mean log-probability as a failure.
_RETRY_TEMPERATURES = (0.3, 0.6, 1.0)


@dataclasses.dataclass(frozen=True)
class WhisperTokens(Prompter):
    """Ids from the checkpoint's generation config. An English-only model has no `languages`.

    Attributes:
        suppress, suppress_first: tokens that are banned everywhere, and as the first token.
        language: the language to assume instead of detecting one.
        translates: whether the model was trained to translate.
    """

    family = "whisper"
    hallucinates = True

    start: int
    no_timestamps: int
    languages: dict[str, int]
    tasks: dict[str, int]
    suppress: list[int]
    suppress_first: list[int]
    alignment_heads: list[list[int]]
    language: str | None = None
    translates: bool = True

    def __post_init__(self) -> None:
        self.prompt()  # This rejects an unknown language.

    @property
    def no_speech(self) -> int:
        return self.no_timestamps - 1

    @property
    def previous_text(self) -> int:
        return self.no_timestamps - 2

    @property
    def codes(self) -> Sequence[str]:
        return list(self.languages)

    def heads(self, config: ModelConfig) -> Sequence[Sequence[int]]:
        """Returns the alignment heads. If none are listed, or the list is that of a distilled
        model's teacher, every head in the later half of the layers is used."""
        layers, heads = config.num_decoder_layers, config.num_heads
        listed = self.alignment_heads
        if listed and all(len(x) == 2 and 0 <= x[0] < layers and 0 <= x[1] < heads for x in listed):
            return listed
        return [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]

    def prompt(
        self, language: str | None = None, task: str = "transcribe", hints: Sequence[int] = ()
    ) -> list[int]:
        code = (language or self.language or "").lower()
        known = sorted(self.languages) or ["en"]
        if code and code not in known:
            raise ZooError(f"unknown language code {code!r}; this model knows: {' '.join(known)}")
        if self.languages and task not in self.tasks:
            raise ZooError(f"this model has no token for the task {task}")
        if self.languages:
            middle = [self.languages.get(code, DETECT), self.tasks[task]]
        else:
            middle = super().prompt(task=task)
        earlier = [self.previous_text, *hints] if hints else []
        return [*earlier, self.start, *middle, self.no_timestamps]

    def caveats(self, task: str) -> list[str]:
        untrained = "large-v3-turbo was not trained to translate, and keeps the spoken language"
        return [untrained] if task == "translate" and not self.translates else []

    def language_in(self, prompt: list[int]) -> str | None:
        codes = (code for code, token in self.languages.items() if token in prompt)
        return next(codes, None if self.languages else "en")

    def with_language(self, language: str | None, fine_tuning: bool = False) -> Self:
        language = language or self.language
        if fine_tuning and self.languages and not language:
            raise ZooError("say which language the clips are in, such as --language en")
        return dataclasses.replace(self, language=language)

    def search(self, *arguments: Any) -> Row:
        from zoo.pretrained.families.whisper.search import search  # It imports this module.

        return search(self, *arguments)

    def with_fallback(
        self, outputs: list[Output], sample: Callable[[list[int], float], list[Output]]
    ) -> list[Output]:
        """Temperature fallback: resamples looping or doubtful outputs at rising temperatures."""
        best = list(outputs)
        for temperature in _RETRY_TEMPERATURES:
            if rows := [row for row, x in enumerate(best) if _quality(x) < (True, DOUBTFUL)]:
                for row, output in zip(rows, sample(rows, temperature), strict=True):
                    if output.tokens:
                        best[row] = max(best[row], output, key=_quality)
        return best


class WhisperTokenizer(BytePairTokenizer):
    """Whisper's BPE. Every word gets a leading space, and added tokens never count as text."""

    def __init__(self, proto: bytes, tokens: WhisperTokens) -> None:
        super().__init__(proto, added_words=False)
        if self.special.get("<|notimestamps|>") != tokens.no_timestamps:
            raise ZooError("its tokenizer is another model's: their special tokens differ")

    def encode(self, text: str) -> list[int]:
        return super().encode("".join(f" {word}" for word in text.split()))


def _quality(output: Output) -> tuple[bool, float]:
    return not output.looping, output.log_prob if output.tokens else 0.0
