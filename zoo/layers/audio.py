"""From a waveform to states: log-mel features, SpecAugment and a convolution stem."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.backend import Shape, Tensor, resolve_mask
from zoo.layers.base import Layer, register

SAMPLE_RATE = 16_000
WINDOW, HOP = 400, 160  # 25 ms and 10 ms


@register
class LogMel(Layer):
    """Turns 16 kHz audio `[batch, samples]` into float32 features `[batch, frames, num_mels]`.

    There is a frame for each 160 samples, centred on the first of them. `lengths` (`[batch]`) says
    where each clip ends. Returns the features and their mask.

    Args:
        norm: `"clip"` takes off each band's mean and scales to unit variance, within a clip;
            `"fixed"` maps the usual range of log10 power to about [-1, 1].
    """

    def __init__(self, num_mels: int = 80, norm: str = "clip", **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)  # Half precision would drown quiet sounds.
        if norm not in ("clip", "fixed"):
            raise ValueError(f"norm must be 'clip' or 'fixed': {norm!r}")
        self.norm = norm
        self.filters = mel_filters(num_mels)

    def call(self, waveform: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        samples = ops.arange(ops.shape(waveform)[1], dtype="int32")
        real = ops.ones_like(waveform, "bool") if lengths is None else samples < lengths[:, None]
        waveform, mask = ops.where(real, ops.cast(waveform, "float32"), 0.0), real[:, ::HOP]
        centred = ops.pad(waveform, [[0, 0], [WINDOW // 2, WINDOW // 2 - 1]], mode="reflect")
        parts = ops.stft(centred, WINDOW, HOP, WINDOW, window="hann", center=False)
        power = ops.matmul(ops.square(parts[0]) + ops.square(parts[1]), self.filters)

        present = mask[..., None]
        features = ops.log10(ops.maximum(ops.where(present, power, 0.0), 1e-10))
        features = ops.maximum(features, ops.max(features, axis=(1, 2), keepdims=True) - 8)
        if self.norm == "fixed":
            return ops.where(present, (features + 4) / 4, 0.0), mask
        frames = ops.maximum(ops.sum(ops.cast(present, "float32"), axis=1, keepdims=True), 1.0)
        mean = ops.sum(ops.where(present, features, 0.0), axis=1, keepdims=True) / frames
        features = ops.where(present, features - mean, 0.0)
        # One variance for all bands: an empty band, as in telephone audio, must stay empty.
        variance = ops.mean(ops.sum(ops.square(features), 1, keepdims=True), 2, keepdims=True)
        return features * ops.rsqrt(variance / frames + 1e-4), mask


@register
class SpecAugment(Layer):
    """In training, zeroes random bands and stretches of `[batch, frames, bands]`.

    From Park et al. 2019. Each mask covers up to its share of the bands, or of the clip's frames.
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
        self.bands, self.times = (band_masks, band_share), (time_masks, time_share)
        self.seed_generator = keras.random.SeedGenerator()

    def call(
        self, inputs: Tensor, padding_mask: Tensor | None = None, training: bool | None = None
    ) -> Tensor:
        if not training:
            return inputs
        real = resolve_mask(padding_mask, inputs)
        every_band = ops.ones_like(inputs[:, 0], "bool")
        times = self._spans(
            ops.ones_like(inputs[..., 0], "bool") if real is None else real, *self.times
        )
        hidden = times[..., None] | self._spans(every_band, *self.bands)[:, None]
        return ops.where(hidden, ops.zeros_like(inputs), inputs)

    def _spans(self, real: Tensor, number: int, share: float) -> Tensor:
        size = ops.sum(ops.cast(real, "float32"), axis=1)[:, None, None]
        shape = (2, ops.shape(real)[0], number, 1)
        random = keras.random.uniform(shape, dtype="float32", seed=self.seed_generator)
        width = random[0] * share * size
        offsets = ops.arange(ops.shape(real)[1], dtype="float32") - random[1] * (size - width)
        return ops.any((offsets >= 0) & (offsets < width), axis=1)


@register
class ConvolutionStem(Layer):
    """Kernel-3 convolutions with GELU, one for each stride. Returns the states and their mask."""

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

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        for convolution in self.convolutions:
            if previous_mask is not None:
                previous_mask = previous_mask[:, :: convolution.strides[0]]
        return previous_mask


def mel_filters(num_mels: int) -> np.ndarray:
    """`[bins, num_mels]` triangles of equal area on Slaney's scale: linear to 1 kHz, then log."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / log_step, num_mels + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * log_step))
    hertz = np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE)
    triangles = [np.interp(hertz, edges[i : i + 3], [0, 1, 0]) for i in range(num_mels)]
    return (np.transpose(triangles) * 2 / (edges[2:] - edges[:-2])).astype("float32")
