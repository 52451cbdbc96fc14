import io

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from numpy.testing import assert_allclose

import zoo
from tests.export.test_saved_model import serve
from tests.support import shared
from zoo.export import export_saved_model, wav


def wav_bytes(samples, rate=16_000, subtype="PCM_16", form="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=form)
    return file.getvalue()


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_the_graph_mixes_down_and_resamples_without_aliasing(rate):
    def tone(hertz, rate):
        return np.sin(2 * np.pi * hertz * np.arange(rate) / rate) / 4

    too_high = tone(12_000, rate) if rate > 24_000 else 0
    stereo = np.stack([2 * tone(440, rate) + too_high, np.zeros(rate)], axis=1)
    samples, status = wav.decode(tf.constant(wav_bytes(stereo, rate, form="WAVEX")), 30)
    assert status == "ok"
    assert_allclose(samples[100:-100], tone(440, 16_000)[100:-100], atol=1e-3)


def test_no_damage_to_a_header_raises():
    decode = tf.function(lambda content: wav.decode(content, 2))
    random, good = np.random.default_rng(0), wav_bytes(np.zeros(99))
    statuses = set()
    for _ in range(300):
        content = bytearray(good[: random.choice([random.integers(60), len(good)])])
        for at in random.integers(44, size=2):
            content[at : at + 1] = random.bytes(1)
        statuses.add(decode(tf.constant(bytes(content)))[1].numpy())
    assert statuses >= {b"ok", b"not a WAV file", b"not 16-bit PCM"}


@pytest.mark.parametrize(
    ("model", "clip"),
    [
        ("an4", "speech/an4/test/an407-fcaw-b.flac"),
        ("openai/whisper-tiny", "audio_formats/speech/LJ001-0002.stereo-extensible.wav"),
    ],
)
def test_serves_what_it_transcribes(model, clip, tmp_path):
    transcriber, path = zoo.load(model), shared(f"data/{clip}")
    rows = [
        wav_bytes(*soundfile.read(path)),
        wav_bytes(np.zeros(16_000)),
        b"",
        b"ID3 an mp3",
        wav_bytes(np.zeros(99), subtype="FLOAT"),
        wav_bytes(np.zeros(31_000), 1000),
    ]
    batch = [row.decode(errors="surrogateescape") for row in rows]
    reply, none_good = serve(export_saved_model(transcriber, tmp_path), batch, batch[2:4])
    assert reply["text"] == [transcriber(path), *[""] * 5]
    assert reply["text"][0]
    too_long = f"too long: over {transcriber.model.config.max_seconds} s"
    assert reply["status"] == ["ok", "ok", "empty", "not a WAV file", "not 16-bit PCM", too_long]
    assert none_good["status"] == reply["status"][2:4]
