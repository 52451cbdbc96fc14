"""The metrics that compare texts, as sacreBLEU's `Metric` objects, so that it can resample them."""

from collections.abc import Callable, Sequence
from typing import Any

import jiwer
from sacrebleu.metrics import TER
from sacrebleu.metrics.base import Metric, Score

from zoo.training import units

Counts = tuple[int, int]  # one line's matches or errors, and the total that they are a share of


class SpacedTER(TER):
    """sacreBLEU's TER, in which each character of a script without spaces is a word."""

    def _preprocess_segment(self, sent: str) -> str:
        return super()._preprocess_segment(" ".join(units.words(sent)))


class Rate(Metric):
    """The sum of the lines' counts as a percentage of the sum of their totals.

    Its methods are those that sacreBLEU asks of a new metric.

    Args:
        count: returns the `Counts` of an output, given its references.
    """

    def __init__(self, count: Callable[[str, Sequence[str]], Counts]) -> None:
        super().__init__()
        self._count = count

    def _preprocess_segment(self, sent: str) -> str:
        return sent.strip()

    def _extract_reference_info(self, refs: Sequence[str]) -> dict[str, Any]:
        return {"references": refs}

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict) -> list[int]:
        return list(self._count(hypothesis, ref_kwargs["references"]))

    def _aggregate_and_compute(self, stats: list[list[int]]) -> Score:
        return self._compute_score_from_stats([sum(column) for column in zip(*stats, strict=True)])

    def _compute_score_from_stats(self, stats: list[int]) -> Score:
        count, total = stats
        return Score("rate", 100 * count / max(total, 1))


def matches(output: str, references: Sequence[str]) -> Counts:
    return int(output in references), 1


def word_errors(output: str, references: Sequence[str]) -> Counts:
    return _fewest_errors(units.words(output), [units.words(text) for text in references])


def character_errors(output: str, references: Sequence[str]) -> Counts:
    return _fewest_errors(units.characters(output), [units.characters(x) for x in references])


def _fewest_errors(output: Sequence[str], references: Sequence[Sequence[str]]) -> Counts:
    """Returns the edit distance and the length of the reference with the lowest rate of errors."""
    counts = [(_edit_distance(output, reference), len(reference)) for reference in references]
    return min(counts, key=lambda found: found[0] / max(found[1], 1))


def _edit_distance(output: Sequence[str], reference: Sequence[str]) -> int:
    if not (output and reference):
        return len(output) + len(reference)
    if isinstance(output, str):
        edits: Any = jiwer.process_characters(str(reference), output)
    else:
        edits = jiwer.process_words(" ".join(reference), " ".join(output))
    return edits.substitutions + edits.deletions + edits.insertions
