"""One training run: `fit` under XLA, validating as it goes and keeping the best weights."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from rich.progress import Progress

from zoo import backend
from zoo.data import AudioBatches, Batches
from zoo.errors import ZooError
from zoo.files import staging
from zoo.pretrained.folder import StoredModel
from zoo.progress import progress_bar
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

CHECKPOINT = "checkpoint"
_ERROR_RATES = ("WER", "CER")  # For every other metric, higher is better.


def train(
    stored: StoredModel,
    batches: Batches | AudioBatches,
    settings: TrainingSettings,
    validate: Callable[[], float],
    output_dir: Path,
    metric: str = "BLEU",
) -> float:
    """Trains, leaves the model with the weights that `validate` scored best, and returns that.

    Those weights are also kept in `output_dir/checkpoint`, so an interrupted run leaves a model.
    """
    with staging(output_dir):
        pass  # A folder that cannot be written should fail now, not at the first checkpoint.
    model = stored.model
    model.compile(
        make_optimizer(settings, model),
        label_smoothing=settings.label_smoothing,
        r_drop=settings.r_drop,
        ctc_weight=settings.ctc_weight,
        jit_compile=True,
    )
    logger.info(
        f"{model.count_params():,} parameters; {batches.num_examples:,} examples; "
        f"{settings.steps:,} steps, which is {settings.steps / batches.per_epoch:.1f} epochs"
    )
    # A Keras epoch is the stretch between two validations, over which the loss is averaged.
    stretch = min(settings.checkpoint_every or math.ceil(settings.steps / 10), settings.steps)
    with progress_bar() as bar:
        monitor = _Monitor(stored, settings.steps, validate, metric, output_dir, bar)
        model.fit(
            backend.as_fit_input(_with_progress(batches, settings.steps)),
            steps_per_epoch=stretch,
            epochs=math.ceil(settings.steps / stretch),
            shuffle=False,
            callbacks=[monitor],
            verbose=0,
        )
    model.set_weights(monitor.best_weights)
    return monitor.best_score


def make_optimizer(settings: TrainingSettings, model: keras.Model) -> keras.optimizers.Optimizer:
    """AdamW with clipping, a linear warm-up and cosine decay."""
    warmup = settings.warmup_steps
    if warmup is None:
        warmup = min(settings.steps // 8, 2000)
    schedule = keras.optimizers.schedules.CosineDecay(
        initial_learning_rate=settings.learning_rate / (warmup + 1),
        warmup_target=settings.learning_rate if warmup else None,
        warmup_steps=warmup,
        decay_steps=max(settings.steps - warmup, 1),
    )
    optimizer = keras.optimizers.AdamW(
        schedule, weight_decay=settings.weight_decay, beta_2=0.98, epsilon=1e-8, global_clipnorm=1.0
    )
    optimizer.exclude_from_weight_decay(
        [
            weight
            for weight in model.trainable_weights
            if weight.name in ("bias", "gamma", "beta", "scale")
        ]
    )
    return optimizer


def _with_progress(batches: Batches | AudioBatches, steps: int) -> Iterator[dict[str, np.ndarray]]:
    """Tells the loss how far the run is. As an input it needs no state, and no new compilation."""
    for step, batch in enumerate(batches):
        yield batch | {"progress": np.full(len(batch["target"]), step / steps, "float32")}


class _Monitor(keras.callbacks.Callback):
    """Shows progress, validates, keeps the best weights, and stops at the last step."""

    def __init__(
        self,
        stored: StoredModel,
        steps: int,
        validate: Callable[[], float],
        metric: str,
        output_dir: Path,
        bar: Progress,
    ) -> None:
        super().__init__()
        self.stored = stored
        self.steps = steps
        self.validate = validate
        self.metric = metric
        self.checkpoint = output_dir / CHECKPOINT
        self.bar = bar
        self.task = bar.add_task("Compiling", total=steps)
        self.step = 0
        self.started = time.monotonic()
        self.sign = -1 if metric in _ERROR_RATES else 1
        self.best_score = -self.sign * math.inf
        self.best_weights: list[Any] = []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.step += 1
        loss = float(logs["loss"])
        if not math.isfinite(loss):
            kept = (
                f" (the best weights so far are in {self.checkpoint})" if self.best_weights else ""
            )
            raise ZooError(f"the loss is {loss} at step {self.step}; lower --learning_rate{kept}")
        self.bar.update(self.task, completed=self.step, description=f"Training, loss {loss:.3f}")
        if self.step == self.steps:
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        score = self.validate()
        # On a tie the later weights win: early in a run every score may be zero.
        if self.sign * score >= self.sign * self.best_score:
            self.best_score, self.best_weights = score, self.model.get_weights()
            self.stored.save(self.checkpoint, overwrite=True)
        logger.info(
            f"step {self.step}/{self.steps}  loss {logs['loss']:.3f}  validation {self.metric} "
            f"{score:.2f}  {(time.monotonic() - self.started) / 60:.1f} min"
        )
