"""From a waveform to log-mel features. `zoo.layers.LogMel` describes them."""

from collections.abc import Callable

import numpy as np

from zoo._core.ops import Tensor, ops

SAMPLE_RATE = 16_000
WINDOW, HOP = 400, 160  # 25 ms and 10 ms


def log_mel(
    waveform: Tensor, lengths: Tensor | None, filters: np.ndarray, norm: str
) -> tuple[Tensor, Tensor]:
    samples = ops.arange(ops.shape(waveform)[1], dtype="int32")
    real = ops.ones_like(waveform, "bool") if lengths is None else samples < lengths[:, None]
    waveform = ops.where(real, ops.cast(waveform, "float32"), 0.0)
    mask = real[:, ::HOP]
    centred = ops.pad(waveform, [[0, 0], [WINDOW // 2, WINDOW // 2 - 1]], mode="reflect")
    spectrum = ops.stft(centred, WINDOW, HOP, WINDOW, window="hann", center=False)
    power = ops.matmul(ops.square(spectrum[0]) + ops.square(spectrum[1]), filters)

    present = mask[..., None]
    features = ops.log10(ops.maximum(ops.where(present, power, 0.0), 1e-10))
    features = ops.maximum(features, ops.max(features, axis=(1, 2), keepdims=True) - 8)
    if norm == "fixed":
        return ops.where(present, (features + 4) / 4, 0.0), mask
    frames = ops.maximum(ops.sum(ops.cast(present, "float32"), axis=1, keepdims=True), 1.0)
    mean = ops.sum(ops.where(present, features, 0.0), axis=1, keepdims=True) / frames
    features = ops.where(present, features - mean, 0.0)
    # One variance for all bands: an empty band, as in telephone audio, must stay empty.
    variance = ops.mean(ops.sum(ops.square(features), 1, keepdims=True), 2, keepdims=True)
    return features * ops.rsqrt(variance / frames + 1e-4), mask


def clip_features(
    features_of: Callable[..., tuple[Tensor, Tensor]],
    waveform: Tensor,
    lengths: Tensor,
    whole: int | None,
) -> tuple[Tensor, Tensor]:
    """Returns each clip's features and mask. `whole` pads clips with silence to that length."""
    samples = ops.shape(waveform)[1]
    if whole:
        # A model that was trained on whole windows attends to the silence too.
        padded = ops.pad(waveform, [[0, 0], [0, whole - samples]])
        return features_of(ops.reshape(padded, (-1, whole)), None)
    # Append silence, or only the batch's longest clip would end in reflection padding.
    features, mask = features_of(ops.pad(waveform, [[0, 0], [0, WINDOW]]), lengths)
    frames = (samples + HOP - 1) // HOP
    return features[:, :frames], mask[:, :frames]


def mel_filters(num_mels: int) -> np.ndarray:
    """`[bins, num_mels]` triangles of equal area on Slaney's scale: linear to 1 kHz, then log."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / log_step, num_mels + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * log_step))
    hertz = np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE)
    triangles = [np.interp(hertz, edges[i : i + 3], [0, 1, 0]) for i in range(num_mels)]
    return (np.transpose(triangles) * 2 / (edges[2:] - edges[:-2])).astype("float32")
