"""The front end that makes a `Seq2Seq` a speech recogniser."""

from typing import Any

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo._core.spectrogram import HOP, clip_features
from zoo.config import ModelConfig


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
