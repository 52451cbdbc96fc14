"""A training run: stretches of `fit` under XLA, each ending in a validation and a checkpoint."""

import contextlib
import ctypes
import logging
import math
import sys
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from rich.progress import TextColumn
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from zoo._core import backend, distribution
from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo._core.progress import each_minute, progress_bar
from zoo.data import AudioBatches, Batches
from zoo.pretrained.stored import StoredModel
from zoo.training.checkpoints import Checkpoints, claimed
from zoo.training.history import History, Record
from zoo.training.metrics import Metric, Validation, metric_for
from zoo.training.optimizer import (
    OptimizerChoice,
    check_schedule_is_unused,
    compile_for_run,
    describe,
)
from zoo.training.pace import TimeEstimate, warn_if_long
from zoo.training.reporting import FLAGFILE, event_writer, report, report_gain, report_start
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """The chosen weights' `score` by the `metric`. `finished` is False if the run was paused."""

    score: float
    finished: bool
    metric: Metric


def train(
    stored: StoredModel,
    batches: Batches | AudioBatches,
    settings: TrainingSettings,
    validate: Callable[[], Validation],
    output_dir: Path,
    metric: Metric | str | None = None,
    flags: str | None = None,
    *,
    optimizer: OptimizerChoice | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    jit_compile: bool | None = None,
) -> Outcome:
    """Trains, or goes on with the run in `output_dir`. Leaves the model with its best weights.

    If the model has been compiled, the run keeps what was passed to `compile`.

    Args:
        stored: the model, with its tokenizer.
        batches: anything with their `batches[n]`, `num_examples` and `per_epoch`.
        settings: how to optimise.
        validate: scores the model as it stands.
        output_dir: for the checkpoints, the logs and the learning curve.
        metric: what `validate` measures, unless it is a `Validator`, which says so itself. A
            well-known name, such as `"BLEU"` or `"WER"`, is enough.
        flags: a text to keep there as `flags.txt`.
        optimizer: in place of AdamW. An instance keeps its own learning rate; a class or a
            function is called with the schedule that `settings` describe.
        callbacks: Keras's. To them the run is one `fit`, with an epoch for each validation, whose
            score is `val_NAME` in the logs. One that stops the training finishes the run.
        jit_compile: False trains without XLA.
    """
    history = History(metric_for(validate, metric))
    compile_for_run(stored.model, settings, optimizer, jit_compile)
    run = _Run(stored, batches, settings, validate, Path(output_dir), history, callbacks)
    with contextlib.ExitStack() as held:
        if distribution.is_first_worker():
            held.enter_context(claimed(run.output_dir))
        held.enter_context(each_minute(run.pace.__str__))
        run.begin()
        # Write only after `begin`, since a refused command must leave the folder as it is.
        if distribution.is_first_worker():
            run.events = held.enter_context(event_writer(run.output_dir, history.step))
            if flags is not None:
                write_atomically(run.output_dir / FLAGFILE, flags.encode(errors="surrogateescape"))
        run.callbacks.on_train_begin()
        while not (run.finished or run.paused):
            run.advance()
        run.callbacks.on_train_end(run.logs)
        score = run.choose_weights()
        report_gain(run.history, score)
        return Outcome(score, run.finished, history.metric)


class _Run:
    events: EventFileWriter  # `train` opens it, on the first worker only.

    def __init__(
        self,
        stored: StoredModel,
        batches: Batches | AudioBatches,
        settings: TrainingSettings,
        validate: Callable[[], Validation],
        output_dir: Path,
        history: History,
        callbacks: Sequence[keras.callbacks.Callback],
    ) -> None:
        self.stored, self.model = stored, stored.model
        self.batches, self.settings, self._validate = batches, settings, validate
        self.pace = TimeEstimate(0, settings.steps)
        self.output_dir, self.checkpoints = output_dir, Checkpoints(output_dir)
        self.history = history
        self._own_share = distribution.sharer(self.model.config.pad_id)
        self._tokens: dict[int, int] = {}  # in the targets of this stretch's batches, by number
        self.shapes: dict[int, Hashable] = {}  # of this stretch's batches, by number
        self._inputs = backend.fit_inputs(self._batch)
        self._optimizer_at_start = describe(self.model.optimizer)
        self.every = settings.checkpoint_every or min(math.ceil(settings.steps / 10), 2000)
        # Not `fit`'s own list: that would begin and end the training anew for each stretch.
        self.callbacks = keras.callbacks.CallbackList(
            list(callbacks),
            model=self.model,
            verbose=0,
            epochs=math.ceil(settings.steps / self.every),
            steps=self.every * settings.accumulate,
        )
        self.logs: dict[str, float] = {}  # of the last stretch, for the callbacks
        self.stopped = False  # by a callback
        self.paused = False
        self.deadline = None
        if settings.max_minutes is not None:
            self.deadline = time.monotonic() + 60 * settings.max_minutes

    @property
    def finished(self) -> bool:
        stalled = self.history.since_improvement() >= (self.settings.patience or math.inf)
        return self.stopped or stalled or self.history.step >= self.settings.steps

    def validate(self) -> Validation:
        _release_memory()
        self.pace.validating = True
        found = self._validate()
        self.pace.validating = False
        return found

    def begin(self) -> None:
        model, settings, history = self.model, self.settings, self.history
        epochs = settings.steps * settings.accumulate / self.batches.per_epoch
        learning = sum(math.prod(weight.shape) for weight in model.trainable_weights)
        frozen = f", of which {learning:,} learn" * (learning < model.count_params())
        logger.info(
            f"{model.count_params():,} parameters{frozen}; {self.batches.num_examples:,} examples; "
            f"{settings.steps:,} steps, which is {epochs:.1f} epochs"
        )
        logger.info(f"Validating by {history.metric.name} ({history.metric.direction})")
        resumes = self.checkpoints.resumable()
        has_other_data = resumes and self.checkpoints.has_other_data(self.batches)
        if has_other_data and settings.changed_data == "refuse":
            raise self.checkpoints.other_data_error(self.stored)
        if has_other_data and settings.changed_data == "restart":
            logger.info("Starting afresh: the unfinished run here was trained on other data")
            resumes = False
        if resumes:
            self.checkpoints.restore(self.stored, history, settings)
        else:
            check_schedule_is_unused(model.optimizer)
        self._check_workers_agree(history.step)  # They all read before the first deletes.
        if not resumes and distribution.is_first_worker():
            self.checkpoints.keep_only(())  # Those of the run that this one replaces.
        self.pace.step = history.step
        if backend.gpu_capability() is None:
            warn_if_long(model, self.batches[0], settings, settings.steps - history.step)
        if resumes:
            self._rescore(is_same_data=not has_other_data)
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
            f"had {history.metric.name} {last.score:.2f} and now has {found.score:.2f}; "
            "earlier checkpoints no longer compete"
        )
        history.records[-1] = last._replace(score=found.score, perplexity=found.perplexity)
        history.since, history.start = last.step, None

    def advance(self) -> None:
        """Trains up to the next checkpoint, or until the time is up."""
        settings, history, first = self.settings, self.history, self.history.step
        epoch = first // self.every
        last = min((epoch + 1) * self.every, settings.steps)
        numbers = range(first * settings.accumulate, last * settings.accumulate)
        self._tokens.clear()
        self.shapes.clear()
        _release_memory()
        self.callbacks.on_epoch_begin(epoch)
        started = time.monotonic()
        bar = progress_bar(distribution.is_first_worker())
        # In place of the bar's own estimate, which would count compiling.
        bar.columns = (*bar.columns[:-1], TextColumn("{task.fields[left]}"))
        with bar:
            task = bar.add_task("Training", total=settings.steps, completed=first, left="")
            watch = _Watch(self, lambda step: bar.update(task, completed=step, left=self.pace.left))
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
        # Before the checkpoint, which must hold any learning rate that a callback sets here.
        self.logs = watch.logs | {f"val_{history.metric.name}": found.score}
        self.model.stop_training = False
        self.callbacks.on_epoch_end(epoch, self.logs)
        self.stopped |= any(distribution.from_every_worker(self.model.stop_training))
        if distribution.is_first_worker():
            self.checkpoints.save(
                self.stored, history, settings, self.batches, self._optimizer_at_start
            )
            best = history.best(max(settings.keep_best, settings.average))
            # Those of earlier data no longer compete, so none of the new can be said to beat them.
            earlier = [step for step in self.checkpoints.steps() if step <= history.since]
            self.checkpoints.keep_only([*earlier, history.step, *(record.step for record in best)])
            report(history, found, settings.steps, self.output_dir, self.events)
        distribution.from_every_worker(0)  # The others wait for that writing.
        self._check_workers_agree(max(self.checkpoints.steps(), default=0))

    def choose_weights(self) -> float:
        history, kept = self.history, self.checkpoints.steps()
        if self.stopped:
            logger.info(f"A callback stopped the run at step {history.step}")
        elif self.finished and history.step < self.settings.steps:
            logger.info(
                f"Stopped early: {history.since_improvement()} validations with no new best"
            )
        best = [x for x in history.best(len(history.records)) if x.step in kept]
        steps = [record.step for record in best[: self.settings.average]]
        if len(steps) > 1:
            self.checkpoints.load_mean(self.model, steps)
            score = self.validate().score
            name = history.metric.name
            logger.info(f"The mean of steps {sorted(steps)} has {name} {score:.2f}")
            if history.metric.merit(score) >= history.metric.merit(best[0].score):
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
        self.shapes[number] = tuple(np.shape(part) for part in keras.tree.flatten(whole))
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
    """Counts a stretch's steps, and passes each batch's events on to the user's callbacks.

    It ends the stretch at a loss that is not finite, when time is up, or when a callback asks.
    """

    def __init__(self, run: _Run, show: Callable[[int], None]) -> None:
        super().__init__()
        self.run, self.show = run, show
        self.batches, self.step, self.loss = 0, run.history.step, math.nan
        self.logs: dict[str, float] = {}

    def on_train_begin(self, logs: Any = None) -> None:
        self.run.pace.resume()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.logs = dict(logs)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.run.callbacks.on_train_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        run, accumulate = self.run, self.run.settings.accumulate
        self.batches, self.loss = self.batches + 1, float(logs["loss"])
        if not math.isfinite(self.loss):
            raise run.diverged(f"the loss is {self.loss}", self.step + 1)
        if run.callbacks.callbacks:
            run.callbacks.on_train_batch_end(batch, logs)
            # A request to stop waits for the end of the update, where a checkpoint can be taken.
            run.stopped |= any(distribution.from_every_worker(run.model.stop_training))
            run.model.stop_training = False
        if self.batches % accumulate:
            return
        numbers = range(self.step * accumulate, (self.step + 1) * accumulate)
        self.step += 1
        run.pace.stepped(self.step, self.loss, {run.shapes[number] for number in numbers})
        self.show(self.step)
        if run.deadline and any(distribution.from_every_worker(time.monotonic() > run.deadline)):
            run.paused = True
        run.model.stop_training = run.paused or run.stopped
