"""Trains each kind of model on its splits, and scores it."""

from typing import Any

from zoo import data, distribution
from zoo.data.tasks import TASKS
from zoo.files import write_atomically
from zoo.inference import Predictor, Transcriber, Translator
from zoo.store.stored import LabelModel, SpeechModel, StoredModel, TextModel
from zoo.training.evaluation import evaluate, evaluate_speech
from zoo.training.fitting import Outcome, train
from zoo.training.labelling import (
    confusion_table,
    encode_labelled,
    evaluate_labels,
    label_validator,
)
from zoo.training.recipe.flags import FLAGS, flagfile, output_dir
from zoo.training.recipe.program import Results
from zoo.training.recipe.reading import Splits
from zoo.training.settings import TrainingSettings
from zoo.training.speech import encode_clips
from zoo.training.task_scores import check_lengths, evaluate_task
from zoo.training.validators import speech_validator, text_validator


def fit_text_model(text_model: TextModel, splits: Splits, settings: TrainingSettings) -> Results:
    """Tokenises, batches and trains, choosing weights by validation BLEU or the task's metric."""
    config, fits = text_model.model.config, text_model.model.decoder.fits
    examples = data.encode_pairs(
        splits.train,
        text_model.tokenizer,
        config.end_id,
        config.max_length,
        text_model.prefix,
        fits,
    )
    batches = data.Batches(examples, settings.batch_tokens, config.pad_id, settings.seed)
    validate = text_validator(text_model, splits.valid, getattr(FLAGS, "tokenize", "13a"))
    metric = TASKS[text_model.task].metric if text_model.task else "BLEU"
    if splits.test and text_model.task:
        check_lengths(text_model, splits.test)
    score, finished = _train(text_model, batches, settings, validate, metric)
    scores = {f"validation {metric}" + ", greedy" * (metric != "perplexity"): score}
    if splits.test and finished:
        final = Translator(text_model, progress=True)
        if text_model.task:
            scores |= _test_scores(evaluate_task(final, splits.test))
        else:
            scores["test BLEU"] = evaluate(final, splits.test, FLAGS.tokenize)["bleu"]
    return Results(scores, finished)


def fit_speech_model(
    recogniser: SpeechModel,
    splits: Splits,
    settings: TrainingSettings,
    batch_seconds: float,
    speeds: tuple[float, ...],
) -> Results:
    """Batches and trains, choosing weights by validation WER."""
    config, examples = recogniser.model.config, encode_clips(recogniser, splits.train, max(speeds))
    batches = data.AudioBatches(
        examples, batch_seconds, config.max_samples, config.pad_id, speeds, settings.seed
    )
    validate = speech_validator(recogniser, splits.valid)
    score, finished = _train(recogniser, batches, settings, validate, "WER")
    scores = {"validation WER": score}
    if splits.test and finished:
        scores["test WER"] = evaluate_speech(Transcriber(recogniser), splits.test)["wer"]
    return Results(scores, finished)


def fit_label_model(label_model: LabelModel, splits: Splits, settings: TrainingSettings) -> Results:
    """Batches and trains, choosing weights by validation accuracy."""
    examples, pad_id = encode_labelled(label_model, splits.train), label_model.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = label_validator(label_model, splits.valid)
    score, finished = _train(label_model, batches, settings, validate, "accuracy")
    scores, is_test = {"validation accuracy": score}, bool(splits.test and finished)
    found = evaluate_labels(Predictor(label_model), splits.test if is_test else splits.valid)
    scores |= _test_scores(found) if is_test else {"validation macro_f1": found["macro_f1"]}
    return Results(scores, finished, confusion_table(found))


def _test_scores(found: dict[str, Any]) -> dict[str, float]:
    return {f"test {name}": value for name, value in found.items() if isinstance(value, float)}


def _train(
    stored: StoredModel, batches: Any, settings: TrainingSettings, validate: Any, metric: str
) -> Outcome:
    def validate_and_note_flags() -> Any:
        # Not sooner: a command that is refused must leave the folder's own flags alone.
        if distribution.is_first_worker():
            content = flagfile(settings).encode(errors="surrogateescape")
            write_atomically(output_dir() / "flags.txt", content)
        return validate()

    return train(stored, batches, settings, validate_and_note_flags, output_dir(), metric)
