"""The special tokens through which Whisper is told what to do, and says when words were spoken."""

import dataclasses
import zlib
from collections.abc import Callable
from typing import Any, Self

from zoo.errors import ZooError
from zoo.processors.prompter import Output, Prompter, Span
from zoo.runtime.program import Row
from zoo.tokenizers.byte_pairs import BytePairTokenizer

DETECT = -1  # in a prompt, in place of a language's id
DOUBTFUL = -1.0  # a mean log-probability; this and the next are the figures of Whisper's paper
_LOOPING = 2.4  # Text that zlib shrinks by more than this repeats itself.
_RETRY_TEMPERATURES = (0.3, 0.6, 1.0)
_SECONDS_PER_TIMESTAMP = 0.02


@dataclasses.dataclass(frozen=True)
class WhisperTokens(Prompter):
    """Ids from the checkpoint's generation config. An English-only model has no `languages`.

    Attributes:
        suppress, suppress_first: never written; not written as the first token.
        language: what to assume instead of detecting it.
    """

    start: int
    no_timestamps: int
    languages: dict[str, int]
    tasks: dict[str, int]
    suppress: list[int]
    suppress_first: list[int]
    latest_first_timestamp: int
    alignment_heads: list[list[int]]
    language: str | None = None
    writes_timestamps: bool = True

    def __post_init__(self) -> None:
        self.prompt()

    @property
    def no_speech(self) -> int:
        return self.no_timestamps - 1

    @property
    def first_timestamp(self) -> int:
        return self.no_timestamps + 1

    def prompt(
        self, language: str | None = None, task: str = "transcribe", timestamps: bool = False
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
        return [self.start, *middle] + ([] if timestamps else [self.no_timestamps])

    def language_in(self, prompt: list[int]) -> str:
        return next((code for code, token in self.languages.items() if token in prompt), "en")

    def with_language(self, language: str | None, fine_tuning: bool = False) -> Self:
        language = language or self.language
        if fine_tuning and self.languages and not language:
            raise ZooError("say which language the clips are in, such as --language en")
        # Transcripts have no timestamps, so the model forgets how to write them.
        timed = self.writes_timestamps and not fine_tuning
        return dataclasses.replace(self, language=language, writes_timestamps=timed)

    def search(self, *arguments: Any) -> Row:
        from zoo.families.whisper.search import search  # needs Keras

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

    def spans(self, tokens: list[int], seconds: float) -> tuple[list[Span], float]:
        first_id, spans, text, opened = self.first_timestamp, [], [], 0.0
        for token in tokens:
            if token < first_id:
                text.append(token)
                continue
            time = min((token - first_id) * _SECONDS_PER_TIMESTAMP, seconds)
            if text:
                spans.append(Span(text, opened, time))
            text, opened = [], time
        # A segment opened but never closed runs past the window, and the next window starts with
        # it; unless that would hardly advance, or leave hardly anything to transcribe.
        closed = spans[-1].end if spans else 0.0
        reopened = len(tokens) > 1 and min(tokens[-2:]) >= first_id
        if closed >= 1 and (text or (reopened and seconds - closed >= 1)):
            return spans, closed
        return [*spans, Span(text, opened, seconds)] if text else spans, seconds


class WhisperTokenizer(BytePairTokenizer):
    """Text starts with a space, as every word does, and no added token is text."""

    def __init__(self, proto: bytes, tokens: WhisperTokens) -> None:
        super().__init__(proto, added_words=False)
        if self.special.get("<|notimestamps|>") != tokens.no_timestamps:
            raise ZooError("its tokenizer is another model's: their special tokens differ")

    def encode(self, text: str) -> list[int]:
        return super().encode("".join(f" {word}" for word in text.split()))


def _quality(output: Output) -> tuple[bool, float]:
    text = output.text.encode()
    sound = len(text) <= _LOOPING * len(zlib.compress(text))
    return sound, output.log_prob if output.tokens else 0.0
