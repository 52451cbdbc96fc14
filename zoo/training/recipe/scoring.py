"""Scores a trained model, for its card and for the end of the run."""

from typing import Any

from zoo.data import Corpus
from zoo.inference import Translator
from zoo.inference.pipeline import Pipeline
from zoo.inference.text.confidence import measure_confidence
from zoo.pretrained.stored import Confidence, StoredModel, TextModel
from zoo.training.evaluation import Scores
from zoo.training.languages import language_options
from zoo.training.loop import Outcome
from zoo.training.metrics import TEXT_METRICS
from zoo.training.recipe.datasets import Splits
from zoo.training.recipe.flags import FLAGS
from zoo.training.recipe.program import Results
from zoo.training.validators import metric_of

_CONFIDENCE_SAMPLE = 1000  # validation pairs


def score(
    stored: StoredModel, splits: Splits, outcome: Outcome, tokenize: str | None = None
) -> Results:
    """Returns the validation score and, if the run has finished, the scores on any test data.
    For a text model it also measures the confidence that `finish` records.

    Args:
        stored: the trained model.
        splits: its data.
        outcome: what `train` returned.
        tokenize: sacreBLEU's tokenizer, for a translator.

    Example:
        See `zoo.training.recipe.run`.
    """
    metric = outcome.metric.name
    label = f"validation {metric}"
    # The built-in text validator decodes greedily. A user's own validator might not.
    is_built_in = metric == metric_of(stored) or ("metric" in FLAGS and FLAGS.metric)
    if isinstance(stored, TextModel) and is_built_in and metric != "perplexity":
        label += ", greedy"
    scores = {label: outcome.score}
    scores |= {f"{label}, on {corpus}": value for corpus, value in outcome.by_corpus}
    test = splits.test if outcome.finished else None
    details = ""
    if test or stored.kind.details_validation:
        pipeline = stored.kind.pipeline(stored, {}, {"progress": bool(test)})
        split = "test" if test else "validation"
        parts = test.parts if isinstance(test, Corpus) else [test or splits.valid]
        for part in parts:
            results, details = _evaluate(pipeline, part, tokenize, metric.lower())
            where = f", on {part.label}" if len(parts) > 1 else ""
            for name, value in results.items():
                spelling = TEXT_METRICS[name].name if name in TEXT_METRICS else name
                if isinstance(value, float):
                    scores.setdefault(f"{split} {spelling}{where}", value)
    return Results(scores, outcome.finished, details, _confidence(stored, splits))


def _evaluate(
    pipeline: Pipeline, examples: Any, tokenize: str | None, metric: str
) -> tuple[Scores, str]:
    """Returns the model's usual scores, with the `metric` that validated it, and their table."""
    evaluator = pipeline.stored.kind.evaluator(pipeline, examples, tokenize)
    outputs, _ = evaluator.predict()
    results = evaluator.score(outputs)
    if "bleu" in results and metric in TEXT_METRICS and metric not in results:
        results[metric] = TEXT_METRICS[metric].score(outputs, [examples.targets], tokenize)
    return results, evaluator.table(results) if evaluator.table else ""


def _confidence(stored: StoredModel, splits: Splits) -> Confidence | None:
    """Returns the confidence on the validation corpus that the model is least sure of."""
    # A task that is scored by perplexity has many right outputs, so being unsure is no fault.
    if not isinstance(stored, TextModel) or metric_of(stored) == "perplexity" or not splits.valid:
        return None
    translator, parts = Translator(stored), splits.valid.parts
    measured = []
    for part in parts:
        sources = [pair.source for pair in part.sample(_CONFIDENCE_SAMPLE // len(parts))]
        measured.append(measure_confidence(translator, sources, **language_options(stored, part)))
    return min(filter(None, measured), key=lambda confidence: confidence.low, default=None)
