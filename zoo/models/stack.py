"""What the encoder and the decoders share: positions, a stack of blocks and a final norm."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo.config import ModelConfig
from zoo.decoding.methods.base import DecodingMethod, Memory
from zoo.layers.blocks import Block
from zoo.layers.capture import capture
from zoo.layers.multi_head_attention import KeyValue
from zoo.models.losses import Objective


class Stack(keras.layers.Layer):
    """A stack of blocks. A subclass's `call` runs them between `enter` and `leave`."""

    def __init__(
        self,
        config: ModelConfig,
        block: type[Block],
        depth: int,
        causal: bool,
        max_length: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.config = config
        dtype = self.dtype_policy
        self.positions = self.relative_bias = None
        if config.positions == "sinusoid":
            self.positions = layers.SinusoidalPositionEncoding(layout=config.sinusoids, dtype=dtype)
        elif config.positions == "learned":
            self.positions = layers.LearnedPositionEncoding(max_length, dtype=dtype)
        elif config.positions == "relative":
            self.relative_bias = layers.RelativePositionBias(
                config.num_heads,
                config.relative_buckets,
                config.relative_max_distance,
                bidirectional=not causal,
                dtype=dtype,
            )
        self.dropout = keras.layers.Dropout(config.dropout, dtype=dtype)
        self.blocks = [
            block(**config.block_options(), dtype=dtype, name=f"block_{i}") for i in range(depth)
        ]
        # Post-norm blocks already end in a norm.
        has_final_norm = depth and config.norm_first
        self.final_norm = self.blocks[0].make_norm("final_norm") if has_final_norm else None
        self.embedding_norm = None
        if depth and config.embedding_norm:
            self.embedding_norm = self.blocks[0].make_norm("embedding_norm")

    def build(self, input_shape: Shape | None = None) -> None:
        shape = (None, None, self.config.hidden_dim)
        for layer in (self.positions, self.relative_bias, self.embedding_norm, self.final_norm):
            if layer is not None:
                layer.build(shape)
        for block in self.blocks:
            shapes = (shape, shape) if isinstance(block, layers.DecoderBlock) else (shape,)
            block.build(*shapes)

    def enter(
        self, states: Tensor, start: Tensor = 0, key_length: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Applies positions and dropout. Returns the states and the blocks' attention bias."""
        bias = None
        if self.positions is not None:
            first = self.config.first_position
            states = self.positions(states, start=start + first if first else start)
        if self.relative_bias is not None:
            bias = self.relative_bias(states, start=start, key_length=key_length)
        if self.embedding_norm is not None:
            states = self.embedding_norm(states)
        return self.dropout(states), bias

    def leave(self, states: Tensor) -> Tensor:
        return states if self.final_norm is None else self.final_norm(states)


class Decoder(DecodingMethod, Stack):
    """The base of the Keras decoders. Each subclass pairs a `DecodingMethod` with its loss."""

    def __init__(
        self,
        config: ModelConfig,
        embedding: layers.TokenEmbedding,
        block: type[Block],
        **kwargs: Any,
    ) -> None:
        super().__init__(
            config, block, config.num_decoder_layers, self.causal, config.max_length, **kwargs
        )
        self.embedding = embedding

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        """Returns the loss, and the logits that it came from."""
        raise NotImplementedError

    @property
    def feed_forward_takes_mask(self) -> bool:
        return any(block.feed_forward_takes_mask for block in self.blocks)

    def real_inputs(self, tokens: Tensor, memory: Memory) -> Tensor:
        """Returns the padding mask of a right-shifted target: True where a token is predicted."""
        is_text = ops.not_equal(self.without_end(tokens), self.config.pad_id)
        slots = ops.arange(ops.shape(tokens)[1], dtype="int32")
        # The first slot counts whatever its id, since T5 begins with the padding token.
        last = ops.max(ops.where(is_text, slots, 0), axis=1, keepdims=True)
        return (slots <= last) & ops.any(memory.mask, axis=1, keepdims=True)

    def project(self, memory: Memory) -> list[KeyValue]:
        return [block.cross_attention.project(memory.states) for block in self.blocks]

    def cross_attention(self, run: Callable[[], Any]) -> list[Tensor]:
        return capture(self, run)["cross"]
