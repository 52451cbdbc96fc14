import itertools

import numpy as np
import pytest

from zoo.families.whisper.tokens import WhisperTokens
from zoo.inference import Segment, Transcript
from zoo.pipelines.word_times import warp

HOSTILE = Transcript(
    [Segment("a --> <b>\n\n2\n{\\an8} & c", 3599.9996, 3661.5), Segment(" ", 1, 2)]
)


def test_text_cannot_break_a_subtitle_file():
    number, timing, text, *rest = HOSTILE.to_srt().split("\n")
    assert (number, timing, rest) == ("1", "01:00:00,000 --> 01:01:01,500", ["", ""])
    assert not set(text) & set("<>{}")
    cue = "01:00:00.000 --> 01:01:01.500\na --&gt; &lt;b&gt; 2 {\\an8} &amp; c\n\n"
    assert HOSTILE.to_vtt() == "WEBVTT\n\n" + cue


@pytest.mark.parametrize(
    ("tokens", "spans", "covered"),
    [
        ([100, 1, 200], [([1], 0, 2)], 30),
        ([100, 1, 200, 250, 2], [([1], 0, 2)], 2),
        ([100, 1, 200, 200], [([1], 0, 2)], 2),
        ([150, 1, 2], [([1, 2], 1, 30)], 30),
        ([100, 1, 100, 100, 2], [([1], 0, 0), ([2], 0, 30)], 30),  # It must advance all the same.
    ],
)
def test_an_unfinished_segment_is_left_for_the_next_window(tokens, spans, covered):
    assert WhisperTokens(98, 99, {}, {}, [], [], 50, []).spans(tokens, 30.0) == (spans, covered)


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
