"""Finds duplicate and noisy training examples, and overlap with the evaluation data."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.progress import tracked
from zoo.data import language_id
from zoo.data.corpus import Corpus, Pair, PairFile
from zoo.data.language_codes import english_name
from zoo.data.splitting import content_keys

logger = logging.getLogger(__name__)

REPEAT = "repeat an earlier one"
_MAX_RATIO = 3  # the factor, either way, by which a length ratio may differ from the median
_SLACK = 10  # characters added to each side, since short texts have any ratio
_LANGUAGE_SAMPLE = 2000  # the pairs that show which languages a corpus is in
# A tag such as `<2fr>` or `French:` at the start of a source.
LEADING_TAG = re.compile(r"\s*(?:[<\[_@#$|]\S+|(?:\w+ ){0,4}\w+:)\s")


def screen(corpus: Corpus, drop: bool = False, translations: bool = True) -> Corpus:
    """Reports the pairs that repeat an earlier one, and returns the corpus.

    Args:
        corpus: the training pairs.
        drop: leave them out of the result.
        translations: also report targets that copy their source or have an implausible length, and
            pairs with a side in the wrong language. Without `drop`, only a sample of a large corpus
            is checked for that.

    Example:
        >>> from zoo import data
        >>> from zoo.data.corpus import Pair
        >>> corpus = data.Corpus("pets", [Pair(1, "dog", "Hund"), Pair(2, "dog", "Hund")])
        >>> data.screen(corpus, drop=True, translations=False).sources
        ['dog']
    """
    sources, targets = corpus.source_keys, content_keys(x.target for x in corpus.pairs)
    faults = {REPEAT: repeats(sources, targets)}
    if translations:
        sizes = ((len(source), len(target)) for _, source, target in corpus.pairs)
        ratios = np.diff(np.log(np.fromiter(sizes, "2float32") + _SLACK))[:, 0]
        is_outlier = np.abs(ratios - np.median(ratios)) > np.log(_MAX_RATIO)
        faults["have a target that copies the source"] = sources == targets
        faults[f"have a ratio of lengths over {_MAX_RATIO} times off the usual one"] = is_outlier
        faults |= _language_faults(corpus, drop)
    kept = report_faults(faults, lambda row: f"{corpus.name}:{corpus.pairs[row].line}", drop)
    if kept.all():
        return corpus
    return dataclasses.replace(corpus, pairs=PairFile(itertools.compress(corpus.pairs, kept)))


def _language_faults(corpus: Corpus, drop: bool) -> dict[str, np.ndarray]:
    """Marks the pairs with a side that is clearly not in that side's usual language."""
    sample = list(corpus.sample(_LANGUAGE_SAMPLE))
    if not (languages := _usual_languages(sample)):
        if drop:
            logger.info(
                f"{corpus.name}: its languages are not checked, since it is too small, has tags, "
                "or has a side that is not clearly in one natural language"
            )
        return {}
    source, target = languages

    def is_foreign(pair: Pair) -> bool:
        sides = (pair.source, source), (pair.target, target)
        return any(language_id.is_foreign(text, usual) for text, usual in sides)

    fault = f"have a side in another language than {english_name(source)} to {english_name(target)}"
    size = len(corpus.pairs)
    if drop or size == len(sample):
        pairs = tracked(corpus.pairs, size, "Checking languages")
        return {fault: np.fromiter(map(is_foreign, pairs), bool)}
    # A million pairs take minutes, which is too long for a warning that nobody asked for.
    if lines := [pair.line for pair in sample if is_foreign(pair)]:
        summary = f"{len(lines):,} of {len(sample):,} sampled examples {fault}"
        logger.warning(f"{corpus.name}:{lines[0]}: {summary}; --clean drops all such examples")
    return {}


def _usual_languages(pairs: list[Pair]) -> tuple[str, str] | None:
    """Returns the languages of the sources and of the targets, or None unless each has just one."""
    tags = [found[0].strip() for pair in pairs if (found := LEADING_TAG.match(pair.source))]
    if len(tags) > len(pairs) / 2 and len(set(tags)) > 1:  # The tags may ask for other languages.
        return None
    target = language_id.usual_language([pair.target for pair in pairs])
    source = target and language_id.usual_language([pair.source for pair in pairs])
    return (source, target) if source and target else None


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
