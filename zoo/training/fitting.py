"""A training run: stretches of `fit` under XLA, each ending in a validation and a checkpoint."""

import contextlib
import ctypes
import logging
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from zoo import backend, distribution
from zoo.data import AudioBatches, Batches
from zoo.errors import ZooError
from zoo.files import write_atomically
from zoo.progress import each_minute, progress_bar
from zoo.store.stored import StoredModel
from zoo.training.checkpoints import Checkpoints, claimed
from zoo.training.history import History, Record, Validation
from zoo.training.optimizer import make_optimizer
from zoo.training.pace import Pace, warn_if_long
from zoo.training.reporting import report, report_gain, report_start
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """The chosen weights' validation score. `finished` is False if `max_minutes` paused the run."""

    score: float
    finished: bool


def train(
    stored: StoredModel,
    batches: Batches | AudioBatches,
    settings: TrainingSettings,
    validate: Callable[[], Validation],
    output_dir: Path,
    metric: str = "BLEU",
    flags: str | None = None,
) -> Outcome:
    """Trains, or goes on with the run in `output_dir`. Leaves the model with its best weights.

    Args:
        stored: the model, with its tokenizer.
        batches: anything with their `batches[n]`, `num_examples` and `per_epoch`.
        settings: how to optimise.
        validate: scores the model as it stands.
        output_dir: for the checkpoints, the logs and the learning curve.
        metric: the score's name.
        flags: a text to keep there as `flags.txt`.
    """
    run = _Run(stored, batches, settings, validate, Path(output_dir), History(metric))
    with contextlib.ExitStack() as held:
        if distribution.is_first_worker():
            held.enter_context(claimed(run.output_dir))
        held.enter_context(each_minute(run.pace.__str__))
        run.begin()
        # Not sooner: a command that is refused must leave the folder's own flags alone.
        if flags is not None and distribution.is_first_worker():
            write_atomically(run.output_dir / "flags.txt", flags.encode(errors="surrogateescape"))
        while not run.finished:
            run.advance()
            if run.paused:
                break
        score = run.choose_weights()
        report_gain(run.history, score)
        return Outcome(score, run.finished)


class _Run:
    def __init__(
        self,
        stored: StoredModel,
        batches: Batches | AudioBatches,
        settings: TrainingSettings,
        validate: Callable[[], Validation],
        output_dir: Path,
        history: History,
    ) -> None:
        self.stored, self.model = stored, stored.model
        self.batches, self.settings, self._validate = batches, settings, validate
        self.pace = Pace(0, settings.steps)
        self.output_dir, self.checkpoints = output_dir, Checkpoints(output_dir)
        self.history = history
        self._own_share = distribution.sharer(self.model.config.pad_id)
        self._tokens: dict[int, int] = {}  # in the targets of this stretch's batches, by number
        self._inputs = backend.fit_inputs(self._batch)
        self.paused = False
        self.deadline = None
        if settings.max_minutes is not None:
            self.deadline = time.monotonic() + 60 * settings.max_minutes

    @property
    def finished(self) -> bool:
        stalled = self.history.since_improvement() >= (self.settings.patience or math.inf)
        return stalled or self.history.step >= self.settings.steps

    def validate(self) -> Validation:
        _release_memory()
        self.pace.validating = True
        found = self._validate()
        self.pace.validating = False
        return found

    def begin(self) -> None:
        model, settings, history = self.model, self.settings, self.history
        model.compile(
            make_optimizer(settings, model),
            label_smoothing=settings.label_smoothing,
            r_drop=settings.r_drop,
            ctc_weight=settings.ctc_weight,
            jit_compile=not distribution.is_mirrored(),
        )
        model.optimizer.build(model.trainable_variables)
        epochs = settings.steps * settings.accumulate / self.batches.per_epoch
        learning = sum(math.prod(weight.shape) for weight in model.trainable_weights)
        frozen = f", of which {learning:,} learn" * (learning < model.count_params())
        logger.info(
            f"{model.count_params():,} parameters{frozen}; {self.batches.num_examples:,} examples; "
            f"{settings.steps:,} steps, which is {epochs:.1f} epochs"
        )
        is_same_data = None
        if self.checkpoints.resumable():
            is_same_data = self.checkpoints.restore(self.stored, history, settings, self.batches)
        elif distribution.is_first_worker():
            self.checkpoints.keep_only(())  # A finished run's, which this one replaces.
        self._check_workers_agree(history.step)
        self.pace.step = history.step
        if backend.gpu_capability() is None:
            warn_if_long(model, self.batches[0], settings, settings.steps - history.step)
        if is_same_data is not None:
            self._rescore(is_same_data)
        elif settings.validate_first:
            history.start = (found := self.validate()).score
            report_start(history, found, settings.steps)

    def _rescore(self, is_same_data: bool) -> None:
        """A score that comes out otherwise shows that the validation has changed in some way."""
        history, found = self.history, self.validate()
        last = history.records[-1]
        if is_same_data and math.isclose(found.score, last.score, rel_tol=1e-3, abs_tol=1e-3):
            return
        what = "validation" if is_same_data else "training data"
        logger.warning(
            f"the {what} has changed: step {last.step} "
            f"had {history.metric} {last.score:.2f} and now has {found.score:.2f}; "
            "earlier checkpoints no longer compete"
        )
        history.records[-1] = last._replace(score=found.score, perplexity=found.perplexity)
        history.since, history.start = last.step, None

    def advance(self) -> None:
        """Trains up to the next checkpoint, or until the time is up."""
        settings, history, first = self.settings, self.history, self.history.step
        every = settings.checkpoint_every or min(math.ceil(settings.steps / 10), 2000)
        last = min((first // every + 1) * every, settings.steps)
        numbers = range(first * settings.accumulate, last * settings.accumulate)
        self._tokens.clear()
        _release_memory()
        started = time.monotonic()
        with progress_bar(distribution.is_first_worker()) as bar:
            task = bar.add_task("Training", total=settings.steps, completed=first)
            watch = _Watch(self, lambda step: bar.update(task, completed=step))
            self.model.fit(
                self._inputs(numbers),
                steps_per_epoch=len(numbers),
                shuffle=False,
                callbacks=[watch],
                verbose=0,
            )
        tokens = sum(self._tokens[number] for number in numbers[: watch.batches])
        speed = tokens / (time.monotonic() - started)
        if not all(np.isfinite(x.numpy()).all() for x in self.model.trainable_weights):
            raise self.diverged("a weight is not finite", watch.step)

        found = self.validate()
        minutes = (history.records[-1].minutes if first else 0) + (time.monotonic() - started) / 60
        history.records.append(
            Record(watch.step, watch.loss, found.score, found.perplexity, speed, minutes)
        )
        if distribution.is_first_worker():
            self.checkpoints.save(self.stored, history, settings, self.batches)
            best = history.best(max(settings.keep_best, settings.average))
            self.checkpoints.keep_only([history.step, *(record.step for record in best)])
            report(history, found, settings.steps, self.output_dir)
        distribution.from_every_worker(0)  # The others wait for that writing.
        self._check_workers_agree(max(self.checkpoints.steps(), default=0))

    def choose_weights(self) -> float:
        history, kept = self.history, self.checkpoints.steps()
        if self.finished and history.step < self.settings.steps:
            logger.info(
                f"Stopped early: {history.since_improvement()} validations with no new best"
            )
        best = [x for x in history.best(len(history.records)) if x.step in kept]
        steps = [record.step for record in best[: self.settings.average]]
        if len(steps) > 1:
            self.checkpoints.load_mean(self.model, steps)
            score = self.validate().score
            logger.info(f"The mean of steps {sorted(steps)} has {history.metric} {score:.2f}")
            if history.merit(score) >= history.merit(best[0].score):
                return score
        logger.info(f"Keeping the weights of step {best[0].step}")
        self.checkpoints.load_mean(self.model, steps[:1])
        return best[0].score

    def diverged(self, what: str, step: int) -> ZooError:
        last = self.checkpoints.path(self.history.step)
        kept = f", and the run goes on from {last}" if self.history.records else ""
        return ZooError(f"{what} at step {step}; lower --learning_rate{kept}")

    def _batch(self, number: int) -> dict[str, Any]:
        whole = self.batches[number]
        self._tokens[number] = int(np.sum(whole["target"] != self.model.config.pad_id))
        own = self._own_share(whole)
        # As an input, how far the run is needs no state, and no new compilation.
        progress = number // self.settings.accumulate / self.settings.steps
        return own | {"progress": np.full(len(own["target"]), progress, "float32")}

    def _check_workers_agree(self, step: int) -> None:
        if len(set(distribution.from_every_worker(step))) > 1:
            raise ZooError("the workers see different checkpoints; --output_dir must be shared")


def _release_memory() -> None:
    """glibc keeps the heap that preparing data and compiling have freed, unless asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class _Watch(keras.callbacks.Callback):
    """Counts a stretch's steps, and ends it at a loss that is not finite or when time is up."""

    def __init__(self, run: _Run, show: Callable[[int], None]) -> None:
        super().__init__()
        self.run, self.show = run, show
        self.batches, self.step, self.loss = 0, run.history.step, math.nan

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        run = self.run
        self.batches, self.loss = self.batches + 1, float(logs["loss"])
        if not math.isfinite(self.loss):
            raise run.diverged(f"the loss is {self.loss}", self.step + 1)
        if self.batches % run.settings.accumulate:
            return
        self.step += 1
        self.show(self.step)
        run.pace.stepped(self.step, self.loss)
        if run.deadline and any(distribution.from_every_worker(time.monotonic() > run.deadline)):
            run.paused = run.model.stop_training = True
