"""The front end that learns its features from the samples themselves (Baevski et al. 2020)."""

from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor
from zoo.config import ModelConfig
from zoo.decoding.mask_predict import slot_numbers
from zoo.layers.blocks import built


class WaveformFrontEnd(keras.layers.Layer):
    """Turns `(waveforms [batch, samples], lengths [batch])` into states with positions, and a mask.

    Every mean over time leaves padding out, so a clip's states owe nothing to its batch.
    """

    def __init__(self, config: ModelConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config = config

    def build(self, input_shape: Shape | None = None) -> None:
        config, dtype, channels = self.config, self.dtype_policy, 1
        self.convolutions = []
        for number, (width, size, stride) in enumerate(config.convolutions):
            norm = (
                config.convolution_norm if config.convolution_norm == "layer" or not number else ""
            )
            layer = _Convolution((size, channels, width), stride, norm, config.convolution_bias)
            self.convolutions.append(layer)
            channels = width
        norm = keras.layers.LayerNormalization(epsilon=config.norm_epsilon, dtype=dtype)
        self.norm = built(norm, (None, None, channels))
        projection = keras.layers.Dense(config.hidden_dim, dtype=dtype)
        self.projection = built(projection, (None, None, channels))
        width = config.hidden_dim
        shape = (config.position_kernel, width // config.position_groups, width)
        self.position_kernel = self.add_weight(shape, "lecun_normal", autocast=False)
        self.position_bias = self.add_weight((width,), "zeros", autocast=False)

    def call(self, source: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        waveform, lengths = source
        features = waveform[..., None]
        if self.config.audio_norm == "clip":
            features = _standardised(features, lengths, 1e-7)
        for layer in self.convolutions:
            features, lengths = layer(features, lengths)
        mask = slot_numbers(features[..., 0]) < lengths[:, None]
        states = self.projection(self.norm(features))
        states = ops.where(mask[..., None], states, ops.zeros_like(states))
        return states + self._positions(states), mask

    def _positions(self, states: Tensor) -> Tensor:
        size, groups = self.config.position_kernel, self.config.position_groups
        padded = ops.pad(states, [[0, 0], [size // 2, (size - 1) // 2], [0, 0]])
        kernel, bias = (
            ops.cast(x, states.dtype) for x in (self.position_kernel, self.position_bias)
        )
        # Group by group: Keras would compile a grouped convolution, which a server may refuse.
        parts = zip(
            ops.split(padded, groups, axis=2), ops.split(kernel, groups, axis=2), strict=True
        )
        mixed = ops.concatenate([ops.conv(*part) for part in parts], axis=2)
        return ops.gelu(mixed + bias, approximate=False)


class _Convolution(keras.layers.Layer):
    """Unpadded, and in float32. Fine-tuning leaves it as it is, as the paper does."""

    def __init__(self, shape: tuple[int, int, int], stride: int, norm: str, bias: bool) -> None:
        super().__init__(dtype="float32")
        self._size, self._stride, self._norm = shape[0], stride, norm
        self.kernel = self.add_weight(shape, "he_normal", trainable=False)
        self.bias = self.add_weight(shape[2:], "zeros", trainable=False) if bias else None
        if norm:
            self.gamma = self.add_weight(shape[2:], "ones", trainable=False)
            self.beta = self.add_weight(shape[2:], "zeros", trainable=False)

    def call(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        features = ops.conv(features, self.kernel, self._stride)
        lengths = ops.maximum((lengths - self._size) // self._stride + 1, 0)
        if self.bias is not None:
            features += self.bias
        if self._norm == "group":  # each channel, over time
            features = _standardised(features, lengths, 1e-5)
        elif self._norm:
            features -= ops.mean(features, axis=2, keepdims=True)
            features *= ops.rsqrt(ops.mean(ops.square(features), axis=2, keepdims=True) + 1e-5)
        if self._norm:
            features = features * self.gamma + self.beta
        return ops.gelu(features, approximate=False), lengths


def _standardised(features: Tensor, lengths: Tensor, epsilon: float) -> Tensor:
    real = ops.cast(slot_numbers(features[..., 0]) < lengths[:, None], "float32")
    shares = (real / ops.cast(ops.maximum(lengths, 1), "float32")[:, None])[:, None]
    features -= ops.matmul(shares, features)
    return features * ops.rsqrt(ops.matmul(shares, ops.square(features)) + epsilon)
