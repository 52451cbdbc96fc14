"""Finds the examples that do a model more harm than good, and those that flatter its score."""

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
_WILD = 3  # times the corpus's usual ratio of lengths, either way
_SLACK = 10  # characters added to each side, since short texts have any ratio


def screen(corpus: Corpus, drop: bool = False, translations: bool = True) -> Corpus:
    """Counts and reports the pairs that repeat an earlier one.

    Args:
        corpus: the training pairs.
        drop: leave them out of the result.
        translations: also those whose target copies its source, or is of a wildly other length.
    """
    sources, targets = corpus.source_keys, content_keys(x.target for x in corpus.pairs)
    faults = {REPEAT: repeats(sources, targets)}
    if translations:
        sizes = ((len(source), len(target)) for _, source, target in corpus.pairs)
        ratios = np.diff(np.log(np.fromiter(sizes, "2float32") + _SLACK))[:, 0]
        is_wild = np.abs(ratios - np.median(ratios)) > np.log(_WILD)
        faults["have a target that copies the source"] = sources == targets
        faults[f"have a ratio of lengths over {_WILD} times off the usual one"] = is_wild
    kept = reported(faults, lambda row: f"{corpus.name}:{corpus.pairs[row].line}", drop)
    if kept.all():
        return corpus
    return dataclasses.replace(corpus, pairs=PairFile(itertools.compress(corpus.pairs, kept)))


def repeats(inputs: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Marks the rows whose two `content_keys` an earlier row has."""
    marks = np.ones(len(inputs), bool)
    marks[np.unique(inputs * np.uint64(3) + answers, return_index=True)[1]] = False
    return marks


def reported(faults: dict[str, np.ndarray], place: Callable[[Any], str], drop: bool) -> np.ndarray:
    """Says how many rows have each fault, and where the first is. Marks the rows to keep."""
    for what, rows in ((what, rows) for what, rows in faults.items() if rows.any()):
        found = f"{place(rows.argmax())}: {rows.sum():,} of {len(rows):,} examples {what}"
        logger.warning(f"{found}; {'they are dropped' if drop else '--clean drops them'}")
    kept = ~(np.any(list(faults.values()), axis=0) & drop)
    if not kept.any():
        raise ZooError(f"{place(0)}: --clean leaves no example")
    return kept


def report_overlap(train: np.ndarray, other: np.ndarray, name: str) -> None:
    """Given the `content_keys` of the training inputs, and of those in the file `name`."""
    if count := np.isin(other, train).sum():
        logger.warning(
            f"{name}: {count:,} of its {len(other):,} inputs are also trained on, "
            "which flatters its score"
        )
