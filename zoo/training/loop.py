"""The training loop: intervals of `fit` under XLA, each ending in a validation and a checkpoint."""

import contextlib
import ctypes
import logging
import math
import sys
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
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
    """The final weights' validation `score` and its `metric`. `finished` is False if paused.

    `by_corpus` is as in `Validation`.
    """

    score: float
    finished: bool
    metric: Metric
    by_corpus: Sequence[tuple[str, float]] = ()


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
    """Trains a model, or resumes the run in `output_dir`. Leaves the model with its best weights.

    If the model has been compiled, the run keeps what was passed to `compile`.

    Args:
        stored: the model, with its tokenizer.
        batches: a `Batches`, or any object with `batches[n]`, `num_examples` and `per_epoch`.
        settings: the hyperparameters.
        validate: scores the model with its current weights.
        output_dir: for the checkpoints, the logs and the learning curve.
        metric: what `validate` measures, unless it is a `Validator`, which says so itself. A
            well-known name, such as `"BLEU"` or `"WER"`, is enough.
        flags: the text to write to `flags.txt` in `output_dir`.
        optimizer: replaces AdamW. An instance keeps its own learning rate; a class or a
            function is called with the schedule that `settings` describe.
        callbacks: Keras callbacks. They see the run as one `fit`, with an epoch per validation and
            its score as `val_NAME` in the logs. A callback that stops training finishes the run.
        jit_compile: False trains without XLA.

    Returns:
        An `Outcome`: the final weights' validation `score`, its `metric`, and `finished`, which is
        False if the run was paused.

    Example:
        >>> from pathlib import Path
        >>> from zoo import data, models, training
        >>> corpus, valid = data.read_pairs("pairs.tsv").hold_out(seed=0)
        >>> config = models.ModelConfig.from_size("tiny", vocabulary_size=8000)
        >>> text_model = training.new_text_model(corpus, config)
        >>> settings = training.TrainingSettings(steps=1000)
        >>> examples = training.encode_text(text_model, corpus)
        >>> batches = data.Batches(examples, settings.batch_tokens, config.pad_id)
        >>> validate = training.text_validator(text_model, valid)
        >>> outcome = training.train(text_model, batches, settings, validate, Path("runs/logs"))
        >>> text_model.save("runs/mine")  # for zoo.load
    """
    history = History(metric_for(validate, metric))
    compile_for_run(stored.model, settings, optimizer, jit_compile)
    run = _Run(stored, batches, settings, validate, Path(output_dir), history, callbacks)
    with contextlib.ExitStack() as held:
        if distribution.is_first_worker():
            held.enter_context(claimed(run.output_dir))
        held.enter_context(each_minute(run.time_estimate.__str__))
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
        best = run.choose_weights()
        report_gain(run.history, best.score)
        return Outcome(best.score, run.finished, history.metric, best.by_corpus)


@dataclass(eq=False)
class _Run:
    stored: StoredModel
    batches: Batches | AudioBatches
    settings: TrainingSettings
    validator: Callable[[], Validation]
    output_dir: Path
    history: History
    user_callbacks: Sequence[keras.callbacks.Callback]

    def __post_init__(self) -> None:
        settings = self.settings
        self.model = self.stored.model
        self.time_estimate = TimeEstimate(0, settings.steps)
        self.checkpoints = Checkpoints(self.output_dir)
        self.events: EventFileWriter  # `train` opens it, on the first worker only.
        self._worker_shard = distribution.make_batch_sharder(self.model.config.pad_id)
        self._tokens: dict[int, int] = {}  # this interval's target tokens, by batch number
        self.shapes: dict[int, Hashable] = {}  # this interval's batch shapes, by batch number
        self._inputs = backend.fit_inputs(self._batch)
        self._optimizer_at_start = describe(self.model.optimizer)
        self.interval = settings.checkpoint_every or min(math.ceil(settings.steps / 10), 2000)
        # If `fit` had the callbacks, they would see training begin and end at every interval.
        self.callbacks = keras.callbacks.CallbackList(
            list(self.user_callbacks),
            model=self.model,
            verbose=0,
            epochs=math.ceil(settings.steps / self.interval),
            steps=self.interval * settings.accumulate,
        )
        self.logs: dict[str, float] = {}  # the last interval's logs, for the callbacks
        self.stopped = False  # by a callback
        self.paused = False  # by `max_minutes`
        self.deadline = None
        if settings.max_minutes is not None:
            self.deadline = time.monotonic() + 60 * settings.max_minutes

    @property
    def finished(self) -> bool:
        stalled = self.history.since_improvement() >= (self.settings.patience or math.inf)
        return self.stopped or stalled or self.history.step >= self.settings.steps

    def validate(self) -> Validation:
        _release_memory()
        self.time_estimate.validating = True
        validation = self.validator()
        self.time_estimate.validating = False
        return validation

    def begin(self) -> None:
        """Resumes from the latest checkpoint, or starts afresh and deletes the old checkpoints."""
        model, settings, history = self.model, self.settings, self.history
        epochs = settings.steps * settings.accumulate / self.batches.per_epoch
        trainable = sum(math.prod(weight.shape) for weight in model.trainable_weights)
        share = f", of which {trainable:,} learn" if trainable < model.count_params() else ""
        logger.info(
            f"{model.count_params():,} parameters{share}; {self.batches.num_examples:,} examples; "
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
        self._check_workers_agree(history.step)  # All workers read before any deletion.
        if not resumes and distribution.is_first_worker():
            self.checkpoints.keep_only(())
        self.time_estimate.step = history.step
        if backend.gpu_capability() is None:
            warn_if_long(model, self.batches[0], settings, settings.steps - history.step)
        if resumes:
            self._rescore(is_same_data=not has_other_data)
        elif settings.validate_first:
            validation = self.validate()
            history.start = validation.score
            report_start(history, validation, settings.steps)

    def _rescore(self, is_same_data: bool) -> None:
        """Validates the restored weights. New data or a new score rules out earlier checkpoints."""
        history = self.history
        validation = self.validate()
        score = validation.score
        last = history.records[-1]
        if is_same_data and math.isclose(score, last.score, rel_tol=1e-3, abs_tol=1e-3):
            return
        what = "validation" if is_same_data else "training data"
        logger.warning(
            f"the {what} has changed: step {last.step} had {history.metric.name} {last.score:.2f} "
            f"and now has {score:.2f}; earlier checkpoints can no longer count as best"
        )
        history.records[-1] = last._replace(
            score=score, perplexity=validation.perplexity, by_corpus=validation.by_corpus
        )
        history.since = last.step
        history.start = None

    def advance(self) -> None:
        """Trains up to the next checkpoint, or until the time is up."""
        settings, history = self.settings, self.history
        first = history.step
        epoch = first // self.interval
        last = min((epoch + 1) * self.interval, settings.steps)
        numbers = range(first * settings.accumulate, last * settings.accumulate)
        self._tokens.clear()
        self.shapes.clear()
        _release_memory()
        self.callbacks.on_epoch_begin(epoch)
        started = time.monotonic()
        bar = progress_bar(distribution.is_first_worker())
        # Replace the bar's own time estimate, which would count compilation.
        bar.columns = (*bar.columns[:-1], TextColumn("{task.fields[left]}"))
        with bar:
            task = bar.add_task("Training", total=settings.steps, completed=first, left="")
            estimate = self.time_estimate
            monitor = _Monitor(self, lambda n: bar.update(task, completed=n, left=estimate.left))
            self.model.fit(
                self._inputs(numbers),
                steps_per_epoch=len(numbers),
                shuffle=False,
                callbacks=[monitor],
                verbose=0,
            )
        tokens = sum(self._tokens[number] for number in numbers[: monitor.batches])
        speed = tokens / (time.monotonic() - started)
        if not all(np.isfinite(x.numpy()).all() for x in self.model.trainable_weights):
            raise self.diverged("a weight is not finite", monitor.step)

        validation = self.validate()
        minutes = (history.records[-1].minutes if first else 0) + (time.monotonic() - started) / 60
        score, perplexity = validation.score, validation.perplexity
        record = Record(monitor.step, monitor.loss, score, perplexity, speed, minutes)
        history.records.append(record._replace(by_corpus=validation.by_corpus))
        # Callbacks run before the checkpoint, which must hold any learning rate that they set.
        self.logs = monitor.logs | {f"val_{history.metric.name}": validation.score}
        self.model.stop_training = False
        self.callbacks.on_epoch_end(epoch, self.logs)
        self.stopped |= any(distribution.all_gather(self.model.stop_training))
        if distribution.is_first_worker():
            self.checkpoints.save(
                self.stored, history, settings, self.batches, self._optimizer_at_start
            )
            best = history.best(max(settings.keep_best, settings.average))
            # Checkpoints from earlier data are kept, since new scores cannot be compared to theirs.
            earlier = [step for step in self.checkpoints.steps() if step <= history.since]
            self.checkpoints.keep_only([*earlier, history.step, *(record.step for record in best)])
            report(history, validation, settings.steps, self.output_dir, self.events)
        distribution.all_gather(0)  # The other workers wait here for the checkpoint.
        self._check_workers_agree(max(self.checkpoints.steps(), default=0))

    def choose_weights(self) -> Validation | Record:
        """Loads the best checkpoint, or the mean of the best if no worse. Returns its scores."""
        history = self.history
        if self.stopped:
            logger.info(f"A callback stopped the run at step {history.step}")
        elif self.finished and history.step < self.settings.steps:
            stalled = history.since_improvement()
            logger.info(f"Stopped early: {stalled} validations with no new best")
        kept = self.checkpoints.steps()
        best = [record for record in history.best(len(history.records)) if record.step in kept]
        steps = [record.step for record in best[: self.settings.average]]
        if len(steps) > 1:
            self.checkpoints.load_mean(self.model, steps)
            mean = self.validate()
            name = history.metric.name
            logger.info(f"The mean of steps {sorted(steps)} has {name} {mean.score:.2f}")
            if history.metric.merit(mean.score) >= history.metric.merit(best[0].score):
                return mean
        logger.info(f"Keeping the weights of step {best[0].step}")
        self.checkpoints.load_mean(self.model, steps[:1])
        return best[0]

    def diverged(self, what: str, step: int) -> ZooError:
        last = self.checkpoints.path(self.history.step)
        kept = f", and the run resumes from {last}" if self.history.records else ""
        return ZooError(f"{what} at step {step}; lower --learning_rate{kept}")

    def _batch(self, number: int) -> dict[str, Any]:
        whole = self.batches[number]
        self._tokens[number] = int(np.sum(whole["target"] != self.model.config.pad_id))
        self.shapes[number] = tuple(np.shape(part) for part in keras.tree.flatten(whole))
        shard = self._worker_shard(whole)
        # Passing the run's progress as an input needs no state and no recompilation.
        progress = number // self.settings.accumulate / self.settings.steps
        return shard | {"progress": np.full(len(shard["target"]), progress, "float32")}

    def _check_workers_agree(self, step: int) -> None:
        if len(set(distribution.all_gather(step))) > 1:
            raise ZooError("the workers see different checkpoints; --output_dir must be shared")


def _release_memory() -> None:
    """Has glibc return the heap freed by data preparation and compilation, which it would keep."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class _Monitor(keras.callbacks.Callback):
    """Counts an interval's steps, and forwards each batch's events to the user's callbacks.

    It ends the interval if the loss is not finite, if time is up, or if a callback asks.
    """

    def __init__(self, run: _Run, show: Callable[[int], None]) -> None:
        super().__init__()
        self.run = run
        self.show = show
        self.batches = 0
        self.step = run.history.step
        self.loss = math.nan
        self.logs: dict[str, float] = {}

    def on_train_begin(self, logs: Any = None) -> None:
        self.run.time_estimate.restart_clock()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.logs = dict(logs)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.run.callbacks.on_train_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        run, accumulate = self.run, self.run.settings.accumulate
        self.batches += 1
        self.loss = float(logs["loss"])
        if not math.isfinite(self.loss):
            raise run.diverged(f"the loss is {self.loss}", self.step + 1)
        if run.callbacks.callbacks:
            run.callbacks.on_train_batch_end(batch, logs)
            # A request to stop waits for the end of the update, where a checkpoint can be taken.
            run.stopped |= any(distribution.all_gather(run.model.stop_training))
            run.model.stop_training = False
        if self.batches % accumulate:
            return
        numbers = range(self.step * accumulate, (self.step + 1) * accumulate)
        self.step += 1
        run.time_estimate.stepped(self.step, self.loss, {run.shapes[number] for number in numbers})
        self.show(self.step)
        if run.deadline and any(distribution.all_gather(time.monotonic() > run.deadline)):
            run.paused = True
        run.model.stop_training = run.paused or run.stopped
