import itertools
import threading

import jiwer
import numpy as np
import pytest

import zoo
from tests.support import ROOT, lines, shared, toy_model
from zoo.data import Tokenizer, read_clips
from zoo.data.audio.read import read_audio
from zoo.inference import SpeechModel, Transcriber
from zoo.inference.speech import transcriber
from zoo.inference.speech.recording import Recording
from zoo.training.evaluation import evaluate_speech, plain_words

NOISE = np.random.default_rng(0).normal(size=48_000)
SILENCES = [np.zeros(0), np.zeros(9), np.zeros(48_000), NOISE / 100, NOISE / 3e4 + 0.2]


@pytest.fixture(scope="module")
def an4():
    return zoo.load("an4")


def test_greedy_whisper_gives_the_text_that_transformers_does(whisper):
    rows = [line.split("\t") for line in lines("data/expected/whisper-tiny.librispeech.tsv")[1::4]]
    folder = shared("data/speech/librispeech_test_other")
    texts = whisper([folder / name for name, _ in rows], language="en")
    assert sum(text == expected for text, (_, expected) in zip(texts, rows, strict=True)) >= 24


def test_every_encoding_of_a_clip_gives_the_same_words(whisper):
    texts = whisper(sorted(shared("data/audio_formats/speech").iterdir()))
    assert [plain_words(text) for text in texts] == ["in being comparatively modern"] * 9


@pytest.mark.slow
def test_a_long_recording_with_its_word_times(whisper):
    (clip,) = read_clips(shared("data/speech/long/manifest.tsv"))
    (transcript,) = whisper.transcribe(clip.path, word_timestamps=True)
    assert jiwer.wer(plain_words(clip.text), plain_words(transcript.text)) <= 0.07
    words = [word for segment in transcript.segments for word in segment.words]
    assert " ".join(word.text for word in words) == transcript.text
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times)

    # The recording is 14 known clips in a row, so we know when each one's first word starts.
    parts = read_clips(shared("data/speech/ljspeech/manifest.tsv"))[:14]
    starts = itertools.accumulate((part.seconds for part in parts), initial=0)
    heard = [
        any(
            plain_words(x.text) == plain_words(part.text).split()[0] and abs(x.start - start) < 0.6
            for x in words
        )
        for part, start in zip(parts, starts, strict=False)
    ]
    assert sum(heard) >= 11


@pytest.mark.slow
def test_detects_french_and_translates_it(whisper):
    path = shared("data/speech/asterisk_fr/audio/agent-incorrect.flac")
    (transcript,) = whisper.transcribe(path)
    assert (transcript.language, "votre numéro" in transcript.text) == ("fr", True)
    assert "your" in whisper(path, task="translate").lower().split()


@pytest.mark.parametrize("name", [pytest.param("whisper", marks=pytest.mark.slow), "an4"])
def test_silence_and_nothing_give_no_text(name, request, tmp_path):
    (tmp_path / "empty.wav").touch()
    transcriber = request.getfixturevalue(name)
    assert transcriber([*SILENCES, tmp_path / "empty.wav"], sample_rate=16_000) == [""] * 6


@pytest.mark.parametrize("name", [pytest.param("whisper", marks=pytest.mark.slow), "an4"])
def test_a_short_clip_ignores_a_long_batch_mate(name, request):
    transcriber = request.getfixturevalue(name)
    short = shared("data/speech/an4/train/an251-fash-b.flac")  # 1 s
    long = shared("data/speech/ljspeech/audio/LJ001-0001.flac")  # 10 s
    alone = transcriber(short)
    assert plain_words(alone) == "yes"
    assert transcriber([long, short])[1] == alone


def test_the_bundled_model_reaches_12_percent(an4):
    assert evaluate_speech(an4, read_clips(shared("data/speech/an4/test.tsv")))["wer"] <= 12


def test_word_times_that_are_estimates_come_with_a_warning(an4):
    path = shared("data/speech/an4/train/an251-fash-b.flac")
    (transcript,) = an4.transcribe(path, word_timestamps=True)
    (word,) = transcript.segments[0].words
    assert word.text == "yes"
    assert 0 < word.start < word.end <= 1
    assert transcript.warnings[0].startswith("word times are estimates")


def test_xla_hears_the_same(an4):
    paths = [clip.path for clip in read_clips(shared("data/speech/an4/test.tsv"))[:3]]
    texts = an4(paths, engine="graph")
    assert all(texts)
    assert an4(paths, engine="xla") == texts


def test_long_audio_is_cut_at_pauses(an4):
    clips = read_clips(shared("data/speech/an4/train.tsv"))[:12]
    audio = np.concatenate([read_audio(clip.path) for clip in clips])
    (transcript,) = an4.transcribe(audio, 16_000)
    assert len(transcript.segments) > 1
    assert transcript.segments[-1].end == pytest.approx(len(audio) / 16_000, abs=0.6)
    assert jiwer.wer(" ".join(clip.text.lower() for clip in clips), transcript.text) < 0.3


def test_reading_ahead_changes_neither_the_results_nor_their_order(an4, monkeypatch):
    clips = [read_audio(x.path) for x in read_clips(shared("data/speech/an4/train.tsv"))[:6]]
    pause = np.zeros(3 * 16_000)
    side = np.concatenate([part for clip in clips[:4] for part in (clip, pause)])
    call = np.stack([side, np.roll(side, 20_000)], axis=1)
    recordings = [(call, 16_000), b"not audio", (clips[4], 16_000), (pause, 16_000)]
    readers, windows = set(), Recording.windows

    def watched(self):
        for window in windows(self):
            readers.add(threading.current_thread())
            yield window

    monkeypatch.setattr(Recording, "windows", watched)
    found = []
    for cores in (1, 2):
        assert readers <= {threading.current_thread()}
        monkeypatch.setattr(transcriber, "usable_cores", lambda cores=cores: cores)
        results = an4.stream(recordings, with_segments=True, channels="separate", batch_size=2)
        found.append(list(map(repr, results)))
    assert found[0] == found[1]
    assert sum(x.startswith("Segment") for x in found[0]) >= 9
    assert len(readers) > 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("whisper", {"language": "klingon"}, "unknown language code"),
        ("whisper", {"ctc_weight": 0.5}, "no CTC head"),
        ("whisper", {"sample_rate": None}, "needs its rate"),
        ("an4", {"task": "translate"}, "multilingual model"),
        ("an4", {"prefix": "a"}, "no option 'prefix'"),
    ],
)
def test_options_that_do_not_apply_are_refused(name, options, message):
    transcriber = zoo.load(
        ROOT / "tests/families/checkpoints/whisper" if name == "whisper" else name
    )
    with pytest.raises(zoo.ZooError, match=message):
        transcriber(NOISE / 9, **({"sample_rate": 16_000} | options))


def test_a_model_of_ours_that_pads_its_audio_decodes_as_under_xla():
    model = toy_model(source="audio", pad_audio=True, max_seconds=1, num_decoder_layers=1)
    model.embedding.table.assign(
        model.embedding.table * (np.arange(12) > 4)[:, None].astype("float32")
    )  # so that it writes letters
    transcriber = Transcriber(SpeechModel(model, Tokenizer.learn(["a b c"], 12)), max_length=4)
    sound = (np.sin(np.arange(8000) ** 1.3 / 30) * np.hanning(8000), 16_000)
    assert transcriber(sound, engine="graph") == transcriber(sound, engine="xla") != ""
