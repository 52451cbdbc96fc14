"""A KerasHub backbone, as the encoder of a classifier or a tagger."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor
from zoo._core.errors import ZooError, first_line
from zoo.decoding.methods.base import Memory
from zoo.layers.multi_head_attention import CAPTURER

# Each is embeddings and then a list of `TransformerEncoder`s, and has a WordPiece tokenizer.
BACKBONES = ("BertBackbone", "DistilBertBackbone", "ElectraBackbone")


class HubEncoder(keras.layers.Layer):
    """Runs the backbone in two parts, as our encoders run, so that it can be explained."""

    def __init__(self, backbone: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_backbone(type(backbone).__name__)
        self.hidden_dim = self.input_dim = backbone.hidden_dim
        self.vocabulary_size = backbone.vocabulary_size
        self.description = {
            "class_name": type(backbone).__name__,
            "config": _numbers(backbone.get_config()),
        }
        self._embed = keras.Model(backbone.input, backbone.transformer_layers[0].input)
        self._blocks = list(backbone.transformer_layers)
        # Our names for weights follow attributes, and KerasHub's are private. Its paths are not.
        parts = (self._embed, *self._blocks)
        self.backbone = {weight.path: weight for part in parts for weight in part.weights}

    def build(self, input_shape: Shape | None = None) -> None:
        """A backbone comes built."""

    def call(self, source: Tensor, training: bool | None = None) -> Memory:
        return self.from_front_end(*self.front_end(source, training))

    def front_end(self, source: Tensor, training: bool | None = None) -> tuple[Tensor, Tensor]:
        ids = source[..., 0]
        mask = ops.not_equal(ids, 0)
        inputs = {"token_ids": ids, "segment_ids": ids * 0, "padding_mask": ops.cast(mask, "int32")}
        states, _ = self._embed({x: inputs[x] for x in self._embed.input}, training=training)
        return states, mask

    def from_front_end(self, states: Tensor, mask: Tensor) -> Memory:
        keep = CAPTURER.get()
        for block in self._blocks:
            states = block(states, padding_mask=mask, return_attention_scores=keep is not None)
            if keep is not None:
                states, weights = states
                keep("encoder", weights)
        return Memory(states, mask)


def check_backbone(class_name: str) -> None:
    if class_name not in BACKBONES:
        kinds = ", ".join(name.removesuffix("Backbone") for name in BACKBONES)
        raise ZooError(f"a {class_name} does not fit; the backbones that do are {kinds}")


def make_backbone(description: Mapping[str, Any]) -> keras.Model:
    """An untrained one, from a `HubEncoder`'s `description`. Nothing in that can name code."""
    check_backbone(name := str(description.get("class_name")))
    import keras_hub  # slow to import

    try:
        return getattr(keras_hub.models, name)(**_numbers(description["config"]))
    except (TypeError, ValueError) as error:
        raise ZooError(f"the backbone's sizes do not suit it ({first_line(error)})") from None


def _numbers(config: Mapping[str, Any]) -> dict[str, float]:
    return {name: value for name, value in config.items() if type(value) in (int, float)}
