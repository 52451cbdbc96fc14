import itertools

import numpy as np
import pysubs2
import pytest

from zoo.inference import Segment, Transcript, Word
from zoo.inference.speech.word_times import warp

HOSTILE = Transcript(
    [Segment("a --> <b>\n\n2\n{\\an8} & c", 3599.9996, 3661.5), Segment(" ", 1, 2)]
)


def test_text_cannot_break_a_subtitle_file():
    number, timing, text, *rest = HOSTILE.to_srt().split("\n")
    assert (number, timing, rest) == ("1", "01:00:00,000 --> 01:01:01,500", ["", ""])
    assert not set(text) & set("<>{}")
    cue = "01:00:00.000 --> 01:01:01.500\na --&gt; &lt;b&gt; 2 {\\an8} &amp; c\n\n"
    assert HOSTILE.to_vtt() == "WEBVTT\n\n" + cue


@pytest.mark.parametrize("seed", range(20))
def test_cues_keep_every_word_within_the_limits(seed):
    random = np.random.default_rng(seed)
    width, most_lines, seconds = map(int, random.integers([12, 1, 2], [50, 4, 9]))
    times = np.cumsum(random.choice([0, 0.1, 0.3, 0.4, 3], 160, p=[0.2, 0.3, 0.3, 0.18, 0.02]))
    texts = [
        "x" * random.integers(1, 12) + random.choice(["", "", "", ",", "."]) for _ in range(80)
    ]
    words = list(map(Word, texts, times[::2], times[1::2]))
    transcript = Transcript([Segment(" ".join(texts), times[0], times[-1], words)])
    cues = pysubs2.SSAFile.from_string(transcript.to_srt(width, most_lines, seconds))
    assert [word for cue in cues for word in cue.plaintext.split()] == texts
    for cue in cues:
        assert 0 < cue.duration <= 1000 * seconds + 1
        assert len(lines := cue.plaintext.split("\n")) <= most_lines
        assert max(map(len, lines)) <= width


def test_a_cue_breaks_at_punctuation():
    text = "When the presses had come to Italy, the printers there made a roman letter."
    assert Transcript([Segment(text, 0, 5)]).to_srt().split("\n")[2].endswith("Italy,")


def test_chinese_and_japanese_get_no_spaces():
    texts = ["今日は晴れです。", "明日は雨でしょう。" * 12]
    transcript = Transcript([Segment(texts[0], 0, 2), Segment(texts[1], 2, 20)])
    cues = pysubs2.SSAFile.from_string(transcript.to_srt())
    assert transcript.text == "".join(texts) == "".join(x.text for x in cues).replace(r"\N", "")


@pytest.mark.parametrize("seed", range(5))
def test_time_warping_equals_brute_force(seed):
    cost = np.random.default_rng(seed).normal(size=(3, 5))

    def paths(row, column):
        if (row, column) == (2, 4):
            yield [(row, column)]
        for down, right in [(0, 1), (1, 0), (1, 1)]:
            if row + down < 3 and column + right < 5:
                yield from ([(row, column), *rest] for rest in paths(row + down, column + right))

    best = min(paths(0, 0), key=lambda path: sum(cost[cell] for cell in path))
    assert list(warp(cost)) == [
        next(cells)[1] for _, cells in itertools.groupby(best, lambda x: x[0])
    ]
