"""An encoder with a softmax on top: one label for a text, or one for each of its words."""

import dataclasses
from typing import Any, Self

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo._core.validation import check_names
from zoo.config import LabellerConfig
from zoo.decoding.methods.base import Memory
from zoo.layers.base import register
from zoo.models.base import Model, find_block, is_builtin_block
from zoo.models.labeller_encoders import HubEncoder, WordEncoder, make_backbone
from zoo.models.losses import Objective
from zoo.models.weights import add_adapters


class Labeller(Model):
    """The base of `Classifier` and `Tagger`.

    A source is `[batch, length, n]`: each position's ids, then 1 if it starts a word; padding is
    all 0. With those `inputs` it returns logits `[batch, slots, num_labels]`. Called on
    `{"source", "target"}` it also adds its own loss, so `fit` needs no labels. A target is
    `[batch, slots]`: labels counting from 1, and 0 where there is none.

    Args:
        config: the architecture.
        backbone: a KerasHub BERT, DistilBERT or ELECTRA backbone to use in place of our encoder.
        encoder_block: a subclass of our block to use in its place.
    """

    tags_words = False

    def __init__(
        self,
        config: LabellerConfig,
        *,
        backbone: keras.Model | None = None,
        encoder_block: type[layers.EncoderBlock] = layers.EncoderBlock,
        **kwargs: Any,
    ) -> None:
        super().__init__(config, **kwargs)
        dtype = self.dtype_policy
        self._block = encoder_block
        self.encoder: WordEncoder | HubEncoder = (
            WordEncoder(config, encoder_block, dtype=dtype, name="encoder")
            if backbone is None
            else HubEncoder(backbone, dtype=dtype, name="encoder")
        )
        self.dropout = keras.layers.Dropout(config.dropout, dtype=dtype)
        self.head = keras.layers.Dense(config.num_labels, dtype="float32")
        self.build()

    def build(self, input_shape: Shape | None = None) -> None:
        if self.head.built:
            return
        self.encoder.build()
        self.head.build((None, None, self.encoder.hidden_dim))
        if not is_builtin_block(self._block):
            self.encoder(ops.ones((1, 2, 2), "int32"))

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        if isinstance(inputs, dict):
            return super().call(inputs, training)
        return self.logits(self.encoder(inputs))

    def logits(self, memory: Memory) -> Tensor:
        """Returns the logits `[batch, slots, num_labels]` for the encoder's `memory`."""
        raise NotImplementedError

    def _loss(self, objective: Objective, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.logits(self.encoder(source))
        return objective.token_loss(logits, *self._predicted(target)), logits

    def enable_lora(self, rank: int) -> None:
        """Freezes the encoder, and adds adapters of this `rank`. The head still learns."""
        add_adapters(self.encoder, rank)

    def _predicted(self, target: Tensor) -> tuple[Tensor, Tensor]:
        return ops.maximum(target - 1, 0), target > 0

    def _check_form(self, inputs: Any) -> None:
        if isinstance(inputs, dict):  # A bare source is fine too.
            super()._check_form(inputs)

    def _id_limits(self) -> dict[str, int]:
        return {"source": self.encoder.vocabulary_size, "target": self.config.num_labels + 1}

    def _num_classes(self) -> int:
        return self.config.num_labels

    def architecture(self) -> dict[str, Any]:
        return {
            "config": dataclasses.asdict(self.config),
            "backbone": self.encoder.description if isinstance(self.encoder, HubEncoder) else None,
            "encoder_block": keras.saving.get_registered_name(self._block),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        check_names(LabellerConfig, config["config"])
        parts = {
            "config": LabellerConfig(**config["config"]),
            "backbone": config["backbone"] and make_backbone(config["backbone"]),
            "encoder_block": find_block(config["encoder_block"], layers.EncoderBlock),
        }
        return cls(**(config | parts))


@register
class Classifier(Labeller):
    """Predicts one label for a text from the mean of its states.

    It is built from a `LabellerConfig`. It takes `[batch, length, n]`: each position's ids, then 1
    if it starts a word. It returns logits `[batch, 1, num_labels]`. For training, and the other
    arguments, see `help(zoo.models.labeller.Labeller)`.

    Example:
        >>> import numpy as np
        >>> from zoo import models
        >>> config = models.LabellerConfig(num_labels=3, vocabulary_size=40, num_layers=1)
        >>> tuple(models.Classifier(config)(np.array([[[5, 1], [6, 1]]])).shape)
        (1, 1, 3)
    """

    def logits(self, memory: Memory) -> Tensor:
        return self.head(self.dropout(memory.mean[:, None]))


@register
class Tagger(Labeller):
    """Predicts a label at each position. A word takes its first token's label.

    It is built from a `LabellerConfig`. It takes `[batch, length, n]`: each position's ids, then 1
    if it starts a word. It returns logits `[batch, length, num_labels]`. For training, and the
    other arguments, see `help(zoo.models.labeller.Labeller)`.

    Example:
        >>> import numpy as np
        >>> from zoo import models
        >>> config = models.LabellerConfig(num_labels=3, vocabulary_size=40, context="window")
        >>> tuple(models.Tagger(config)(np.array([[[5, 1], [6, 1]]])).shape)
        (1, 2, 3)
    """

    tags_words = True

    def logits(self, memory: Memory) -> Tensor:
        return self.head(self.dropout(memory.states))
