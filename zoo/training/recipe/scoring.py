"""Scores a trained model, for its card and for the end of the run."""

from zoo.inference import Translator
from zoo.inference.text.confidence import measure_confidence
from zoo.pretrained.stored import Confidence, StoredModel, TextModel
from zoo.training.loop import Outcome
from zoo.training.recipe.datasets import Splits
from zoo.training.recipe.program import Results
from zoo.training.validators import metric_of

_SPELLINGS = {"bleu": "BLEU", "chrf": "chrF", "wer": "WER", "cer": "CER"}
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
    """
    metric = outcome.metric.name
    test = splits.test if outcome.finished else None
    label = f"validation {metric}"
    # The built-in text validator decodes greedily. A user's own validator might not.
    if isinstance(stored, TextModel) and metric == metric_of(stored) and metric != "perplexity":
        label += ", greedy"
    scores = {label: outcome.score}
    confidence = _confidence(stored, splits)
    if not (test or stored.kind.details_validation):
        return Results(scores, outcome.finished, confidence=confidence)
    pipeline = stored.kind.pipeline(stored, {}, {"progress": bool(test)})
    evaluator = stored.kind.evaluator(pipeline, test or splits.valid, tokenize)
    results = evaluator.run()
    split = "test" if test else "validation"
    for name, value in results.items():
        if isinstance(value, float):
            scores.setdefault(f"{split} {_SPELLINGS.get(name, name)}", value)
    details = evaluator.table(results) if evaluator.table else ""
    return Results(scores, outcome.finished, details, confidence)


def _confidence(stored: StoredModel, splits: Splits) -> Confidence | None:
    # A task that is scored by perplexity has many right outputs, so being unsure is no fault.
    if not isinstance(stored, TextModel) or metric_of(stored) == "perplexity":
        return None
    sources = [pair.source for pair in splits.valid.sample(_CONFIDENCE_SAMPLE)]
    return measure_confidence(Translator(stored), sources)
