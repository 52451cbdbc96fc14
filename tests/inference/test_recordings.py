"""Recordings as they really are, built from clips whose words and times we know."""

import functools
import io
import json
import re

import jiwer
import numpy as np
import pysubs2
import pytest
import soundfile

import zoo
from tests.support import shared
from zoo.data import read_clips
from zoo.data.audio.read import read_audio
from zoo.inference.speech import retries
from zoo.inference.speech.vad import FRAME
from zoo.inference.speech.windows import WindowCutter
from zoo.training.evaluation import plain_words

RATE = 16_000


@pytest.fixture(scope="module", params=["tiny", "base"])
def model(request, whisper):
    return whisper if request.param == "tiny" else zoo.load("openai/whisper-base")


@functools.cache
def clips(corpus):
    return read_clips(shared(f"data/speech/{corpus}/manifest.tsv"))


def english(*numbers):
    return np.concatenate([read_audio(clips("ljspeech")[x - 1].path) for x in numbers])


def silence(seconds, hiss=0.0):
    return np.random.default_rng(0).normal(0, hiss, round(seconds * RATE))


def transcribe(model, *parts, **options):
    (transcript,) = model.transcribe(np.concatenate(parts), RATE, **options)
    return transcript


def test_speech_in_as_much_noise_is_never_called_silent():
    random = np.random.default_rng(0)
    for clip in clips("librispeech_test_other"):
        sound = read_audio(clip.path)
        noisy = (sound + random.normal(0, sound.std(), len(sound))).astype("float32")
        assert list(WindowCutter(30 * RATE // FRAME, 99, True, False).push(noisy, last=True)), clip


@pytest.mark.parametrize("seed", range(5))
def test_without_a_detector_windows_hold_every_sample_once(seed):
    random = np.random.default_rng(seed)
    sound = random.normal(0, 0.1, random.integers(RATE, 20 * RATE)).astype("float32")
    cutter, blocks = (
        WindowCutter(100, 99, False, False),
        np.array_split(sound, random.integers(1, 30)),
    )
    windows = [x for block in blocks for x in cutter.push(block, block is blocks[-1])]
    assert max(map(len, windows)) <= 100
    kept = np.concatenate([x.samples for x in windows])
    assert len(sound) - len(kept) < 3 * FRAME  # A last scrap holds no word.
    assert np.array_equal(kept, sound[: len(kept)])


def meeting(name):
    return read_audio(shared(f"data/speech/meetings/{name}.flac"))


def cut(*parts):
    """Returns the times of the frames that a model would get as speech, and the warnings."""
    cutter = WindowCutter(30 * RATE // FRAME, 10 * RATE // FRAME, True, False)
    windows = cutter.push(np.concatenate(parts).astype("float32"), last=True)
    numbers = [x.frames[i].number for x in windows for i in np.flatnonzero(x.speech)]
    return np.array(numbers) * FRAME / RATE, list(cutter.warnings())


@pytest.mark.parametrize("gain", [0.1, 1, 10])
def test_background_voices_are_skipped_with_a_warning_at_any_volume(gain):
    times, (warning,) = cut(gain * meeting("trn04"))
    assert times[0] == pytest.approx(14.03, abs=0.2)  # where the labelled speech starts
    assert "very faint speech, first at 0:05.0" in warning


def test_background_voices_are_skipped_in_a_later_window_but_heard_alone():
    background, main = np.split(meeting("trn04"), [round(13.8 * RATE)])
    assert cut(main, silence(11), background)[0].max() < len(main) / RATE + 0.1
    assert len(cut(background)[0]) > 5 * RATE / FRAME


@pytest.mark.parametrize("seed", range(6))
def test_a_speaker_30_db_quieter_is_no_background_even_in_noise(seed):
    random = np.random.default_rng(seed)
    loud, quiet = (meeting(x)[14 * RATE :] for x in random.permutation(["trn03", "trn06"]))
    quiet = quiet[random.integers(10 * RATE) :][: 6 * RATE]
    quiet = quiet * loud.std() / quiet.std() * 10 ** (-30 / 20)
    sound = np.concatenate([quiet, silence(0.5), loud])
    times, warnings = cut(sound + silence(len(sound) / RATE, quiet.std() / 4))
    assert (times < 6).sum() > 4 * RATE / FRAME
    assert not warnings


def test_a_short_sound_that_is_taken_for_no_speech_is_warned_of_but_silence_is_not():
    assert cut(silence(0.5, 0.05))[1] == ["no speech was found; if that is wrong, use --no_vad"]
    assert not cut(silence(0.5))[1]


def test_a_meeting_has_no_words_before_its_speech(whisper):
    found = transcribe(whisper, meeting("trn04"))
    assert found.segments[0].start > 14
    assert {x.language for x in found.segments} == {"en"}
    assert "until I finish writing" in found.text


def test_one_unclear_word_is_warned_of(whisper):
    path = shared("data/speech/fsdd/audio/0_nicolas_0.wav")
    (found,) = whisper.transcribe(path)
    assert "use --language" in found.warnings[-1]
    assert found.text or "got no words" in found.warnings[0]
    assert "--language" not in " ".join(whisper.transcribe(path, language="en")[0].warnings)


def test_no_text_comes_before_the_speech(model):
    found = transcribe(model, silence(10), silence(22, 0.002), english(2))
    assert (plain_words(found.text), found.language) == ("in being comparatively modern", "en")
    assert found.segments[0].start == pytest.approx(32, abs=0.3)


def test_a_faint_sentence_is_heard(model):
    faint = english(11) * 10 ** (-30 / 20)
    assert (
        "first importance that the letter" in transcribe(model, english(9), faint, english(6)).text
    )


@pytest.mark.parametrize("start", [25.5, 27.4, 29.3])
def test_a_sentence_across_the_end_of_a_window_has_each_word_once(model, start):
    before = english(1, 3, 4)
    found = transcribe(model, before, silence(start - len(before) / RATE), english(11, 13))
    expected = r"book it is of the first importance that the letter used should be fine \w+ form"
    assert re.search(expected, plain_words(found.text))


def test_each_segment_has_its_own_language(model):
    french = [read_audio(clip.path) for clip in clips("asterisk_fr")[1:5]]
    found = transcribe(model, english(1, 2, 3, 5), *french)
    assert {x.language for x in found.segments if x.end < 29.7} == {"en"}
    assert {x.language for x in found.segments if x.end > 29.7} == {"fr"}
    assert "mot de passe" in found.text


def test_a_change_is_followed_in_a_window_that_mixes_languages(whisper):
    by_length = sorted(clips("asterisk_fr"), key=lambda clip: clip.seconds)
    french, pause = [read_audio(clip.path) for clip in by_length[:5]], silence(0.5)
    first = [english(4), pause, french[0], silence(0.3), french[2], pause]
    found = transcribe(whisper, *first, english(6), pause, french[1], french[4])
    assert "block books" in found.text
    assert "Le responsable" in found.text


def test_cues_and_words_lie_on_their_sound(model):
    first, second = english(2), english(8)
    found = transcribe(model, silence(12), first, silence(15), second, silence(5))
    times = np.cumsum([12, len(first) / RATE, 15, len(second) / RATE])
    cues = pysubs2.SSAFile.from_string(found.to_srt())
    assert [t / 1000 for x in cues for t in (x.start, x.end)] == pytest.approx(times, abs=0.3)
    words = [t for x in found.segments for t in (x.words[0].start, x.words[-1].end)]
    assert words == pytest.approx(times, abs=0.3)


def test_a_prompt_spells_a_name_in_every_window(model):
    found = transcribe(model, english(7), silence(11), english(7), prompt="Gutenberg")
    assert found.text.count("Gutenberg") == 2


def test_the_sides_of_a_call_are_labelled_and_merged_by_time(whisper):
    call = np.zeros((12 * RATE, 2))
    for number, second, side in [(2, 0, 1), (8, 1, 0), (2, 8, 1)]:
        call[second * RATE :][: len(english(number)), side] = english(number)
    lines = transcribe(whisper, call, channels="separate").text.split("\n")
    assert [(x[:3], plain_words(x).split()[-1]) for x in lines] == [
        ("[2]", "modern"),
        ("[1]", "surpassed"),
        ("[2]", "modern"),
    ]


def test_confidence_falls_in_noise(whisper):
    sound = english(4)
    clean, noisy = (
        json.loads(transcribe(whisper, sound + silence(len(sound) / RATE, x)).to_json())
        for x in (0, sound.std())
    )
    assert clean["language_confidence"] > 0.9
    assert clean["segments"][0]["confidence"] > noisy["segments"][0]["confidence"]
    assert all(0 < word["confidence"] <= 1 for word in clean["segments"][0]["words"])


def test_a_segment_comes_before_the_rest_is_read(whisper):
    file = io.BytesIO()
    soundfile.write(file, np.concatenate([english(2), silence(60)]), RATE, format="WAV")
    file.seek(0)
    segments = whisper.segments(file)
    assert plain_words(next(segments).text) == "in being comparatively modern"
    assert file.tell() < len(file.getvalue()) / 2


def test_loud_sound_that_is_skipped_is_reported_and_no_vad_decodes_it(whisper, monkeypatch):
    found = transcribe(whisper, silence(12, 0.1))
    assert not found.text
    assert "skipped as no speech" in found.warnings[0]
    decoded = answer_with(monkeypatch, whisper, "")
    assert not transcribe(whisper, silence(12, 0.1), no_vad=True).warnings
    assert decoded


def answer_with(monkeypatch, model, text):
    """Every search seems to give `text`. Returns the rows that are searched."""
    real, tokens, searched = retries.best_outputs, model.tokenizer.encode(text), []

    def best_outputs(pipeline, search, rows, *arguments, **options):
        searched.extend(rows)
        outputs = real(pipeline, search, rows, *arguments, **options)
        return [x._replace(tokens=tokens, text=text, at_limit=False, details={}) for x in outputs]

    monkeypatch.setattr(retries, "best_outputs", best_outputs)
    monkeypatch.setattr(retries, "with_fallback", lambda *arguments: arguments[-1])
    return searched


def test_speech_that_gets_no_words_is_reported_with_its_times(whisper, monkeypatch, caplog):
    answer_with(monkeypatch, whisper, "")
    (warning,) = transcribe(whisper, silence(5), english(2)).warnings
    assert warning.startswith("the speech from 0:05.0 to 0:06.")
    assert caplog.messages == [f"the array: {warning}"]


def test_text_that_still_loops_is_marked(whisper, monkeypatch):
    answer_with(monkeypatch, whisper, "and so on " * 20)
    found = json.loads(transcribe(whisper, english(2)).to_json())
    assert found["segments"][0]["looping"]
    assert "repeats itself" in found["warnings"][0]


def test_clips_joined_with_long_pauses_lose_no_more_words_than_apart(whisper):
    some, random = clips("librispeech_test_other")[::4], np.random.default_rng(0)
    sounds, reference = [read_audio(x.path) for x in some], " ".join(x.text for x in some)
    joined = np.concatenate([x for y in sounds for x in (y, silence(random.uniform(0, 20)))])
    texts = (
        " ".join(whisper(sounds, RATE)),
        whisper(joined + silence(len(joined) / RATE, 1e-3), RATE),
    )
    apart, together = (jiwer.wer(plain_words(reference), plain_words(x)) for x in texts)
    assert together < apart + 0.015
