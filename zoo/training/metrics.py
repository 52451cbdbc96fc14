"""The metric that a run is validated by: its name, and whether higher or lower is better."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from zoo._core.errors import ZooError

logger = logging.getLogger(__name__)

# Well-known metrics, in lower case.
_LOWER_IS_BETTER = ("wer", "cer", "ter", "perplexity")
_HIGHER_IS_BETTER = (
    *("bleu", "chrf", "accuracy", "exact_match", "rouge_1", "rouge_2", "rouge_l"),
    *("f1", "micro_f1", "macro_f1", "bracket_f1"),
)


class Validation(NamedTuple):
    """The result of one validation.

    Attributes:
        score: chooses among checkpoints, in the direction of the run's `Metric`.
        perplexity: the perplexity per target token, if the model has one.
        samples: a few (input, output) pairs to show.
    """

    score: float
    perplexity: float | None = None
    samples: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Metric:
    """A validation score's `name`, and its direction: `higher_is_better` is False for an error."""

    name: str
    higher_is_better: bool

    def __post_init__(self) -> None:
        if not isinstance(self.higher_is_better, bool):
            raise ZooError(f"higher_is_better must be True or False, not {self.higher_is_better!r}")

    @classmethod
    def named(cls, name: str) -> "Metric":
        """Returns the metric with a well-known `name`, such as BLEU or WER, or raises an error."""
        if name.lower() not in (*_HIGHER_IS_BETTER, *_LOWER_IS_BETTER):
            raise ZooError(
                f"the direction of the metric {name!r} is not known; "
                f"pass training.Metric({name!r}, higher_is_better=True or False)"
            )
        return cls(name, name.lower() in _HIGHER_IS_BETTER)

    @property
    def direction(self) -> str:
        return "higher is better" if self.higher_is_better else "lower is better"

    def merit(self, score: float) -> float:
        """Returns `score`, negated if necessary so that higher is better."""
        return score if self.higher_is_better else -score


@dataclass(frozen=True)
class Validator:
    """A function, `validate`, that scores a model's current weights, and the score's `metric`."""

    validate: Callable[[], Validation]
    metric: Metric

    def __call__(self) -> Validation:
        """Validates the model."""
        return self.validate()


def metric_for(validate: Callable[[], Validation], given: Metric | str | None) -> Metric:
    """Returns a run's metric: a `Validator`'s own metric, or else the `given` one."""
    if isinstance(validate, Validator):
        metric = validate.metric
        if given not in (None, metric, metric.name):
            logger.warning(f"the validator measures {metric.name}, so metric={given!r} is not used")
        return metric
    if given is None:
        raise ZooError(
            "say what your validator measures: pass metric=training.Metric(NAME, "
            'higher_is_better=True or False), or a well-known name such as "BLEU"'
        )
    return Metric.named(given) if isinstance(given, str) else given
