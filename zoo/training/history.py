"""The validation history of a training run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zoo.training.metrics import Metric


class Record(NamedTuple):
    """One validation, with the loss and speed of the training steps since the previous one."""

    step: int
    loss: float
    score: float
    perplexity: float | None
    tokens_per_second: float
    minutes: float  # the run's total so far, including the time before it was resumed
    by_corpus: Sequence[tuple[str, float]] = ()  # as in `Validation`


@dataclass
class History:
    """A run's validations.

    Attributes:
        since: the first step that can count as best. Earlier scores came from different data.
        start: the score of the weights that fine-tuning began with.
    """

    metric: Metric
    records: list[Record] = field(default_factory=list)
    since: int = 0
    start: float | None = None

    @property
    def comparable(self) -> list[Record]:
        return [record for record in self.records if record.step >= self.since]

    @property
    def step(self) -> int:
        return self.records[-1].step if self.records else 0

    def best(self, count: int) -> list[Record]:
        """Returns the best records, best first. Later ones win ties, as early scores may be 0."""
        ranked = sorted(self.comparable, key=lambda x: (self.metric.merit(x.score), x.step))
        return ranked[::-1][:count]

    def since_improvement(self) -> int:
        """Counts the validations since the best score was first reached."""
        merits = [self.metric.merit(record.score) for record in self.comparable]
        return len(merits) - 1 - merits.index(max(merits)) if merits else 0
