"""The bundled recogniser with the parallel decoder, and the word times that its counts give."""

import numpy as np
import pytest

import zoo
from tests.support import shared
from zoo.data import read_clips
from zoo.data.audio.read import read_audio
from zoo.inference.speech.word_times import counted_starts
from zoo.training import evaluate_speech


@pytest.fixture(scope="module")
def nat():
    return zoo.load("an4-nat")


def test_it_reaches_the_score_on_its_card(nat):
    clips = read_clips(shared("data/speech/an4/test.tsv"))
    assert evaluate_speech(nat, clips)["wer"] < 9.7


def test_tokens_meet_halfway_between_the_peaks_of_the_counts():
    counts = np.zeros(20)
    counts[[2, 6, 16]] = 0.9
    assert counted_starts(counts, 3).tolist() == pytest.approx([0, 4.5, 11.5, 20])


def test_each_word_is_timed_within_the_clip_that_it_comes_from(nat):
    """A quick speaker's many words lie between two single words, so equal shares would be wrong."""
    clips = read_clips(shared("data/speech/an4/train.tsv"))
    first, *_, last = (clip for clip in clips if clip.text in ("START", "STOP"))
    chosen = [first, max(clips, key=lambda clip: len(clip.text.split()) / clip.seconds), last]
    audio = np.concatenate([read_audio(clip.path) for clip in chosen])
    (transcript,) = nat.transcribe(audio, 16_000, word_timestamps=True)
    words = [word for segment in transcript.segments for word in segment.words]
    edges = np.cumsum([clip.seconds for clip in chosen])
    places = np.searchsorted(edges, [(word.start + word.end) / 2 for word in words])
    assert places.tolist() == [0, *[1] * (len(words) - 2), 2]
    assert len(words) > 5
