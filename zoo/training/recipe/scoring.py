"""Scores a trained model, for its card and for the end of the run."""

from typing import Any

from zoo.inference import Predictor, Transcriber, Translator
from zoo.pretrained.stored import LabelModel, SpeechModel, StoredModel, TextModel
from zoo.training.evaluation import evaluate, evaluate_speech
from zoo.training.labelling import confusion_table, evaluate_labels
from zoo.training.loop import Outcome
from zoo.training.recipe.datasets import Splits
from zoo.training.recipe.program import Results
from zoo.training.task_scores import evaluate_task
from zoo.training.validators import metric_of


def score(
    stored: StoredModel, splits: Splits, outcome: Outcome, tokenize: str | None = None
) -> Results:
    """The validation score and, if the run has finished, the scores on any test data.

    Args:
        stored: the trained model.
        splits: its data.
        outcome: what `train` returned.
        tokenize: sacreBLEU's tokenizer, for a translator.
    """
    metric, test = outcome.metric.name, splits.test if outcome.finished else None
    label = f"validation {metric}"
    # Our validator for text searches greedily. Nothing is known of how a user's own searches.
    if isinstance(stored, TextModel) and metric == metric_of(stored) and metric != "perplexity":
        label += ", greedy"
    scores = {label: outcome.score}
    if isinstance(stored, LabelModel):
        found = evaluate_labels(Predictor(stored), test or splits.valid)
        scores |= _test_scores(found) if test else {"validation macro_f1": found["macro_f1"]}
        return Results(scores, outcome.finished, confusion_table(found))
    if test and isinstance(stored, SpeechModel):
        scores["test WER"] = evaluate_speech(Transcriber(stored), test)["wer"]
    elif test and isinstance(stored, TextModel):
        final = Translator(stored, progress=True)
        if stored.task:
            scores |= _test_scores(evaluate_task(final, test))
        else:
            scores["test BLEU"] = evaluate(final, test, tokenize)["bleu"]
    return Results(scores, outcome.finished)


def _test_scores(found: dict[str, Any]) -> dict[str, float]:
    return {f"test {name}": value for name, value in found.items() if isinstance(value, float)}
