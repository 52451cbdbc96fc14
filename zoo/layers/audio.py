"""From a waveform to states: log-mel features, SpecAugment and a convolution stem."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor, resolve_mask
from zoo._core.spectrogram import HOP, log_mel, mel_filters
from zoo.layers.base import Layer, register


@register
class LogMel(Layer):
    """Turns a 16 kHz `waveform` `[batch, samples]` into features `[batch, frames, num_mels]`.

    There is a frame for each 160 samples, centred on the first of them. `lengths` (`[batch]`) says
    where each clip ends. Returns the features, in float32, and their mask.

    Args:
        norm: `"clip"` subtracts each band's mean and scales to unit variance, within a clip;
            `"fixed"` maps the usual range of log10 power to about [-1, 1].

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> features, mask = layers.LogMel(num_mels=80)(ops.zeros((1, 16_000)))  # one second
        >>> tuple(features.shape), tuple(mask.shape)
        ((1, 100, 80), (1, 100))
    """

    def __init__(self, num_mels: int = 80, norm: str = "clip", **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)  # Half precision would drown quiet sounds.
        if norm not in ("clip", "fixed"):
            raise ValueError(f"norm must be 'clip' or 'fixed': {norm!r}")
        self.norm = norm
        self.filters = mel_filters(num_mels)

    def call(self, waveform: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return log_mel(waveform, lengths, self.filters, self.norm)

    def compute_output_spec(self, waveform: Tensor, lengths: Tensor | None = None) -> Any:
        """States the shapes, as JAX cannot trace reflection padding of an unknown length."""
        rows, samples = waveform.shape
        shape = (rows, None if samples is None else math.ceil(samples / HOP))
        bands = self.filters.shape[1]
        return keras.KerasTensor((*shape, bands), "float32"), keras.KerasTensor(shape, "bool")


@register
class SpecAugment(Layer):
    """In training, zeroes random bands and stretches of `inputs` `[batch, frames, bands]`.

    From Park et al. 2019. Each of the `band_masks` covers up to `band_share` of the bands, and
    each of the `time_masks` up to `time_share` of the frames that `padding_mask` keeps.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> tuple(layers.SpecAugment()(ops.ones((2, 100, 80)), training=True).shape)
        (2, 100, 80)
    """

    def __init__(
        self,
        band_masks: int = 2,
        band_share: float = 0.2,
        time_masks: int = 4,
        time_share: float = 0.05,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bands = (band_masks, band_share)
        self.times = (time_masks, time_share)
        self.seed_generator = keras.random.SeedGenerator()

    def call(
        self, inputs: Tensor, padding_mask: Tensor | None = None, training: bool | None = None
    ) -> Tensor:
        if not training:
            return inputs
        real = resolve_mask(padding_mask, inputs)
        every_band = ops.ones_like(inputs[:, 0], "bool")
        if real is None:
            real = ops.ones_like(inputs[..., 0], "bool")
        times = self._random_spans(real, *self.times)
        hidden = times[..., None] | self._random_spans(every_band, *self.bands)[:, None]
        return ops.where(hidden, ops.zeros_like(inputs), inputs)

    def _random_spans(self, real: Tensor, number: int, share: float) -> Tensor:
        size = ops.sum(ops.cast(real, "float32"), axis=1)[:, None, None]
        shape = (2, ops.shape(real)[0], number, 1)
        random = keras.random.uniform(shape, dtype="float32", seed=self.seed_generator)
        width = random[0] * share * size
        offsets = ops.arange(ops.shape(real)[1], dtype="float32") - random[1] * (size - width)
        return ops.any((offsets >= 0) & (offsets < width), axis=1)


@register
class ConvolutionStem(Layer):
    """Kernel-3 convolutions with GELU to `hidden_dim` channels, one for each of the `strides`.

    It takes `inputs` `[batch, frames, bands]` and their `padding_mask` `[batch, frames]`, and
    returns the downsampled states `[batch, length, hidden_dim]` and their mask.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> states, mask = layers.ConvolutionStem(hidden_dim=16)(ops.ones((2, 100, 80)))
        >>> tuple(states.shape)
        (2, 25, 16)
    """

    def __init__(self, hidden_dim: int, strides: Sequence[int] = (2, 2), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.convolutions = [
            keras.layers.Conv1D(hidden_dim, 3, stride, activation="gelu", dtype=self.dtype_policy)
            for stride in strides
        ]

    def build(self, inputs_shape: Shape) -> None:
        width = inputs_shape[-1]
        for convolution in self.convolutions:
            convolution.build((None, None, width))
            width = convolution.filters

    def call(self, inputs: Tensor, padding_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mask = resolve_mask(padding_mask, inputs)
        mask = ops.ones_like(inputs[..., 0], "bool") if mask is None else mask
        for convolution in self.convolutions:
            inputs = ops.where(mask[..., None], inputs, ops.zeros_like(inputs))
            # Padded by hand: with a stride, Keras's "same" shifts with the batch's length.
            inputs = convolution(ops.pad(inputs, [[0, 0], [1, 1], [0, 0]]))
            mask = mask[:, :: convolution.strides[0]]
        return inputs, mask

    def compute_output_spec(self, inputs: Tensor, padding_mask: Tensor | None = None) -> Any:
        """States the shapes, as JAX cannot infer that states and mask have the same length."""
        rows, length, _ = inputs.shape
        stride = math.prod(convolution.strides[0] for convolution in self.convolutions)
        shape = (rows, None if length is None else math.ceil(length / stride))
        states = keras.KerasTensor((*shape, self.convolutions[-1].filters), self.compute_dtype)
        return states, keras.KerasTensor(shape, "bool")

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        for convolution in self.convolutions:
            if previous_mask is not None:
                previous_mask = previous_mask[:, :: convolution.strides[0]]
        return previous_mask
