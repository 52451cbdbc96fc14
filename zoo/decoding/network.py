"""What a search needs of a model. Keras's `Seq2Seq` and LiteRT's `LiteModel` both provide it."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

from zoo.config import ModelConfig


class Network(Protocol):
    """An encoder and a decoder.

    Attributes:
        embedding: turns ids into vectors and, with `reverse=True`, states into logits.
        encoder: a function from a batch of sources to their `Memory`.
        decoder: a `DecodingMethod`, which also implements the passes over the decoder's blocks.
        ctc_head: if the config has one, a function from the encoder's states to logits.
    """

    config: ModelConfig
    embedding: Any
    encoder: Any
    decoder: Any
    ctc_head: Any

    @property
    def variables(self) -> Sequence[Any]:
        """The weights that a compiled program must read afresh at each call."""

    def with_config(self, **changes: Any) -> Self:
        """Returns a network with the same weights, and these `changes` to its config."""
