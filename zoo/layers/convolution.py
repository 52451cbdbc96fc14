"""An encoder block for speech, with the Conformer's convolution module (Gulati et al. 2020)."""

from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor, resolve_mask
from zoo.layers.base import register
from zoo.layers.blocks import EncoderBlock, built


@register
class ConvolutionalEncoderBlock(EncoderBlock):
    """Mixes `kernel_size` neighbouring frames, then does what `EncoderBlock` does.

    Attention alone needs much data to learn that sounds are local. `inputs` and the result are
    `[batch, length, dim]`, and `padding_mask` is `[batch, length]`.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> block = layers.ConvolutionalEncoderBlock(2, intermediate_dim=32, kernel_size=3)
        >>> tuple(block(ops.ones((2, 5, 8))).shape)
        (2, 5, 8)
    """

    def __init__(self, *args: Any, kernel_size: int = 9, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.kernel_size = kernel_size

    def build(self, inputs_shape: Shape) -> None:
        super().build(inputs_shape)
        width, dtype = inputs_shape[-1], self.dtype_policy
        self.convolution_norm = built(self.make_norm("convolution_norm"), inputs_shape)
        self.gate = built(keras.layers.Dense(2 * width, "glu", dtype=dtype), inputs_shape)
        self.depthwise = self.add_weight(
            shape=(self.kernel_size, width), initializer="lecun_uniform", name="depthwise"
        )
        self.depthwise_norm = built(self.make_norm("depthwise_norm"), inputs_shape)
        self.pointwise = built(keras.layers.Dense(width, dtype=dtype), inputs_shape)

    def call(self, inputs: Tensor, padding_mask: Tensor | None = None, **kwargs: Any) -> Any:  # type: ignore[override]
        mask = resolve_mask(padding_mask, inputs)
        gated = self.gate(self._pre_norm(self.convolution_norm, inputs))
        if mask is not None:
            gated = ops.where(mask[..., None], gated, ops.zeros_like(gated))
        # A sum of shifted copies: XLA's own depthwise convolution trains very slowly on a CPU.
        size = self.kernel_size
        length = ops.shape(inputs)[1]
        padded = ops.pad(gated, [[0, 0], [size // 2, size // 2], [0, 0]])
        mixed = sum(padded[:, i : i + length] * self.depthwise[i] for i in range(size))
        update = self.pointwise(ops.silu(self.depthwise_norm(mixed)))
        states = self._add_residual(self.convolution_norm, inputs, update)
        return super().call(states, padding_mask=mask, **kwargs)
