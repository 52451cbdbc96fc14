"""Builds a speech model's prompt and reads its output. A model family may subclass this."""

import zlib
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self

from zoo._core.errors import ZooError
from zoo.config import ModelConfig
from zoo.decoding.methods.base import Memory
from zoo.decoding.network import Network
from zoo.decoding.program import Row, Search
from zoo.decoding.request import DecodeRequest

_MAX_COMPRESSION = 2.4  # Text that zlib shrinks by more is a loop (Radford et al. 2022).


class Output(NamedTuple):
    """One hypothesis of a search."""

    tokens: list[int]
    text: str
    score: float
    log_prob: float  # the mean over the tokens
    at_limit: bool
    prompt: list[int]  # with whatever the search detected filled in
    details: Row  # all of the program's outputs

    @property
    def complete(self) -> bool:
        return not self.at_limit

    @property
    def looping(self) -> bool:
        text = self.text.encode()
        return len(text) > _MAX_COMPRESSION * len(zlib.compress(text))


class Prompter:
    """The default prompter, for models with no language or task tokens."""

    family: ClassVar[str] = ""  # the name under which a model folder stores it
    hallucinates: ClassVar[bool] = (
        False  # whether the model hallucinates text when there is no speech
    )

    @property
    def codes(self) -> Sequence[str]:
        """The languages that a detailed search gives probabilities for."""
        return ()

    def heads(self, config: ModelConfig) -> Sequence[Sequence[int]]:
        """Returns the alignment heads: (layer, head) pairs whose attention tracks word times."""
        return ()

    def prompt(
        self, language: str | None = None, task: str = "transcribe", hints: Sequence[int] = ()
    ) -> list[int]:
        """Returns the prompt, given `hints` (tokens to expect). Refuses unsupported settings."""
        if language:
            raise ZooError("language does not apply to this model, which knows just one")
        if task == "translate":
            raise ZooError("only a multilingual model can translate")
        if hints:
            raise ZooError("prompt does not apply to this model")
        return []

    def caveats(self, task: str) -> list[str]:
        """Returns the warnings to show for this `task`."""
        return []

    def language_in(self, prompt: list[int]) -> str | None:
        """Returns the language that `prompt` names, or None if it names none yet."""
        return None

    def with_language(self, language: str | None, fine_tuning: bool = False) -> Self:
        """Returns the prompter to store with a model that assumes, or trains on, `language`."""
        return self

    def search(
        self,
        decode: Callable[[DecodeRequest], Row],
        model: Network,
        memory: Memory,
        request: DecodeRequest,
        name: Search,
    ) -> Row:
        """Calls `decode(request)` inside the program. A subclass may add steps around it."""
        return decode(request)

    def with_fallback(
        self, outputs: list[Output], sample: Callable[[list[int], float], list[Output]]
    ) -> list[Output]:
        """Returns `outputs`, of which a subclass may redo some by `sample(rows, temperature)`."""
        return outputs
