"""The encoder, and the front end that feeds it text."""

from typing import Any

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo.config import ModelConfig
from zoo.decoding.methods.base import Memory
from zoo.models.front_ends import mask_features
from zoo.models.stack import Stack


class TextFrontEnd(keras.layers.Layer):
    """Turns padded token ids into states and a mask, as any front end does with its input."""

    def __init__(self, embedding: layers.TokenEmbedding, pad_id: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embedding = embedding
        self.pad_id = pad_id

    def build(self, input_shape: Shape | None = None) -> None:
        """The embedding is shared, and built by its owner."""

    def call(self, source: Tensor) -> tuple[Tensor, Tensor]:
        return self.embedding(source), ops.not_equal(source, self.pad_id)


class Encoder(Stack):
    """A front end, then encoder blocks."""

    def __init__(
        self,
        config: ModelConfig,
        front_end: keras.layers.Layer,
        block: type[layers.EncoderBlock],
        **kwargs: Any,
    ) -> None:
        is_audio = config.source == "audio"
        longest = config.frames(config.max_samples) if is_audio else config.max_length
        # No autocast: a waveform must reach the front end in full precision.
        super().__init__(
            config, block, config.num_encoder_layers, False, longest, autocast=False, **kwargs
        )
        self.front_end = front_end
        self.input_dim = config.hidden_dim

    def build(self, input_shape: Shape | None = None) -> None:
        self.front_end.build(input_shape)
        super().build()

    def call(self, source: Tensor, training: bool | None = None) -> Memory:
        inputs: tuple[Tensor, ...] = (source,)
        if self.config.source == "features":
            inputs = mask_features(source[0], source[1], self.config.num_features)
        return self.from_front_end(*self.front_end(*inputs))

    def from_front_end(self, states: Tensor, mask: Tensor) -> Memory:
        states, bias = self.enter(states)
        # With `pad_audio` every frame counts, and masking would be a pass over all the scores.
        padding_mask = None if self.config.pad_audio else mask
        for block in self.blocks:
            states = block(states, padding_mask=padding_mask, attention_bias=bias)
        return Memory(self.leave(states), mask)
