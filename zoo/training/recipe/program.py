"""Starts and finishes a recipe: parses its flags, locks its folder and saves its model."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import absl.logging
import keras
from absl import app, flags

from zoo._core import distribution
from zoo._core.errors import ZooError, reported, silenced
from zoo._core.user_modules import import_modules
from zoo.pretrained.stored import Confidence, StoredModel, TextModel, check_can_save
from zoo.training.checkpoints import Checkpoints, claimed
from zoo.training.recipe.command_line import check_inputs_survive, read_command_line
from zoo.training.recipe.flags import FLAGS, define_import_flag, flagfile, given, output_dir
from zoo.training.settings import DEFAULTS, LORA_RATE, TrainingSettings

logger = logging.getLogger(__name__)

_FOLDER_LOCK = contextlib.ExitStack()  # held from `claim_folder` to `finish`


class Results(NamedTuple):
    """The results of a run.

    Attributes:
        scores: the scores by name, for the model card and for printing.
        finished: False if `--max_minutes` paused the run.
        details: text to print above the scores.
        confidence: how sure a text model is on its validation data, which its folder records.

    Example:
        See `zoo.training.recipe.run`.
    """

    scores: dict[str, float]
    finished: bool
    details: str = ""
    confidence: Confidence | None = None


def begin(defaults: str, lora: bool = False) -> TrainingSettings:
    """Returns the training settings. Checks them and the output folder, and sets up the devices.

    Args:
        defaults: the name of the default settings for unset flags, such as `"fine_tuning"`.
        lora: use LoRA's default learning rate.

    Example:
        See `zoo.training.recipe.run`.
    """
    names = [field.name for field in dataclasses.fields(TrainingSettings) if field.name in FLAGS]
    usual: dict[str, Any] = DEFAULTS[defaults] | ({"learning_rate": LORA_RATE} if lora else {})
    settings = TrainingSettings(**(usual | given(*names)))
    flagfile(settings)  # Refuses a flag that cannot be saved, before any slow work.
    check_can_save(output_dir(), _may_overwrite())
    several = FLAGS.num_workers > 1
    if several != bool(re.fullmatch(r".+:\d+", FLAGS.coordinator or "")):
        raise ZooError("several machines need both --num_workers and --coordinator HOST:PORT")
    if FLAGS.worker >= FLAGS.num_workers:
        raise ZooError("--worker counts from 0, and must be less than --num_workers")
    if FLAGS.distribute or several:
        distribution.use_all_devices(FLAGS.coordinator, FLAGS.num_workers, FLAGS.worker)
    if not distribution.is_first_worker():
        logging.getLogger("zoo").setLevel(logging.ERROR)
    with silenced():  # on JAX, this is what first imports TensorFlow
        keras.utils.set_random_seed(settings.seed)
    return settings


def claim_folder() -> Path:
    """Locks `--output_dir` against other runs until `finish`, and returns it.

    The folder is checked again, since another run may have finished there in the meantime.

    Example:
        See `zoo.training.recipe.run`.
    """
    if distribution.is_first_worker():
        _FOLDER_LOCK.enter_context(claimed(output_dir()))
        check_can_save(output_dir(), _may_overwrite())
    return output_dir()


def finish(stored: StoredModel, results: Results) -> None:
    """Writes the folder of the `stored` model, and prints the `results`.

    Example:
        See `zoo.training.recipe.run`.
    """
    distribution.all_gather(0)  # No worker may exit while another still computes.
    if not distribution.is_first_worker():
        return
    if results.confidence and isinstance(stored, TextModel):
        stored = dataclasses.replace(stored, confidence=results.confidence)
    with _FOLDER_LOCK:
        stored.save(claim_folder(), _may_overwrite())
        if results.finished:
            Checkpoints(output_dir()).mark_finished()
            checkpoints = output_dir() / "checkpoints"
            size = sum(x.stat().st_size for x in checkpoints.glob("*/*"))
            logger.info(f"You may now delete {checkpoints}, which takes {size / 1e6:,.0f} MB")
    if not results.finished:
        logger.info("Paused at --max_minutes, with the best model so far; the same command resumes")
    if results.details:
        print(results.details)
    for name, score in results.scores.items():
        print(f"{name}: {score:.2f}")
    print(f"model: {output_dir()}")


def run(main: Callable[[], None]) -> None:
    """Parses the flags and calls `main`. A user's mistake ends in one line and a failing status.

    Example:
        >>> from zoo import data, models, training
        >>> from zoo.training import recipe
        >>> recipe.define_parallel_text_flags()
        >>> recipe.define_training_flags()
        >>> def main():
        ...     settings = recipe.begin("tiny")
        ...     splits = recipe.read_parallel_text()  # Splits
        ...     config = models.ModelConfig.from_size("tiny", vocabulary_size=8000)
        ...     model = training.new_text_model(splits.train, config, settings.seed)
        ...     examples = training.encode_text(model, splits.train)
        ...     batches = data.Batches(examples, settings.batch_tokens, config.pad_id)
        ...     validate = training.text_validator(model, splits.valid)
        ...     folder, flags = recipe.claim_folder(), recipe.flagfile(settings)
        ...     outcome = training.train(model, batches, settings, validate, folder, flags=flags)
        ...     results = recipe.score(model, splits, outcome)  # Results
        ...     recipe.finish(model, results)
        >>> recipe.run(main)  # python my_recipe.py --train pairs.tsv --output_dir runs/mine
    """

    def parse(argv: list[str]) -> list[str]:
        command_line = read_command_line(argv[1:], FLAGS)
        try:
            program, *stray = FLAGS([argv[0], *command_line.arguments])
        except flags.Error as error:
            raise ZooError(f"{error} (see --help)") from None
        if stray:
            raise ZooError(f"unexpected argument {stray[0]!r}; join two files as SOURCE,TARGET")
        if "output_dir" in FLAGS:
            check_inputs_survive(FLAGS, command_line.flagfiles, output_dir())
        absl.logging.set_verbosity("warning")  # At INFO, JAX narrates its start-up.
        import_modules(x for names in FLAGS["import"].value or () for x in names.split(","))
        return [program]

    define_import_flag()
    with reported(), _FOLDER_LOCK:
        app.run(lambda _: main(), flags_parser=parse)


def _may_overwrite() -> bool:
    """Whether the folder's model may be replaced. An unfinished run's model is provisional."""
    return FLAGS.overwrite or Checkpoints(output_dir()).resumable()
