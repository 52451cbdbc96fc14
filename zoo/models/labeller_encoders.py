"""The two encoders of a classifier or a tagger: our own, and a KerasHub backbone."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo._core.errors import ZooError, first_line
from zoo.config import LabellerConfig
from zoo.decoding.methods.base import Memory
from zoo.layers.multi_head_attention import CAPTURER

# Each is embeddings and then a list of `TransformerEncoder`s, and has a WordPiece tokenizer.
BACKBONES = ("BertBackbone", "DistilBertBackbone", "ElectraBackbone")


class WordEncoder(keras.layers.Layer):
    """Sums a word's vectors, mixes a window of neighbours, then runs encoder blocks."""

    def __init__(
        self, config: LabellerConfig, block: type[layers.EncoderBlock], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.config = config
        dtype = self.dtype_policy
        self.hidden_dim = width = config.hidden_dim
        self.input_dim = config.vocabulary_size
        self.vocabulary_size = config.vocabulary_size
        self.seed_generator = keras.random.SeedGenerator()
        self.embedding = None
        if config.input == "embedding":
            self.embedding = layers.TokenEmbedding(self.input_dim, width, scale=False, dtype=dtype)
            self.input_dim = width
        self.span = 1 if config.context == "none" else config.window
        # A convolution, as one product that gives what each word adds at each offset.
        self.window = keras.layers.Dense(self.span * width, dtype=dtype)
        self.dropout = keras.layers.Dropout(config.dropout, dtype=dtype)
        self.blocks = [
            block(config.num_heads, config.intermediate_dim, dropout=config.dropout, dtype=dtype)
            for _ in range(config.num_layers if config.context == "attention" else 0)
        ]
        self.relative_bias = None
        if self.blocks:
            self.relative_bias = layers.RelativePositionBias(config.num_heads, dtype=dtype)
        self.final_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype)

    def build(self, input_shape: Shape | None = None) -> None:
        self.window.build((None, None, self.input_dim))
        for layer in (self.embedding, self.relative_bias, *self.blocks, self.final_norm):
            if layer is not None:
                layer.build((None, None, self.hidden_dim))

    def call(self, source: Tensor, training: bool | None = None) -> Memory:
        return self.from_front_end(*self.front_end(source, training))

    def front_end(self, source: Tensor, training: bool | None = None) -> tuple[Tensor, Tensor]:
        config, ids = self.config, source[..., :-1]
        mask = ops.not_equal(ids[..., 0], config.pad_id)
        if training:
            ids = self._drop_words(ids)
        if self.embedding is not None:
            return ops.sum(self.embedding(ids), axis=2), mask
        every_id = ops.arange(config.vocabulary_size, dtype="int32")
        is_hot = ops.any(ops.equal(ids[..., None], every_id), axis=2)
        return ops.cast(is_hot, self.compute_dtype), mask

    def from_front_end(self, vectors: Tensor, mask: Tensor) -> Memory:
        length, reach = ops.shape(mask)[1], self.span // 2
        parts = self.window(vectors) * ops.cast(mask[..., None], self.compute_dtype)
        parts = ops.split(ops.pad(parts, [[0, 0], [reach, reach], [0, 0]]), self.span, axis=-1)
        states = self.dropout(ops.gelu(sum(x[:, i : i + length] for i, x in enumerate(parts))))
        bias = None if self.relative_bias is None else self.relative_bias(states)
        for block in self.blocks:
            states = block(states, padding_mask=mask, attention_bias=bias)
        return Memory(self.final_norm(states), mask)

    def _drop_words(self, ids: Tensor) -> Tensor:
        """Replaces random features and words by the unknown id. A third of the dropped words become
        a word from another row instead, to teach that context can overrule a known word."""
        config = self.config
        features, words = (
            keras.random.uniform(ops.shape(like), dtype="float32", seed=self.seed_generator)
            for like in (ids, ids[..., :1])
        )
        hidden = (features < config.feature_dropout) | (words < config.word_dropout)
        others = ops.concatenate([ids[1:], ids[:1]])
        kept = ops.where(hidden, config.unknown_id, ids)
        return ops.where(words < config.word_dropout / 3, others, kept)


class HubEncoder(keras.layers.Layer):
    """Splits a KerasHub backbone into embeddings and blocks, as `zoo.explain` needs."""

    def __init__(self, backbone: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_backbone(type(backbone).__name__)
        self.hidden_dim = self.input_dim = backbone.hidden_dim
        self.vocabulary_size = backbone.vocabulary_size
        self.description = {
            "class_name": type(backbone).__name__,
            "config": _numeric_fields(backbone.get_config()),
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
    """Builds an untrained backbone from a `HubEncoder.description`, which cannot name code."""
    name = str(description.get("class_name"))
    check_backbone(name)
    import keras_hub  # slow to import

    try:
        return getattr(keras_hub.models, name)(**_numeric_fields(description["config"]))
    except (TypeError, ValueError) as error:
        raise ZooError(f"the backbone's sizes do not suit it ({first_line(error)})") from None


def _numeric_fields(config: Mapping[str, Any]) -> dict[str, float]:
    return {name: value for name, value in config.items() if type(value) in (int, float)}
