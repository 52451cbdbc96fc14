"""How a speech model is told what to do, and how its answer is read. A family may have its own."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from zoo._core.errors import ZooError
from zoo.decoding.network import Network
from zoo.decoding.program import Row, Search

_LOOPING = 2.4  # Text that zlib shrinks by more than this repeats itself (Radford et al. 2022).


class Output(NamedTuple):
    """One hypothesis of a search."""

    tokens: list[int]
    text: str
    score: float
    log_prob: float  # the mean over the tokens
    at_limit: bool
    prompt: list[int]  # with whatever the search detected filled in
    details: Row  # all that the program gave

    @property
    def complete(self) -> bool:
        return not self.at_limit

    @property
    def looping(self) -> bool:
        text = self.text.encode()
        return len(text) > _LOOPING * len(zlib.compress(text))


class Prompter:
    """That of a model which knows one language, and is told nothing."""

    family: ClassVar[str] = ""  # the name under which a model folder stores it
    invents: ClassVar[bool] = False  # whether it writes fluent text for sounds that are no speech

    @property
    def codes(self) -> Sequence[str]:
        """The languages that a detailed search gives probabilities for."""
        return ()

    def heads(self, config: Any) -> Sequence[Sequence[int]]:
        """The (layer, head) pairs whose attention follows the words in time."""
        return ()

    def prompt(
        self, language: str | None = None, task: str = "transcribe", hints: Sequence[int] = ()
    ) -> list[int]:
        """`hints` are tokens to expect. Raises `ZooError` for what the model cannot do."""
        if language:
            raise ZooError("language does not apply to this model, which knows just one")
        if task == "translate":
            raise ZooError("only a multilingual model can translate")
        if hints:
            raise ZooError("prompt does not apply to this model")
        return []

    def caveats(self, task: str) -> list[str]:
        """What to warn of."""
        return []

    def language_in(self, prompt: list[int]) -> str | None:
        """None if it is yet to be detected, or never is."""
        return None

    def with_language(self, language: str | None, fine_tuning: bool = False) -> Self:
        """The one to store with a model that assumes this language, or will learn from it."""
        return self

    def search(
        self, decode: Callable[[Any], Row], model: Network, memory: Any, request: Any, name: Search
    ) -> Row:
        """Runs inside the program, around `decode(request)`."""
        return decode(request)

    def retried(
        self, outputs: list[Output], sample: Callable[[list[int], float], list[Output]]
    ) -> list[Output]:
        """`sample(rows, temperature)` decodes some of them again."""
        return outputs
