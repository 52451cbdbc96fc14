"""How a speech model is told what to do, and how its answer is read. A family may have its own."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from zoo.errors import ZooError
from zoo.runtime.program import Row, Search


class Output(NamedTuple):
    """The best hypothesis of a search."""

    tokens: list[int]
    text: str
    score: float
    log_prob: float  # the mean over the tokens
    at_limit: bool
    prompt: list[int]  # with whatever the search detected filled in


class Span(NamedTuple):
    """A segment's text tokens, and its times in seconds from the window's start."""

    tokens: list[int]
    start: float
    end: float


class Prompter:
    """That of a model which knows one language, and is told nothing.

    Attributes:
        alignment_heads: the (layer, head) pairs whose attention follows the words in time.
    """

    alignment_heads: Sequence[Sequence[int]] = ()
    writes_timestamps: bool = False

    def prompt(
        self, language: str | None = None, task: str = "transcribe", timestamps: bool = False
    ) -> list[int]:
        """Raises `ZooError` for what the model cannot do."""
        if language:
            raise ZooError("language does not apply to this model, which knows just one")
        if task == "translate":
            raise ZooError("only a multilingual model can translate")
        return []

    def language_in(self, prompt: list[int]) -> str | None:
        return None

    def with_language(self, language: str | None, fine_tuning: bool = False) -> Self:
        """The one to store with a model that assumes this language, or will learn from it."""
        return self

    def search(
        self, decode: Callable[[Any], Row], model: Any, memory: Any, request: Any, name: Search
    ) -> Row:
        """Runs inside the program, around `decode(request)`."""
        return decode(request)

    def retried(
        self, outputs: list[Output], sample: Callable[[list[int], float], list[Output]]
    ) -> list[Output]:
        """`sample(rows, temperature)` decodes some of them again."""
        return outputs

    def spans(self, tokens: list[int], seconds: float) -> tuple[list[Span], float]:
        """The finished segments of a window that lasts `seconds`, and how far they cover it."""
        return [Span(tokens, 0.0, seconds)], seconds
