"""What a run is validated by: a score's name, and whether it should rise or fall."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from zoo._core.errors import ZooError

logger = logging.getLogger(__name__)

# The names whose direction is beyond doubt, in lower case.
_LOWER_IS_BETTER = ("wer", "cer", "ter", "perplexity")
_HIGHER_IS_BETTER = (
    *("bleu", "chrf", "accuracy", "exact_match", "rouge_1", "rouge_2", "rouge_l"),
    *("f1", "micro_f1", "macro_f1", "bracket_f1"),
)


class Validation(NamedTuple):
    """What a function that validates returns.

    Attributes:
        score: chooses among checkpoints, in the direction of the run's `Metric`.
        perplexity: for each target token, if the model has one.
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
        """The metric of a well-known `name`, such as BLEU or WER. Any other name is refused."""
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
        """The `score`, with its sign set so that more is better."""
        return score if self.higher_is_better else -score


@dataclass(frozen=True)
class Validator:
    """A function, `validate`, that scores a model as it stands, with the `metric` of its score."""

    validate: Callable[[], Validation]
    metric: Metric

    def __call__(self) -> Validation:
        """Validates the model."""
        return self.validate()


def metric_for(validate: Callable[[], Validation], given: Metric | str | None) -> Metric:
    """The metric of a run. A `Validator` knows what it measures, so its own comes first."""
    if isinstance(validate, Validator):
        own = validate.metric
        if given not in (None, own, own.name):
            logger.warning(f"the validator measures {own.name}, so metric={given!r} is not used")
        return own
    if given is None:
        raise ZooError(
            "say what your validator measures: pass metric=training.Metric(NAME, "
            'higher_is_better=True or False), or a well-known name such as "BLEU"'
        )
    return Metric.named(given) if isinstance(given, str) else given
