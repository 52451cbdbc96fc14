"""What a run has measured so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

_LOWER_IS_BETTER = ("WER", "CER", "perplexity")


class Validation(NamedTuple):
    """What a function that validates returns.

    Attributes:
        score: chooses among checkpoints. Higher is better, but for WER, CER and perplexity.
        perplexity: for each target token, if the model has one.
        samples: a few (input, output) pairs to show.
    """

    score: float
    perplexity: float | None = None
    samples: tuple[tuple[str, str], ...] = ()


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

    metric: str
    records: list[Record] = field(default_factory=list)
    since: int = 0
    start: float | None = None

    @property
    def competing(self) -> list[Record]:
        return [record for record in self.records if record.step >= self.since]

    @property
    def step(self) -> int:
        return self.records[-1].step if self.records else 0

    def merit(self, score: float) -> float:
        return -score if self.metric in _LOWER_IS_BETTER else score

    def best(self, count: int) -> list[Record]:
        """Best first. On a tie the later wins: early in a run every score may be zero."""
        return sorted(self.competing, key=lambda x: (self.merit(x.score), x.step))[::-1][:count]

    def since_improvement(self) -> int:
        """How many validations have passed since the best score was first reached."""
        merits = [self.merit(record.score) for record in self.competing]
        return len(merits) - 1 - merits.index(max(merits)) if merits else 0
