"""The architecture of a classifier or a tagger, as plain values."""

from dataclasses import MISSING, dataclass
from typing import Any, ClassVar

from zoo._core.errors import ZooError
from zoo._core.validation import bounded, check_fields, one_of
from zoo.decoders.config import ModelConfig


@dataclass(frozen=True, kw_only=True)
class LabellerConfig:
    """Everything needed to build a `Classifier` or a `Tagger`.

    With a KerasHub backbone, only the first three and `dropout` count.

    Attributes:
        num_labels, vocabulary_size: how many outputs, and how many ids.
        hidden_dim, intermediate_dim, num_heads: the sizes of a block.
        max_length: the most positions that the encoder takes at once.
        input: `"embedding"` learns a vector for each id; `"one_hot"` gives the first layer a
            vector as wide as the vocabulary.
        context: what a word sees: `"none"`; a `"window"` of that many words around it; or that
            window and then the whole text, through `num_layers` blocks of self-`"attention"`.
        feature_dropout, word_dropout: in training, the share of single ids, and of whole words,
            that are replaced.
    """

    pad_id: ClassVar[int] = 0
    unknown_id: ClassVar[int] = 1
    source: ClassVar[str] = "text"

    num_labels: int = bounded(MISSING, 2, 2**16)
    vocabulary_size: int = bounded(MISSING, 3, 2**20)
    max_length: int = bounded(256, 3, 4096)

    input: str = one_of("embedding", "one_hot")
    context: str = one_of("attention", "window", "none")
    window: int = bounded(3, 1, 63)
    num_layers: int = bounded(2, 1, 128)
    hidden_dim: int = bounded(128, 1, 2**15)
    intermediate_dim: int = bounded(256, 1, 2**17)
    num_heads: int = bounded(4, 1, 256)
    dropout: float = bounded(0.2, 0, 0.99)
    feature_dropout: float = bounded(0.2, 0, 0.99)
    word_dropout: float = bounded(0.15, 0, 0.99)

    def __post_init__(self) -> None:
        check_fields(self)
        if self.window % 2 == 0:
            raise ZooError(f"window must be odd, to have a middle word, not {self.window}")

    @classmethod
    def from_size(cls, size: str, **fields: Any) -> "LabellerConfig":
        """With the widths of that size of `ModelConfig`, half its encoder's depth, and `fields`."""
        like = ModelConfig.from_size(size, vocabulary_size=3)
        sizes = {x: getattr(like, x) for x in ("hidden_dim", "intermediate_dim", "num_heads")}
        sizes["num_layers"] = like.num_encoder_layers // 2
        return cls(**(sizes | fields))
