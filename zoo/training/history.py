"""What a run has measured so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

from zoo.training.metrics import Metric


class Record(NamedTuple):
    """One validation, and the stretch of training before it."""

    step: int
    loss: float
    score: float
    perplexity: float | None
    tokens_per_second: float
    minutes: float  # since the run began, over all its sittings


@dataclass
class History:
    """A run's validations.

    Attributes:
        since: the step from which scores compete. Those before it were of other data.
        start: the score of the weights that fine-tuning began with.
    """

    metric: Metric
    records: list[Record] = field(default_factory=list)
    since: int = 0
    start: float | None = None

    @property
    def competing(self) -> list[Record]:
        return [record for record in self.records if record.step >= self.since]

    @property
    def step(self) -> int:
        return self.records[-1].step if self.records else 0

    def best(self, count: int) -> list[Record]:
        """Best first. On a tie the later wins: early in a run every score may be zero."""
        ranked = sorted(self.competing, key=lambda x: (self.metric.merit(x.score), x.step))
        return ranked[::-1][:count]

    def since_improvement(self) -> int:
        """How many validations have passed since the best score was first reached."""
        merits = [self.metric.merit(record.score) for record in self.competing]
        return len(merits) - 1 - merits.index(max(merits)) if merits else 0
