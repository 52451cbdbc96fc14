import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support import toy_model
from zoo import layers
from zoo._core.spectrogram import mel_filters

NOISE = np.random.default_rng(0).normal(size=(2, 4000)).astype("float32") * [[0.1], [0.001]]


def test_log_mel_follows_whispers_formula_for_each_clip_alone():
    features, mask = layers.LogMel(norm="fixed", dtype="mixed_bfloat16")(NOISE.astype("float32"))
    for clip, actual in zip(NOISE, features, strict=True):
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(clip, 200, "reflect"), 400)[::160]
        power = np.abs(np.fft.rfft(frames * np.hanning(401)[:-1])[:-1]) ** 2
        logs = np.log10(np.maximum(power @ mel_filters(80), 1e-10))
        assert_allclose(actual, (np.maximum(logs, logs.max() - 8) + 4) / 4, atol=1e-4)
    assert np.all(mask)


def test_mel_filters_are_the_published_ones():
    filters = mel_filters(80)
    assert filters[1, 0] == pytest.approx(0.0248625949)  # from Whisper's preprocessor_config.json
    assert_allclose(filters.sum(0)[50:] * 40, 1, atol=0.02)  # unit area, where bins are fine enough


def test_spec_augment_hides_bounded_spans_inside_each_clip_and_only_in_training():
    keras.utils.set_random_seed(0)
    layer = layers.SpecAugment(band_masks=1, band_share=0.25, time_masks=2, time_share=0.1)
    ones, mask = np.ones((50, 200, 40), "float32"), np.tile(np.arange(200) < 100, (50, 1))
    assert np.all(layer(ones, mask))
    hidden = np.array(layer(ones, mask, training=True)) == 0
    times, bands = hidden.all(2), hidden.all(1)
    assert not times[:, 100:].any()
    assert 10 < times.sum(1).max() <= 20
    assert 5 < bands.sum(1).max() <= 10


@pytest.mark.parametrize("length", [1, 1600, 2345])
def test_a_clips_states_ignore_whatever_pads_it(length):
    model = toy_model(blocks={"encoder_block": layers.ConvolutionalEncoderBlock}, source="audio")
    waveforms, lengths = NOISE.astype("float32"), np.array([length, 4000], "int32")
    alone = model.encoder((waveforms[:1, :length], lengths[:1]))
    together = model.encoder((waveforms, lengths))
    frames = model.config.frames(length)
    assert list(together.lengths) == [frames, 7]
    assert_allclose(together.states[:1, :frames], alone.states, atol=1e-3)


def test_the_layers_work_in_a_model_of_ones_own_and_reload(tmp_path):
    waveform = keras.Input((None,))
    features, mask = layers.LogMel(20)(waveform)
    states, mask = layers.ConvolutionStem(8)(layers.SpecAugment()(features, mask), mask)
    model = keras.Model(
        waveform, layers.ConvolutionalEncoderBlock(2, 8, kernel_size=3)(states, mask)
    )
    known = layers.ConvolutionStem(8)(*layers.LogMel(20)(keras.Input(NOISE.shape[1:])))[0]
    assert known.shape[1:] == model(NOISE).shape[1:]
    model.save(tmp_path / "x.keras")
    assert_allclose(keras.saving.load_model(tmp_path / "x.keras")(NOISE), model(NOISE), atol=1e-5)
