"""Finds duplicate and noisy training examples, and overlap with the evaluation data."""

import dataclasses
import itertools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.corpus import Corpus, PairFile
from zoo.data.splitting import content_keys

logger = logging.getLogger(__name__)

REPEAT = "repeat an earlier one"
_MAX_RATIO = 3  # the factor, either way, by which a length ratio may differ from the median
_SLACK = 10  # characters added to each side, since short texts have any ratio


def screen(corpus: Corpus, drop: bool = False, translations: bool = True) -> Corpus:
    """Counts and reports the pairs that repeat an earlier one.

    Args:
        corpus: the training pairs.
        drop: leave them out of the result.
        translations: also report targets that copy their source, or have an implausible length.
    """
    sources, targets = corpus.source_keys, content_keys(x.target for x in corpus.pairs)
    faults = {REPEAT: repeats(sources, targets)}
    if translations:
        sizes = ((len(source), len(target)) for _, source, target in corpus.pairs)
        ratios = np.diff(np.log(np.fromiter(sizes, "2float32") + _SLACK))[:, 0]
        is_outlier = np.abs(ratios - np.median(ratios)) > np.log(_MAX_RATIO)
        faults["have a target that copies the source"] = sources == targets
        faults[f"have a ratio of lengths over {_MAX_RATIO} times off the usual one"] = is_outlier
    kept = report_faults(faults, lambda row: f"{corpus.name}:{corpus.pairs[row].line}", drop)
    if kept.all():
        return corpus
    return dataclasses.replace(corpus, pairs=PairFile(itertools.compress(corpus.pairs, kept)))


def repeats(inputs: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Marks the rows whose input and answer keys both equal those of an earlier row."""
    marks = np.ones(len(inputs), bool)
    marks[np.unique(inputs * np.uint64(3) + answers, return_index=True)[1]] = False
    return marks


def report_faults(
    faults: dict[str, np.ndarray], place: Callable[[Any], str], drop: bool
) -> np.ndarray:
    """Logs each fault's count and first location, and returns a mask of the rows to keep."""
    outcome = "they are dropped" if drop else "--clean drops them"
    for fault, rows in faults.items():
        if rows.any():
            summary = f"{rows.sum():,} of {len(rows):,} examples {fault}"
            logger.warning(f"{place(rows.argmax())}: {summary}; {outcome}")
    kept = ~(np.any(list(faults.values()), axis=0) & drop)
    if not kept.any():
        raise ZooError(f"{place(0)}: --clean leaves no example; check the data, or omit --clean")
    return kept


def report_overlap(train: np.ndarray, other: np.ndarray, name: str) -> None:
    """Warns if the file `name` shares inputs with the training data, given their `content_keys`."""
    if count := np.isin(other, train).sum():
        logger.warning(
            f"{name}: {count:,} of its {len(other):,} inputs are also trained on, "
            "which inflates its score"
        )
