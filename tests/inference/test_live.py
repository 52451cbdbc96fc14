"""Live transcription, with a stand-in recogniser whose truth is known, and with real models."""

import gc
import itertools
import tracemalloc

import jiwer
import numpy as np
import pysubs2
import pytest
import soxr

import zoo
from tests.support import ROOT, shared
from zoo._core.words import join
from zoo.data import read_clips
from zoo.data.audio.read import read_audio
from zoo.data.processors.prompter import Output
from zoo.inference import Segment, Word, subtitles
from zoo.inference.speech import vad
from zoo.inference.speech.retries import Attempt, WindowDecoder
from zoo.training.evaluation import plain_words

RATE = 16_000
SMALL_WHISPER = ROOT / "tests/families/checkpoints/whisper"
WORD_FRAMES = 12


class Talk:
    """A made-up talk, and a recogniser of it. Each word takes 12 frames, and pauses are silent.

    Like a real model, the recogniser mishears a word that the audio cuts off, and its times vary.
    If `lazy`, it also stops after a prefix that a pause follows.
    """

    def __init__(self, monkeypatch, seed, count, vocabulary=None, lazy=False):
        self.random, self.lazy, self.passes = np.random.default_rng(seed), lazy, 0
        vocabulary = vocabulary or [f" {letter}" for letter in "abcde"]
        self.words = self.random.choice(vocabulary, count).tolist()
        pauses = self.random.choice([0, 9, 25, 120], count, p=[0.75, 0.15, 0.09, 0.01])
        self.starts = np.cumsum(pauses + WORD_FRAMES) - WORD_FRAMES
        loud = np.zeros(self.starts[-1] + WORD_FRAMES, "float32")
        loud[self.starts[:, None] + np.arange(WORD_FRAMES)] = 0.1
        self.sound = np.outer(loud, np.resize([1, -1], vad.FRAME)).astype("float32").ravel()
        self.text = "".join(self.words).strip()

        self.transcriber = zoo.load(SMALL_WHISPER, language="en")
        processor = self.transcriber.stored.processor
        # A token is a byte of UTF-8, so that a character may take several.
        self.decode = lambda ids: bytes(ids).decode(errors="replace").strip()
        monkeypatch.setattr(type(processor), "decode", lambda _, ids: self.decode(ids))
        monkeypatch.setattr(type(processor.config), "max_samples", 30 * RATE)
        monkeypatch.setattr(vad, "_weights", dict)
        monkeypatch.setattr(vad.Silero, "features", lambda _, frames: frames.std(axis=1))
        monkeypatch.setattr(vad.Silero, "chance", lambda _, level: float(level > 0.01))
        monkeypatch.setattr(WindowDecoder, "continued", lambda _, *given: self.recognise(*given))
        monkeypatch.setattr(WindowDecoder, "repaired", lambda _, attempt, known: [attempt])

    def recognise(self, window, language, prefix, draft, most):
        self.passes += 1
        numbers = np.array([frame.number for frame in window.frames])
        middles = self.starts + WORD_FRAMES // 2
        tokens, starts, end, gaps = [], [], 0, []
        for index in np.flatnonzero((middles >= numbers[0]) & (self.starts <= numbers[-1])):
            start = int(np.searchsorted(numbers, self.starts[index]))
            if self.lazy and prefix and len(tokens) >= len(prefix) and start - end > 20:
                if window.speech[start:].sum() > vad.frames_in(1.5):
                    gaps = [(start, len(window))]
                break
            is_cut_off = self.starts[index] + WORD_FRAMES - 1 > numbers[-1]
            word = list((" wrong" if is_cut_off else self.words[index]).encode())
            tokens += word
            starts += [min(start + self.random.integers(2), len(window) - 1)] * len(word)
            end = min(start + WORD_FRAMES, len(window))
        assert tokens[: len(prefix)] == prefix
        output = Output(tokens, self.decode(tokens), 0.0, 0.0, False, [], {})
        return Attempt(window, output, np.array([*starts, end]), gaps, "en", {})


def fed(live, sound, sizes):
    """Returns each addition, with the seconds of audio that had been fed when it came."""
    results, at = [], 0
    while at < len(sound):
        size = next(sizes)
        results += [(x, live.seconds) for x in live.feed(sound[at : at + size])]
        at += size
    return results + [(x, live.seconds) for x in live.finish()]


def text_of(results):
    return join(addition.text for addition, _ in results)


@pytest.fixture(autouse=True)
def no_text_loops(monkeypatch, request):
    """Five letters in any order compress as well as a loop does."""
    if "whisper" not in request.fixturenames:
        monkeypatch.setattr(Output, "looping", False)


@pytest.mark.parametrize("seed", range(6))
def test_every_word_comes_once_whatever_the_blocks(monkeypatch, caplog, seed):
    talk = Talk(monkeypatch, seed, 120, lazy=seed % 2)
    longest = [RATE, 5 * RATE, 60 * RATE][seed // 2]
    sizes = (talk.random.integers(longest) for _ in itertools.count())
    results = fed(talk.transcriber.live(), talk.sound, sizes)
    assert text_of(results) == talk.text
    words = [word for addition, _ in results for word in addition.words]
    assert [word.start for word in words] == pytest.approx(talk.starts * 0.032, abs=0.25)
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert not caplog.messages


def test_a_word_waits_for_a_step_and_a_margin_at_most(monkeypatch):
    talk = Talk(monkeypatch, 0, 100)
    results = fed(talk.transcriber.live(), talk.sound, itertools.repeat(RATE // 4))
    came = [seconds for addition, seconds in results for _ in addition.words]
    waits = came - (talk.starts + WORD_FRAMES) * 0.032
    assert waits.max() < 2.3
    assert waits.mean() < 1.7


def test_characters_of_several_tokens_come_whole(monkeypatch):
    talk = Talk(monkeypatch, 1, 80, list("今天气很好"))
    assert text_of(fed(talk.transcriber.live(), talk.sound, itertools.repeat(RATE))) == talk.text


def test_silence_and_a_large_block_cost_few_passes(monkeypatch):
    talk = Talk(monkeypatch, 2, 120)
    live = talk.transcriber.live()
    additions = live.feed(talk.sound)
    assert talk.passes <= 5
    for _ in range(30):
        additions += live.feed(np.zeros(RATE, "float32"))
    assert talk.passes <= 8
    assert (join(x.text for x in additions), live.finish()) == (talk.text, [])


def test_memory_does_not_grow(monkeypatch):
    talk = Talk(monkeypatch, 3, 400)
    live, held = talk.transcriber.live(), []
    tracemalloc.start()
    try:
        for block in np.array_split(talk.sound, 12):
            live.feed(block)
            gc.collect(0)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(held) < talk.sound.nbytes / 3


@pytest.mark.parametrize(("rate", "dtype"), [(16_000, "float32"), (44_100, "int16")])
def test_a_model_without_word_times_gives_its_words_at_pauses(rate, dtype):
    yes = read_audio(shared("data/speech/an4/train/an251-fash-b.flac"))
    sound = np.r_[yes, np.random.default_rng(0).normal(0, 0.001, 3 * RATE)]
    sound = soxr.resample(np.tile(sound, 2), RATE, rate) * (32_000 if dtype == "int16" else 1)
    results = fed(zoo.load("an4").live(rate), sound.astype(dtype), itertools.repeat(777))
    assert [x.text for x, _ in results] == ["yes", "yes"]
    assert [x.start for x, _ in results] == pytest.approx([0.3, 4.3], abs=0.3)
    assert results[0][1] < 4


@pytest.mark.parametrize("options", [{}, {"beam_size": 2}])
def test_the_search_keeps_the_prefix_and_a_draft_changes_nothing(options):
    live = zoo.load(SMALL_WHISPER, language="en", max_length=12, **options).live(no_vad=True)
    sound = np.sin(np.arange(RATE, dtype="float32") ** 1.3 / 30)
    (window,) = live._cutter.push(sound, last=True)
    plain = live._decoder.continued(window, None, [40, 41], [], 10).output
    drafted = live._decoder.continued(window, None, [40, 41], plain.tokens, 10).output
    assert plain.tokens[:2] == [40, 41]
    assert drafted.tokens == plain.tokens
    assert options or drafted.details["passes"] < plain.details["passes"]


def test_bad_input_is_refused():
    an4 = zoo.load("an4")
    for options, message in [
        ({"sample_rate": 0}, "sample_rate must be"),
        ({"channels": "separate"}, "does not apply to live"),
        ({"task": "translate"}, "multilingual"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            an4.live(**options)
    live = an4.live()
    for samples, message in [(np.zeros((9, 2)), "mono"), (np.full(9, np.nan), "NaN")]:
        with pytest.raises(zoo.ZooError, match=message):
            live.feed(samples)
    assert live.feed(np.zeros(0)) == live.finish() == live.finish() == []
    with pytest.raises(zoo.ZooError, match="finished"):
        live.feed(np.zeros(9))


@pytest.mark.parametrize("seed", range(3))
def test_additions_are_gathered_into_full_cues_that_do_not_wait(seed):
    random = np.random.default_rng(seed)
    texts = random.choice(["a", "word", "Mr.", "longer", "so,", "end."], 150, p=[0.19] * 5 + [0.05])
    words = [Word(str(text), 0.3 * i, 0.3 * (i + 1)) for i, text in enumerate(texts)]
    clock = []

    def steps():
        for group in (words[i : i + 3] for i in range(0, len(words), 3)):
            clock.append(group[-1].end + 1)
            text = " ".join(word.text for word in group)
            yield [Segment(text, group[0].start, group[-1].end, group)], clock[-1]
        for _ in range(20):
            clock.append(clock[-1] + 1)
            yield [], clock[-1]

    layout = subtitles.Layout()
    pieces = subtitles.pieces(subtitles.gathered(steps(), layout), "srt", layout)
    printed = [(piece, clock[-1]) for piece in pieces]
    cues = pysubs2.SSAFile.from_string("".join(piece for piece, _ in printed))
    assert " ".join(cue.plaintext for cue in cues).split() == list(texts)
    assert len(cues) < 20
    assert all(len(line) <= 42 for cue in cues for line in cue.plaintext.split("\n"))
    assert all(now - cue.end / 1000 < 7 for cue, (_, now) in zip(cues, printed, strict=True))


def test_whisper_hears_live_what_it_hears_whole(whisper):
    clip = read_clips(shared("data/speech/ljspeech/manifest.tsv"))[3]
    results = fed(whisper.live(), read_audio(clip.path), itertools.repeat(RATE * 3 // 2))
    assert jiwer.wer(plain_words(whisper(clip.path)), plain_words(text_of(results))) < 0.1
    assert results[0][1] <= 3


def test_whisper_translates_live(whisper):
    sound = read_audio(shared("data/speech/asterisk_fr/audio/agent-incorrect.flac"))
    results = fed(whisper.live(task="translate"), sound, itertools.repeat(2 * RATE))
    assert "your" in text_of(results).lower().split()
    assert {addition.language for addition, _ in results} == {"fr"}
