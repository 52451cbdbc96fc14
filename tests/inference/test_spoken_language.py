"""The language of a recording, with scripted probabilities in place of a model's."""

import io

import numpy as np
import pytest
import soundfile

import zoo
from tests.support import ROOT
from zoo.data.processors.prompter import Output
from zoo.inference.speech import retries
from zoo.inference.speech.languages import Languages
from zoo.inference.speech.vad import FRAME, Frame, frames_in
from zoo.inference.speech.windows import Window
from zoo.inference.speech.word_times import even_starts

CODES = ("en", "de", "zh", "fr", "hi", "ur", "cy", "ko")


def attempt(window, probabilities, language=None, tokens=(5,)):
    probabilities = dict.fromkeys(CODES, 0.002) | probabilities
    details = {"stretch_languages": np.zeros((1, len(CODES)))}
    output = Output(list(tokens), "a", 0.0, 0.0, False, [], details)
    language = language or max(probabilities, key=probabilities.get)
    starts = even_starts(len(tokens), window)
    return retries.Attempt(window, output, starts, [], language, probabilities)


def speech(seconds, **probabilities):
    frames = [Frame(i, np.zeros(FRAME), 1.0, 0.1) for i in range(frames_in(seconds))]
    return attempt(Window(frames, detected=True), probabilities)


def settled(attempts):
    """Returns the language of each attempt, and the warnings."""
    languages = Languages()
    chosen = [languages.choose(ready) for x in attempts for ready in languages.admit(x)]
    chosen += map(languages.choose, languages.release())
    return " ".join(chosen), list(languages.warnings())


ENGLISH, FRENCH = speech(20, en=0.98), speech(20, fr=0.98)
MUMBLE = speech(3, de=0.51, en=0.44)


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        ([MUMBLE, ENGLISH], "en en"),
        ([MUMBLE, speech(0.6, ko=0.6, en=0.05), speech(9, en=0.7, cy=0.25)], "en en en"),
        ([speech(2, cy=0.88, en=0.1), ENGLISH], "en en"),
        ([ENGLISH, speech(8, cy=0.8, en=0.15), speech(0.6, ko=0.86), ENGLISH], "en en en en"),
        ([ENGLISH, FRENCH, MUMBLE, ENGLISH], "en fr en en"),
        ([FRENCH, *[ENGLISH] * 50, speech(1, fr=0.7, en=0.2)], "fr" + " en" * 50 + " fr"),
        ([*[ENGLISH] * 50, speech(2, fr=0.93, en=0.02)], "en " * 50 + "fr"),
        ([ENGLISH, speech(9, hi=0.5, ur=0.45), speech(9, hi=0.44, ur=0.5)], "en hi hi"),
        ([speech(9, hi=0.5, ur=0.45), ENGLISH], "hi en"),
    ],
)
def test_only_strong_evidence_changes_the_language(attempts, expected):
    assert settled(attempts)[0] == expected


def test_weak_evidence_that_lasts_is_followed():
    chosen, _ = settled([*[ENGLISH] * 50, *[speech(25, de=0.8, en=0.15)] * 4])
    assert chosen.endswith("de")


@pytest.mark.parametrize("seed", range(10))
def test_doubtful_words_anywhere_among_sure_speech_take_its_language(seed):
    random = np.random.default_rng(seed)
    attempts = [ENGLISH] * 3
    for code in random.choice(CODES[1:], 6):
        attempts.append(speech(random.uniform(0.3, 2.5), **{code: random.uniform(0.2, 0.8)}))
    assert settled([attempts[i] for i in random.permutation(9)]) == (" ".join(["en"] * 9), [])


def test_a_language_that_was_never_certain_is_warned_of():
    assert settled([speech(0.4, de=0.36, en=0.1)])[1] == [
        "the language is a guess: de, with a probability of 0.36; if that is wrong, use --language"
    ]
    assert settled([speech(0.4, ko=0.88)])[1]
    assert not settled([speech(0.4, en=0.97)])[1]


def test_doubtful_windows_wait_only_so_long():
    for seconds, most in [(0.5, 8), (16, 2)]:
        languages = Languages()
        ready = [len(languages.admit(speech(seconds, en=0.5, cy=0.4))) for _ in range(most + 1)]
        assert ready == [0] * (most - 1) + [most, 1]


@pytest.fixture
def scripted(monkeypatch):
    """A transcriber with windows of 2 s, to which soft sound is doubtful and loud sound English."""
    transcriber = zoo.load(ROOT / "tests/families/checkpoints/whisper", no_vad=True)
    tokens = transcriber.tokenizer.encode("a")

    def decode(self, windows, language=None):
        heard = [
            {"en": 0.98} if x.levels.max() > 0.1 else {"de": 0.51, "en": 0.44} for x in windows
        ]
        return [attempt(*pair, language, tokens) for pair in zip(windows, heard, strict=True)]

    monkeypatch.setattr(retries.WindowDecoder, "decode", decode)
    return transcriber


def sound(soft_seconds, loud_seconds):
    levels = np.repeat([0.02] * soft_seconds + [0.2] * loud_seconds, 16_000)
    return np.random.default_rng(0).normal(0, levels)


def test_a_doubtful_start_is_settled_alike_whole_and_streamed(scripted):
    file = io.BytesIO()
    soundfile.write(file, sound(4, 4), 16_000, format="WAV")
    (whole,) = scripted.transcribe(file.getvalue())
    assert {x.language for x in whole.segments} == {"en"}
    assert whole.segments[0].start < 2
    assert not whole.warnings
    file.seek(0)
    assert list(scripted.segments(file)) == whole.segments


def test_each_recording_settles_its_own_language(scripted):
    found = scripted.transcribe([sound(3, 0), sound(0, 3), sound(1, 0)], 16_000)
    assert [(x.language, len(x.warnings)) for x in found] == [("de", 1), ("en", 0), ("de", 1)]


def test_a_channel_that_waits_keeps_its_place_in_time(scripted):
    call = np.stack([sound(0, 9), sound(5, 4)], axis=1)
    found = list(scripted.segments(call, 16_000, channels="separate", batch_size=1))
    assert [x.channel for x in found[:2]] == [1, 2]
    assert [x.start for x in found] == sorted(x.start for x in found)
