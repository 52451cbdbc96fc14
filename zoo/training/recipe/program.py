"""A recipe as a program: how it starts and ends."""

import dataclasses
import logging
import re
from collections.abc import Callable
from typing import NamedTuple

import absl.logging
import keras
from absl import app, flags

from zoo import distribution
from zoo.errors import ZooError, reported, silenced
from zoo.store.stored import StoredModel, check_free
from zoo.training.checkpoints import Checkpoints
from zoo.training.recipe.flags import FLAGS, flagfile, given, output_dir
from zoo.training.settings import DEFAULTS, TrainingSettings

logger = logging.getLogger(__name__)


class Results(NamedTuple):
    scores: dict[str, float]
    finished: bool  # False if `--max_minutes` paused the run
    details: str = ""  # to print above the scores


def begin(defaults: str) -> TrainingSettings:
    """The settings. Checks them and the output folder before slow work, and sets up the devices."""
    names = [field.name for field in dataclasses.fields(TrainingSettings) if field.name in FLAGS]
    settings = TrainingSettings(**(DEFAULTS[defaults] | given(*names)))
    flagfile(settings)
    check_free(output_dir(), _may_overwrite())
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


def finish(stored: StoredModel, results: Results) -> None:
    """Writes the model folder and prints the scores."""
    distribution.from_every_worker(0)  # Nobody leaves while another still computes.
    if not distribution.is_first_worker():
        return
    stored.save(output_dir(), _may_overwrite())
    if results.finished:
        Checkpoints(output_dir()).mark_finished()
    else:
        logger.info("Paused at --max_minutes, with the best model so far; the same command goes on")
    if results.details:
        print(results.details)
    for name, score in results.scores.items():
        print(f"{name}: {score:.2f}")
    print(f"model: {output_dir()}")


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


def _may_overwrite() -> bool:
    """A model beside an unfinished run's checkpoints is that run's own, and provisional."""
    return FLAGS.overwrite or Checkpoints(output_dir()).resumable()
