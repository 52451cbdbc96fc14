import json

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from tests.support import shared
from zoo import ZooError
from zoo.data import AudioBatches, Clip, read_clips
from zoo.data.audio.read import read_audio
from zoo.data.batches import SPEEDS
from zoo.data.manifests import hold_out


def tone(rate, seconds=1):
    return np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate) / 2


@pytest.mark.parametrize(
    ("audio", "tolerance"),
    [
        ((tone(44_100, 7), 44_100), 1e-3),
        (((tone(8000) * 32768).astype("int16"), 8000), 1e-3),
        (((tone(16_000) * 128 + 128).astype("uint8"), 16_000), 1e-2),
        ((np.stack([tone(22_050) * 2, np.zeros(22_050)], axis=1), 22_050), 1e-3),
        ((np.stack([tone(48_000)] * 2), 48_000), 1e-3),
    ],
)
def test_any_array_becomes_the_same_sound(audio, tolerance):
    samples = read_audio(audio)
    assert len(samples) == max(audio[0].shape) * 16_000 // audio[1]
    assert_allclose(
        samples[200:-200], tone(16_000, len(samples) / 16_000)[200:-200], atol=tolerance
    )


def test_every_sample_format_reads():
    paths = [x for x in shared("data/audio_formats").glob("*/*") if x.suffix != ".txt"]
    assert len(paths) == 17
    for path in paths:
        assert len(read_audio(path)) / 16_000 == pytest.approx(
            soundfile.info(path).duration, abs=0.06
        )


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        ((np.array([0.0, np.nan]), 16_000), "NaN"),
        ((np.array([300.0]), 16_000), "integer samples as integers"),
        ((np.zeros(9), 5), "sample rate of 5"),
        ((np.zeros((2, 2, 2)), 16_000), "samples, channels"),
        (__file__, "test_audio.py: damaged, or neither audio nor video"),
        ("absent.wav", "absent.wav: No such file"),
    ],
)
def test_bad_audio_is_named(audio, message):
    with pytest.raises(ZooError, match=message):
        read_audio(audio)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "clips").mkdir()
    soundfile.write(tmp_path / "clips" / "7-1-0.flac", tone(8000, 2), 8000)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ours.tsv", "audio\ttext\tspeaker\nclips/7-1-0.flac\tHi, you\t7\n"),
        ("windows.csv", '\ufeffSpeaker;Text;Audio\r\n7;"Hi, you";clips\\7-1-0.flac\r\n'),
        ("voice.tsv", "client_id\tpath\tsentence\tage\n7\t7-1-0.flac\tHi, you\t\n"),
        (
            "nemo.json",
            json.dumps(
                {
                    "audio_filepath": "clips/7-1-0.flac",
                    "text": "Hi, you",
                    "speaker": "7",
                    "offset": 0,
                }
            ),
        ),
        ("clips/7-1.trans.txt", "7-1-0 Hi, you\n"),
    ],
)
def test_every_kind_of_manifest_gives_the_same_clip(folder, name, content):
    (folder / name).write_text(content, "utf-8")
    (clip,) = read_clips(folder if name.endswith(".txt") else folder / name)
    assert clip[1:] == (folder / "clips" / "7-1-0.flac", "Hi, you", "7", 2.0)


def test_a_bad_row_names_its_line(folder):
    (folder / "a.tsv").write_text("audio\ttext\n\ngone.wav\tHi\n")
    with pytest.raises(ZooError, match=r"a\.tsv:3: .*gone\.wav: No such file"):
        read_clips(folder / "a.tsv")
    (folder / "a.json").write_text('{"audio": "clips/7-1-0.flac", "text": "Hi", "offset": 0.5}')
    with pytest.raises(ZooError, match=r"a\.json:1: offsets"):
        read_clips(folder / "a.json")


def test_validation_speakers_are_never_trained_on():
    clips = [Clip(str(i), None, "", str(i % 40), 1.0) for i in range(400)]
    train, valid = hold_out(clips, seed=0)
    assert (len(train), len(valid)) == (380, 20)
    assert not {clip.speaker for clip in train} & {clip.speaker for clip in valid}


def test_batches_keep_their_shape_and_budget_at_every_speed(folder):
    clip = Clip("", folder / "clips" / "7-1-0.flac", "", "", 2.0)
    batch = next(iter(AudioBatches([(clip, [5, 2])] * 60, 50, 480_000, 0, SPEEDS)))
    waveforms, lengths = batch["source"]
    assert waveforms.size <= 50 * 16_000
    assert set(lengths) == {round(32_000 / speed) for speed in SPEEDS}
