"""What the encoder and the decoders share: positions, a pile of blocks and a last norm."""

from typing import Any

import keras

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo.config import ModelConfig
from zoo.layers.blocks import Block


class Stack(keras.layers.Layer):
    """Holds the parts; a subclass's `call` runs the blocks between `enter` and `leave`."""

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
        # Blocks that normalise last leave nothing to do.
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
            block.build(*[shape] * (2 if isinstance(block, layers.DecoderBlock) else 1))

    def enter(
        self, states: Tensor, start: Tensor = 0, key_length: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The first block's input, and the attention bias for all blocks."""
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
