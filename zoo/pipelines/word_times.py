"""When each word is spoken, from where a model's alignment heads look (Radford et al. 2022)."""

import itertools
from collections.abc import Iterator

import numpy as np

from zoo.processors.prompter import Span
from zoo.tokenizers.byte_pairs import BytePairTokenizer

_MEDIAN_WIDTH = 7
_WITHOUT_SPACES = ("zh", "ja", "th", "lo", "my", "yue")


def token_frames(weights: np.ndarray) -> np.ndarray:
    """The frame in which each token starts, from `[heads, tokens, frames]` over real frames."""
    weights = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-20)
    weights = (weights - weights.mean(1, keepdims=True)) / (weights.std(1, keepdims=True) + 1e-10)
    padded = np.pad(weights, [(0, 0), (0, 0), (_MEDIAN_WIDTH // 2,) * 2], mode="reflect")
    smooth = np.median(np.lib.stride_tricks.sliding_window_view(padded, _MEDIAN_WIDTH, -1), -1)
    return warp(-smooth.mean(0))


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


def words(
    span: Span, times: np.ndarray, tokenizer: BytePairTokenizer, language: str | None
) -> Iterator[Span]:
    """The words of a segment. `times` has each of its tokens' starts, and then the next token's."""

    def starts_word(token: int) -> bool:
        first = tokenizer.spellings[token][0]
        continues_character = first & 0xC0 == 0x80
        return not continues_character if language in _WITHOUT_SPACES else first == ord(" ")

    cuts = [i for i, token in enumerate(span.tokens) if i == 0 or starts_word(token)]
    times = np.clip(times, span.start, span.end)
    for start, end in itertools.pairwise([*cuts, len(span.tokens)]):
        yield Span(span.tokens[start:end], float(times[start]), float(times[end]))
