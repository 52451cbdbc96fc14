"""When each word is spoken, from where a model's alignment heads look (Radford et al. 2022)."""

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
    """The column in which each token starts, from how well each suits each `[tokens, columns]`."""
    padded = np.pad(match, [(0, 0), (_MEDIAN_WIDTH // 2,) * 2], mode="reflect")
    return warp(-np.median(np.lib.stride_tricks.sliding_window_view(padded, _MEDIAN_WIDTH, -1), -1))


def even_starts(count: int, window: Window) -> np.ndarray:
    """The frames at which `count` tokens and the end would start, if all took equally long."""
    spoken = np.flatnonzero(window.speech)
    return np.append(spoken[np.arange(count) * len(spoken) // max(count, 1)], spoken[-1:] + 1)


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
    """`starts` has the frame of each token, and of the end. Each word lies in one run of speech."""
    text = decode(tokens)
    # How much of the text is written after each token. Part of a character does not count.
    sizes = [len(decode(tokens[: i + 1]).rstrip("\ufffd")) for i in range(len(tokens) - 1)]
    written = np.maximum.accumulate([*sizes, len(text)])
    free, opens, first = 0, True, 0
    for word in WORD.finditer(text):
        last = int(np.searchsorted(written, word.end()))
        first, closes = min(first, last), bool(CLAUSE_END.search(word[0]))
        while first < last and not decode(tokens[first : first + 1]):  # a token for the space
            first += 1
        start, end = _spoken(int(starts[first]), int(starts[last + 1]), window, opens - closes)
        start = min(max(start, free), len(window) - 1)
        free = min(max(end, start + 1), len(window))
        yield Place(slice(*word.span()), slice(first, last + 1), start, free)
        first, opens = last + 1, closes


def _spoken(start: int, end: int, window: Window, lean: int) -> tuple[int, int]:
    """The part of a stretch in which its word is said, since time warping gives pauses to words.

    A word that opens a clause has a `lean` of 1, to the speech after a pause; one that closes, -1.
    """
    pieces = [(max(a, start), min(b, end)) for a, b in window.runs if a < end and b > start]
    if pieces:
        return max(pieces, key=lambda x: (x[1] - x[0]) * 4.0 ** (lean * pieces.index(x)))
    before = [(b - 1, b) for _, b in window.runs if b <= start][-1:]
    after = [(a, a + 1) for a, _ in window.runs if a >= start][:1]
    by_distance = sorted(before + after, key=lambda x: abs(2 * x[0] - start - end))
    return {1: after + before, 0: by_distance, -1: before + after}[lean][0]
