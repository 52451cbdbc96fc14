"""Scores a trained model, for its card and for the end of the run."""

from zoo.pretrained.stored import StoredModel, TextModel
from zoo.training.loop import Outcome
from zoo.training.recipe.datasets import Splits
from zoo.training.recipe.program import Results
from zoo.training.validators import metric_of

_SPELLINGS = {"bleu": "BLEU", "chrf": "chrF", "wer": "WER", "cer": "CER"}


def score(
    stored: StoredModel, splits: Splits, outcome: Outcome, tokenize: str | None = None
) -> Results:
    """Returns the validation score and, if the run has finished, the scores on any test data.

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
    if not (test or stored.kind.details_validation):
        return Results(scores, outcome.finished)
    pipeline = stored.kind.pipeline(stored, {}, {"progress": bool(test)})
    evaluator = stored.kind.evaluator(pipeline, test or splits.valid, tokenize)
    results = evaluator.run()
    split = "test" if test else "validation"
    for name, value in results.items():
        if isinstance(value, float):
            scores.setdefault(f"{split} {_SPELLINGS.get(name, name)}", value)
    return Results(scores, outcome.finished, evaluator.table(results) if evaluator.table else "")
