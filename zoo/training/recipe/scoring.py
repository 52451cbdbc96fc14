"""Scores a trained model. Also batches and trains it, for a recipe that wants no say in that."""

from typing import Any

from zoo import data
from zoo.inference import Predictor, Transcriber, Translator
from zoo.pretrained.stored import LabelModel, SpeechModel, StoredModel, TextModel
from zoo.training.evaluation import evaluate, evaluate_speech
from zoo.training.labelling import confusion_table, encode_labelled, evaluate_labels
from zoo.training.loop import Outcome, train
from zoo.training.recipe.datasets import Splits
from zoo.training.recipe.flags import FLAGS, flagfile
from zoo.training.recipe.program import Results, claim_folder
from zoo.training.settings import TrainingSettings
from zoo.training.speech import encode_clips
from zoo.training.task_scores import check_lengths, evaluate_task
from zoo.training.text import encode_text
from zoo.training.validators import label_validator, metric_of, speech_validator, text_validator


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


def fit_text_model(text_model: TextModel, splits: Splits, settings: TrainingSettings) -> Results:
    """Batches `splits`, trains `text_model` with `settings`, and scores it."""
    examples, tokenize = encode_text(text_model, splits.train), getattr(FLAGS, "tokenize", None)
    pad_id = text_model.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = text_validator(text_model, splits.valid, tokenize)
    if splits.test and text_model.task:
        check_lengths(text_model, splits.test)
    return score(text_model, splits, _train(text_model, batches, settings, validate), tokenize)


def fit_speech_model(
    recogniser: SpeechModel,
    splits: Splits,
    settings: TrainingSettings,
    batch_seconds: float,
    speeds: tuple[float, ...],
) -> Results:
    """Batches `splits`, trains `recogniser` with `settings`, and scores it.

    `batch_seconds` and `speeds` are those of `AudioBatches`.
    """
    config, examples = recogniser.model.config, encode_clips(recogniser, splits.train, max(speeds))
    batches = data.AudioBatches(
        examples, batch_seconds, config.max_samples, config.pad_id, speeds, settings.seed
    )
    validate = speech_validator(recogniser, splits.valid)
    return score(recogniser, splits, _train(recogniser, batches, settings, validate))


def fit_label_model(label_model: LabelModel, splits: Splits, settings: TrainingSettings) -> Results:
    """Batches `splits`, trains `label_model` with `settings`, and scores it."""
    examples, pad_id = encode_labelled(label_model, splits.train), label_model.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = label_validator(label_model, splits.valid)
    return score(label_model, splits, _train(label_model, batches, settings, validate))


def _test_scores(found: dict[str, Any]) -> dict[str, float]:
    return {f"test {name}": value for name, value in found.items() if isinstance(value, float)}


def _train(stored: StoredModel, batches: Any, settings: TrainingSettings, validate: Any) -> Outcome:
    return train(stored, batches, settings, validate, claim_folder(), flags=flagfile(settings))
