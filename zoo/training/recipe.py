"""The steps that recipes share, driven by their flags."""

import dataclasses
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import absl.logging
import keras
from absl import app, flags

from zoo import data, distribution
from zoo.data import manifests, multi30k
from zoo.errors import ZooError, reported
from zoo.files import write_atomically
from zoo.inference import Transcriber, Translator
from zoo.pretrained.folder import SpeechModel, StoredModel, TextModel, check_free
from zoo.training.checkpoints import Checkpoints
from zoo.training.evaluation import evaluate, evaluate_speech
from zoo.training.fitting import Outcome, train
from zoo.training.recipe_flags import (
    FLAGS,
    define_clip_flags,
    define_parallel_text_flags,
    define_training_flags,
    flagfile,
    given,
)
from zoo.training.settings import DEFAULTS, TrainingSettings
from zoo.training.speech import encode_clips
from zoo.training.validators import speech_validator, text_validator

__all__ = [
    "Results",
    "Splits",
    "begin",
    "define_clip_flags",
    "define_parallel_text_flags",
    "define_training_flags",
    "finish",
    "fit_speech_model",
    "fit_text_model",
    "given",
    "read_clips",
    "read_parallel_text",
    "run",
]

logger = logging.getLogger(__name__)


class Splits(NamedTuple):
    """Each is a `Corpus`, or a list of clips. `test` may be None."""

    train: Any
    valid: Any
    test: Any
    credit: str  # where the data came from, for the model card


class Results(NamedTuple):
    scores: dict[str, float]
    finished: bool  # False if `--max_minutes` paused the run


def begin(defaults: str) -> TrainingSettings:
    """The settings. Checks them and the output folder before slow work, and sets up the devices."""
    names = [field.name for field in dataclasses.fields(TrainingSettings) if field.name in FLAGS]
    settings = TrainingSettings(**(DEFAULTS[defaults] | given(*names)))
    flagfile(settings)
    check_free(_output_dir(), _may_overwrite())
    several = FLAGS.num_workers > 1
    if several != bool(re.fullmatch(r".+:\d+", FLAGS.coordinator or "")):
        raise ZooError("several machines need both --num_workers and --coordinator HOST:PORT")
    if FLAGS.worker >= FLAGS.num_workers:
        raise ZooError("--worker counts from 0, and must be less than --num_workers")
    if FLAGS.distribute or several:
        distribution.use_all_devices(FLAGS.coordinator, FLAGS.num_workers, FLAGS.worker)
    if not distribution.is_first_worker():
        logging.getLogger("zoo").setLevel(logging.ERROR)
    keras.utils.set_random_seed(settings.seed)
    return settings


def read_parallel_text() -> Splits:
    if bool(FLAGS.train) == bool(FLAGS.dataset):
        raise ZooError("give either --train or --dataset")
    valid = test = None
    if FLAGS.dataset:
        train, valid, test = data.download_multi30k(FLAGS.languages, FLAGS.dataset_url)
    else:
        train = data.read_pairs(FLAGS.train, FLAGS.columns)
    if FLAGS.test:
        test = data.read_pairs(FLAGS.test, FLAGS.columns)
    if FLAGS.valid:
        valid = data.read_pairs(FLAGS.valid, FLAGS.columns)
    if valid is None:
        train, valid = train.hold_out(FLAGS.seed)
    _log_sizes("pairs", *(split and split.pairs for split in (train, valid, test)))
    own = f"{len(train.pairs):,} pairs from {FLAGS.train}. That data's terms apply to this model."
    return Splits(train, valid, test, multi30k.CREDIT if FLAGS.dataset else own)


def read_clips() -> Splits:
    def read(source: str) -> list[data.Clip]:
        clips = data.read_clips(source, FLAGS.columns)
        return (
            [clip._replace(text=clip.text.lower()) for clip in clips] if FLAGS.lowercase else clips
        )

    train = read(FLAGS.train)
    train, valid = (
        (train, read(FLAGS.valid)) if FLAGS.valid else manifests.hold_out(train, FLAGS.seed)
    )
    own = f"{len(train):,} clips from {FLAGS.train}. That data's terms apply to this model."
    test = read(FLAGS.test) if FLAGS.test else None
    _log_sizes("clips", train, valid, test)
    return Splits(train, valid, test, own)


def fit_text_model(text_model: TextModel, splits: Splits, settings: TrainingSettings) -> Results:
    """Tokenises, batches and trains, choosing weights by validation BLEU."""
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
    validate = text_validator(text_model, splits.valid, FLAGS.tokenize)
    score, finished = _train(text_model, batches, settings, validate, "BLEU")
    scores = {"validation BLEU, greedy": score}
    if splits.test and finished:
        final = Translator(text_model, progress=True)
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


def finish(stored: StoredModel, results: Results) -> None:
    """Writes the model folder and prints the scores."""
    distribution.from_every_worker(0)  # Nobody leaves while another still computes.
    if not distribution.is_first_worker():
        return
    stored.save(_output_dir(), _may_overwrite())
    if results.finished:
        Checkpoints(_output_dir()).mark_finished()
    else:
        logger.info("Paused at --max_minutes, with the best model so far; the same command goes on")
    for name, score in results.scores.items():
        print(f"{name}: {score:.2f}")
    print(f"model: {_output_dir()}")


def run(main: Callable[[], None]) -> None:
    """Parses the flags and calls `main`. A user's mistake ends in one line and a failing status."""

    def parse(argv: list[str]) -> list[str]:
        try:
            program, *stray = FLAGS(argv)
        except flags.Error as error:
            raise ZooError(f"{error} (see --help)") from None
        if stray:
            raise ZooError(f"unexpected argument {stray[0]!r}; join two files as SOURCE,TARGET")
        absl.logging.set_verbosity("warning")  # At INFO, JAX narrates its start-up.
        return [program]

    with reported():
        app.run(lambda _: main(), flags_parser=parse)


def _output_dir() -> Path:
    return Path(FLAGS.output_dir).expanduser()


def _log_sizes(what: str, train: Any, valid: Any, test: Any) -> None:
    held = "" if FLAGS.valid or not FLAGS.train else " (held out)"
    logger.info(
        f"Read {len(train):,} {what} for training from {FLAGS.train or FLAGS.dataset}, "
        f"{len(valid):,} for validation{held}, and {len(test or ()):,} for the test"
    )


def _may_overwrite() -> bool:
    """A model beside an unfinished run's checkpoints is that run's own, and provisional."""
    return FLAGS.overwrite or Checkpoints(_output_dir()).resumable()


def _train(
    stored: StoredModel, batches: Any, settings: TrainingSettings, validate: Any, metric: str
) -> Outcome:
    def validate_and_note_flags() -> Any:
        # Not sooner: a command that is refused must leave the folder's own flags alone.
        if distribution.is_first_worker():
            content = flagfile(settings).encode(errors="surrogateescape")
            write_atomically(_output_dir() / "flags.txt", content)
        return validate()

    return train(stored, batches, settings, validate_and_note_flags, _output_dir(), metric)
