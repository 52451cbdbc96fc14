"""The metric that a run is validated by, and the table of metrics that compare texts."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric as Scorer

from zoo._core.errors import ZooError
from zoo.training import scorers, units

logger = logging.getLogger(__name__)

Texts = Sequence[str]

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
        by_corpus: if `score` is the mean of several corpora's, the name and the score of each.

    Example:
        See `zoo.training.Validator`.
    """

    score: float
    perplexity: float | None = None
    samples: tuple[tuple[str, str], ...] = ()
    by_corpus: Sequence[tuple[str, float]] = ()


@dataclass(frozen=True)
class Metric:
    """A validation score's `name`, and its direction: `higher_is_better` is False for an error.

    Example:
        >>> from zoo import training
        >>> training.Metric.named("WER")
        Metric(name='WER', higher_is_better=False)
    """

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
    """A function, `validate`, that scores a model's current weights, and the score's `metric`.

    Pass it to `train`. `text_validator` and its like make the usual ones.

    Example:
        >>> from zoo import training
        >>> def validate():
        ...     return training.Validation(score=12.5)  # Measure your model here.
        >>> metric = training.Metric("errors", higher_is_better=False)
        >>> validator = training.Validator(validate, metric)
        >>> validator().score
        12.5
    """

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


class TextMetric(NamedTuple):
    """A corpus-level score of outputs against references, as a percentage.

    Attributes:
        name: its usual spelling, which `Metric.named` knows.
        scorer: takes some references and the name of sacreBLEU's tokenizer, or None to let their
            script choose it, and returns the object that computes the metric.
    """

    name: str
    scorer: Callable[[Texts, str | None], Scorer]

    def score(self, outputs: Texts, references: Sequence[Texts], tokenize: str | None) -> float:
        """Scores `outputs` by one or more lists of `references`, each with a text for every one."""
        return self.scorer(references[0], tokenize).corpus_score(outputs, references).score


def text_metric(name: str) -> TextMetric:
    """Returns the entry of `TEXT_METRICS` with this `name`, in any letter case."""
    if name.lower() not in TEXT_METRICS:
        raise ZooError(f"the metric must be one of {', '.join(TEXT_METRICS)}, not {name!r}")
    return TEXT_METRICS[name.lower()]


def bleu_scorer(references: Texts, tokenize: str | None) -> BLEU:
    return BLEU(tokenize=tokenize or units.bleu_tokenizer(references), force=True)


# By the names that `--metric` takes. Only TER ignores letter case, as it does in sacreBLEU.
TEXT_METRICS = {
    "bleu": TextMetric("BLEU", bleu_scorer),
    "chrf": TextMetric("chrF", lambda *_: CHRF()),
    "ter": TextMetric("TER", lambda *_: scorers.SpacedTER()),
    "exact_match": TextMetric("exact_match", lambda *_: scorers.Rate(scorers.matches)),
    "cer": TextMetric("CER", lambda *_: scorers.Rate(scorers.character_errors)),
    "wer": TextMetric("WER", lambda *_: scorers.Rate(scorers.word_errors)),
}
