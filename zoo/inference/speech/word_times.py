"""Word timestamps, from the cross-attention of a model's alignment heads (Radford et al. 2022)."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.words import CLAUSE_END, WORD
from zoo.inference.speech.windows import Window

_MEDIAN_WIDTH = 7


class Place(NamedTuple):
    """Where a word lies in its window's text, tokens and frames."""

    characters: slice
    tokens: slice
    start: int
    end: int


def token_starts(match: np.ndarray) -> np.ndarray:
    """Returns the frame at which each token starts, from the attention `[tokens, frames]`."""
    padded = np.pad(match, [(0, 0), (_MEDIAN_WIDTH // 2,) * 2], mode="reflect")
    return warp(-np.median(np.lib.stride_tricks.sliding_window_view(padded, _MEDIAN_WIDTH, -1), -1))


def even_starts(count: int, window: Window) -> np.ndarray:
    """Returns the start frames of `count` tokens spread evenly over the speech, then its end."""
    spoken = np.flatnonzero(window.speech)
    return np.append(spoken[np.arange(count) * len(spoken) // max(count, 1)], spoken[-1:] + 1)


def counted_starts(counts: np.ndarray, count: int) -> np.ndarray:
    """Returns the start frames of `count` tokens, then their end, from each frame's `counts`.

    The counts peak within each token and are flat between tokens. So the running count marks a
    token's middle well but its edges badly, and tokens meet halfway between their middles.
    """
    running = np.cumsum([0, *counts]) * count / counts.sum()
    middles = np.interp(np.arange(count) + 0.5, running, np.arange(len(running)))
    return np.concatenate([[0], (middles[:-1] + middles[1:]) / 2, [len(counts)]])


def warp(cost: np.ndarray) -> np.ndarray:
    """Dynamic time warping: the column at which the cheapest monotonic path enters each row."""
    rows, columns = cost.shape
    total = np.full((rows + 1, columns + 1), np.inf)
    total[0, 0] = 0
    for row in range(rows):
        # The best way into each column from above, then along the row, with no loop over columns.
        along = np.cumsum(cost[row], dtype="float64")
        from_above = np.minimum(total[row, :-1], total[row, 1:])
        total[row + 1, 1:] = along + np.minimum.accumulate(from_above - along + cost[row])
    entries = np.zeros(rows, int)
    row, column = rows, columns
    while row:
        entries[row - 1] = column - 1
        steps = [(row - 1, column - 1), (row - 1, column), (row, column - 1)]
        row, column = min(steps, key=total.__getitem__)
    return entries


def place_words(
    tokens: Sequence[int],
    decode: Callable[[Sequence[int]], str],
    starts: np.ndarray,
    window: Window,
) -> Iterator[Place]:
    """Yields each word's `Place`, within one run of speech. `starts` is as in `Attempt`."""
    text = decode(tokens)
    # How much of the text is written after each token. Part of a character does not count.
    sizes = [len(decode(tokens[: i + 1]).rstrip("\ufffd")) for i in range(len(tokens) - 1)]
    written = np.maximum.accumulate([*sizes, len(text)])
    free, first = 0, 0  # the first frame and the first token that no word has taken
    opens = True  # whether the word opens a clause
    for word in WORD.finditer(text):
        last = int(np.searchsorted(written, word.end()))
        first = min(first, last)
        closes = bool(CLAUSE_END.search(word[0]))
        while first < last and not decode(tokens[first : first + 1]):  # a token for the space
            first += 1
        start, end = _spoken(int(starts[first]), int(starts[last + 1]), window, opens - closes)
        start = min(max(start, free), len(window) - 1)
        free = min(max(end, start + 1), len(window))
        yield Place(slice(*word.span()), slice(first, last + 1), start, free)
        first, opens = last + 1, closes


def _spoken(start: int, end: int, window: Window, lean: int) -> tuple[int, int]:
    """Trims a word's frames to speech, since time warping assigns pauses to words.

    `lean` is 1 to prefer later speech, for a word that opens a clause, and -1 if it closes one.
    """
    pieces = [(max(a, start), min(b, end)) for a, b in window.runs if a < end and b > start]
    if pieces:
        return max(pieces, key=lambda x: (x[1] - x[0]) * 4.0 ** (lean * pieces.index(x)))
    before = [(b - 1, b) for _, b in window.runs if b <= start][-1:]
    after = [(a, a + 1) for a, _ in window.runs if a >= start][:1]
    by_distance = sorted(before + after, key=lambda x: abs(2 * x[0] - start - end))
    return {1: after + before, 0: by_distance, -1: before + after}[lean][0]
