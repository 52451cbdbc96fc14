from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import zoo
from zoo.inference import Segment, Transcript
from zoo.inference.speech.tts import Speaker

pytestmark = pytest.mark.slow  # The voice is a download.


@pytest.fixture(scope="module")
def speaker(tmp_path_factory):
    path = tmp_path_factory.mktemp("spoken") / "a.wav"
    speaker = Speaker(path)
    speaker._voice.config.noise_scale = speaker._voice.config.noise_w_scale = 0  # It has no seed.
    return speaker, path


def spoken(speaker, *segments):
    speaker[0].speak(Transcript([Segment(text, at, at + 1) for text, at in segments]), True)
    return soundfile.read(speaker[1])


def test_each_segment_starts_at_its_time_and_is_understood(speaker, whisper):
    samples, rate = spoken(speaker, ("Good morning.", 1.0), ("Please open the window.", 5.0))
    loud = np.flatnonzero(np.abs(samples) > 0.05) / rate
    assert (loud[0], loud[loud > 4][0]) == pytest.approx((1.1, 5.1), abs=0.15)
    assert "open the window" in whisper(speaker[1]).lower()


def test_a_segment_that_would_overlap_is_hurried_and_the_next_waits(speaker, monkeypatch):
    def synthesize(text, how):
        """Two seconds at its own speed, of a level that names the text."""
        samples = np.full(round(2 * 22_050 * how.length_scale), 1000 * len(text), "int16")
        return [SimpleNamespace(audio_int16_bytes=samples.tobytes())]

    monkeypatch.setattr(speaker[0]._voice, "synthesize", synthesize)
    samples, rate = spoken(speaker, ("a", 0), ("bb", 1.8), ("ccc", 2))
    assert np.flatnonzero(np.diff(samples)) / rate == pytest.approx([1.8, 1.8 + 1.6], abs=0.001)
    assert len(samples) / rate == pytest.approx(5.4, abs=0.001)


def test_text_in_another_language_than_the_voices_is_refused(speaker):
    with pytest.raises(zoo.ZooError, match="the text is in fr, the voice in en"):
        speaker[0].speak(Transcript([Segment("Bonjour.", 0, 1)], "fr"), translated=False)


@pytest.mark.parametrize(("espeak", "language"), [("cmn", "zh"), ("nb", "no"), ("fr-fr", "fr")])
def test_a_voice_is_matched_by_the_code_that_whisper_gives(speaker, monkeypatch, espeak, language):
    monkeypatch.setattr(speaker[0]._voice.config, "espeak_voice", espeak)
    with pytest.raises(zoo.ZooError, match=f"the text is in de, the voice in {language};"):
        speaker[0].speak(Transcript([Segment("Hallo.", 0, 1)], "de"), translated=False)
