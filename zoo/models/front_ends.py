"""The front ends that turn a series of vectors, or audio, into the encoder's input."""

from typing import Any

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo._core.spectrogram import HOP, clip_features
from zoo.config import ModelConfig
from zoo.decoding.mask_predict import slot_numbers
from zoo.layers.base import register
from zoo.layers.blocks import built


@register
class FeatureFrontEnd(keras.layers.Layer):
    """Projects each step of a series to the model's width. Override `call` to do more.

    Args:
        config: the model's config, with `source="features"`.

    Call arguments:
        values: `[batch, steps, num_features]`, which is 0 at padding.
        mask: `[batch, steps]`, False at padding.

    Returns:
        States `[batch, length, hidden_dim]` and their mask, no longer than the input.

    Example:
        >>> import numpy as np
        >>> from zoo import models
        >>> class EveryOtherStep(models.FeatureFrontEnd):  # for Seq2Seq(config, front_end=...)
        ...     def call(self, values, mask):
        ...         return self.projection(values[:, ::2]), mask[:, ::2]
        >>> config = models.ModelConfig(source="features", num_features=3, vocabulary_size=40)
        >>> states, mask = EveryOtherStep(config)(np.ones((1, 20, 3)), np.ones((1, 20), bool))
        >>> tuple(states.shape)
        (1, 10, 128)
    """

    def __init__(self, config: ModelConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config
        self.projection = keras.layers.Dense(config.hidden_dim, dtype=self.dtype_policy)

    def build(self, input_shape: Shape | None = None) -> None:
        """Does nothing: the sublayers create their weights on `Seq2Seq`'s first call."""

    def call(self, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.projection(values), mask


def mask_features(values: Tensor, lengths: Tensor, num_features: int) -> tuple[Tensor, Tensor]:
    """Returns the values, zeroed at padding and with a static last axis, and their mask."""
    rows, steps = ops.shape(values)[:2]
    values = ops.reshape(ops.cast(values, "float32"), (rows, steps, num_features))
    mask = ops.arange(steps, dtype="int32") < ops.cast(lengths, "int32")[:, None]
    return ops.where(mask[..., None], values, 0.0), mask


class AudioFrontEnd(keras.layers.Layer):
    """Turns `(waveforms [batch, samples], lengths [batch])` at 16 kHz into states and a mask."""

    def __init__(self, config: ModelConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config = config
        dtype = self.dtype_policy
        self.log_mel = layers.LogMel(config.num_mels, config.audio_norm, dtype=dtype)
        self.augment = layers.SpecAugment(dtype=dtype) if config.spec_augment else None
        self.stem = layers.ConvolutionStem(config.hidden_dim, (config.first_stride, 2), dtype=dtype)

    def build(self, input_shape: Shape | None = None) -> None:
        self.stem.build((None, None, self.config.num_mels))

    def call(
        self, source: tuple[Tensor, Tensor], training: bool | None = None
    ) -> tuple[Tensor, Tensor]:
        waveform, lengths = source
        whole = self.config.max_samples if self.config.pad_audio else None
        features, mask = clip_features(self.log_mel, waveform, lengths, whole)
        if self.augment is not None:
            spoken = ops.arange(ops.shape(mask)[1], dtype="int32") * HOP < lengths[:, None]
            features = self.augment(features, padding_mask=spoken)
        return self.stem(features, padding_mask=mask)


class WaveformFrontEnd(keras.layers.Layer):
    """Turns `(waveforms [batch, samples], lengths [batch])` into states with positions, and a mask.

    Every mean over time leaves padding out, so a clip's states do not depend on its batch.
    """

    def __init__(self, config: ModelConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config = config

    def build(self, input_shape: Shape | None = None) -> None:
        config, dtype = self.config, self.dtype_policy
        channels = 1
        self.convolutions = []
        for number, (width, size, stride) in enumerate(config.convolutions):
            has_norm = number == 0 or config.convolution_norm == "layer"
            norm = config.convolution_norm if has_norm else ""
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
        kernel = ops.cast(self.position_kernel, states.dtype)
        bias = ops.cast(self.position_bias, states.dtype)
        # Group by group: Keras would compile a grouped convolution, which a server may refuse.
        parts = zip(
            ops.split(padded, groups, axis=2), ops.split(kernel, groups, axis=2), strict=True
        )
        mixed = ops.concatenate([ops.conv(*part) for part in parts], axis=2)
        return ops.gelu(mixed + bias, approximate=False)


class _Convolution(keras.layers.Layer):
    """An unpadded float32 convolution, frozen in fine-tuning as in wav2vec 2.0."""

    def __init__(self, shape: tuple[int, int, int], stride: int, norm: str, bias: bool) -> None:
        super().__init__(dtype="float32")
        self._size = shape[0]
        self._stride = stride
        self._norm = norm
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
    """Scales each channel to zero mean and unit variance over time, ignoring padding."""
    real = ops.cast(slot_numbers(features[..., 0]) < lengths[:, None], "float32")
    shares = (real / ops.cast(ops.maximum(lengths, 1), "float32")[:, None])[:, None]
    features -= ops.matmul(shares, features)
    return features * ops.rsqrt(ops.matmul(shares, ops.square(features)) + epsilon)
