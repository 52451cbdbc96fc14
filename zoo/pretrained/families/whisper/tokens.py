"""The special tokens through which Whisper is told what to do."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

from zoo._core.errors import ZooError
from zoo.data.processors.prompter import Output, Prompter
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.decoding.program import Row

DETECT = -1  # in a prompt, in place of a language's id
DOUBTFUL = -1.0  # a mean log-probability, from Whisper's paper
_RETRY_TEMPERATURES = (0.3, 0.6, 1.0)


@dataclasses.dataclass(frozen=True)
class WhisperTokens(Prompter):
    """Ids from the checkpoint's generation config. An English-only model has no `languages`.

    Attributes:
        suppress, suppress_first: never written; not written as the first token.
        language: what to assume instead of detecting it.
        translates: it was trained for that task.
    """

    family = "whisper"
    invents = True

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
        self.prompt()

    @property
    def no_speech(self) -> int:
        return self.no_timestamps - 1

    @property
    def previous_text(self) -> int:
        return self.no_timestamps - 2

    @property
    def codes(self) -> Sequence[str]:
        return list(self.languages)

    def heads(self, config: Any) -> Sequence[Sequence[int]]:
        """The later layers' serve where none are listed, or only those of a distilled model's
        teacher."""
        layers, heads, listed = config.num_decoder_layers, config.num_heads, self.alignment_heads
        if listed and all(len(x) == 2 and 0 <= x[0] < layers and 0 <= x[1] < heads for x in listed):
            return listed
        return [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]

    def prompt(
        self, language: str | None = None, task: str = "transcribe", hints: Sequence[int] = ()
    ) -> list[int]:
        code, known = (language or self.language or "").lower(), sorted(self.languages) or ["en"]
        if code and code not in known:
            raise ZooError(f"unknown language code {code!r}; this model knows: {' '.join(known)}")
        if self.languages and task not in self.tasks:
            raise ZooError(f"this model has no token for the task {task}")
        middle = (
            [self.languages.get(code, DETECT), self.tasks[task]]
            if self.languages
            else super().prompt(task=task)
        )
        earlier = [self.previous_text, *hints] if hints else []
        return [*earlier, self.start, *middle, self.no_timestamps]

    def caveats(self, task: str) -> list[str]:
        untrained = "large-v3-turbo was not trained to translate, and keeps the spoken language"
        return [untrained] * (task == "translate" and not self.translates)

    def language_in(self, prompt: list[int]) -> str | None:
        codes = (code for code, token in self.languages.items() if token in prompt)
        return next(codes, None if self.languages else "en")

    def with_language(self, language: str | None, fine_tuning: bool = False) -> Self:
        language = language or self.language
        if fine_tuning and self.languages and not language:
            raise ZooError("say which language the clips are in, such as --language en")
        return dataclasses.replace(self, language=language)

    def search(self, *arguments: Any) -> Row:
        from zoo.pretrained.families.whisper.search import search  # needs Keras

        return search(self, *arguments)

    def retried(
        self, outputs: list[Output], sample: Callable[[list[int], float], list[Output]]
    ) -> list[Output]:
        """The cure for a loop or a doubtful result is to sample, ever more freely."""
        best = list(outputs)
        for temperature in _RETRY_TEMPERATURES:
            if rows := [row for row, x in enumerate(best) if _quality(x) < (True, DOUBTFUL)]:
                for row, output in zip(rows, sample(rows, temperature), strict=True):
                    if output.tokens:
                        best[row] = max(best[row], output, key=_quality)
        return best


class WhisperTokenizer(BytePairTokenizer):
    """Text starts with a space, as every word does, and no added token is text."""

    def __init__(self, proto: bytes, tokens: WhisperTokens) -> None:
        super().__init__(proto, added_words=False)
        if self.special.get("<|notimestamps|>") != tokens.no_timestamps:
            raise ZooError("its tokenizer is another model's: their special tokens differ")

    def encode(self, text: str) -> list[int]:
        return super().encode("".join(f" {word}" for word in text.split()))


def _quality(output: Output) -> tuple[bool, float]:
    return not output.looping, output.log_prob if output.tokens else 0.0
