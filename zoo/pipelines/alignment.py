"""Which words of a translation go with which of its source."""

from collections.abc import Sequence

import numpy as np

from zoo._core.words import UNIT


def align(
    source: str,
    target: str,
    attention: np.ndarray | None = None,
    pieces: Sequence[Sequence[str]] = (),
) -> np.ndarray:
    """`[target units, source units]`, where each row sums to 1.

    Without `attention` `[readings, target tokens, source tokens]`, and each side's `pieces`, it
    goes by place and spelling alone.
    """
    columns, rows = UNIT.findall(source), UNIT.findall(target)
    if not (rows and columns):
        return np.zeros((len(rows), len(columns)))
    weights = np.exp(-8 * np.abs(np.subtract.outer(_places(rows), _places(columns))))
    if attention is not None:
        by_unit = _overlap(rows, pieces[1]) @ attention @ _overlap(columns, pieces[0]).T + 1e-9
        mutual = by_unit**2 / by_unit.sum(1, keepdims=True) / by_unit.sum(2, keepdims=True)
        # No one layer is best in every model, so each counts by how sharply it pairs words.
        weights = np.average(mutual, 0, mutual.sum(axis=(1, 2)) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    stems = [np.array([x[:5].lower() for x in side]) for side in (rows, columns)]
    weights *= 1 + (4 if attention is not None else 20) * np.equal.outer(*stems)
    for _ in range(3):  # Each word has about one partner, so no word draws them all.
        weights /= weights.sum(axis=0)
        weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _edges(parts: Sequence[str]) -> np.ndarray:
    """Where each part starts, and the last ends, as shares of the whole."""
    sizes = np.cumsum([0, *map(len, parts)])
    return sizes / max(sizes[-1], 1)


def _places(units: Sequence[str]) -> np.ndarray:
    return (_edges(units)[:-1] + _edges(units)[1:]) / 2


def _overlap(units: Sequence[str], pieces: Sequence[str]) -> np.ndarray:
    """`[units, tokens]`: the share of each token that lies in each unit."""
    own, theirs = _edges(units), _edges([x.replace("▁", "").replace("<unk>", "?") for x in pieces])
    shared = np.minimum.outer(own[1:], theirs[1:]) - np.maximum.outer(own[:-1], theirs[:-1])
    return shared.clip(0) / np.diff(theirs).clip(1e-9)
