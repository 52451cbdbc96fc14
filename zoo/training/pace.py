"""Estimates a run's duration: from its FLOPs before it starts, then from its step times."""

import collections
import logging
import math
import statistics
import time
from collections.abc import Hashable, Set
from typing import Any

from keras import tree

from zoo._core.cores import cpu_threads
from zoo._core.progress import format_duration
from zoo.config import ModelConfig
from zoo.models.base import Model
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

_FLOPS_PER_CORE = 2e10  # what XLA achieves, to within a factor of three
_LONG_RUN_SECONDS = 3600


def warn_if_long(
    model: Model, batch: dict[str, Any], settings: TrainingSettings, steps: int
) -> None:
    """Warns of a long CPU run at once. Timing steps must wait minutes for them to compile."""
    config, source = model.config, batch["source"]
    source_length = math.prod(tree.flatten(source)[0].shape[:2])  # summed over the batch
    if isinstance(config, ModelConfig) and config.source == "audio":
        rows, samples = source[0].shape
        source_length = rows * config.frames(config.max_samples if config.pad_audio else samples)
    tokens = (source_length + batch["target"].size) / 2  # Each half of the model sees one side.
    passes = steps * settings.accumulate * (2 if settings.r_drop else 1)
    seconds = 6 * model.count_params() * tokens * passes / (_FLOPS_PER_CORE * cpu_threads())
    if seconds > _LONG_RUN_SECONDS:
        logger.warning(
            f"with no GPU this run may take around {format_duration(seconds)}; "
            "--steps shortens it, and --max_minutes pauses it"
        )


class TimeEstimate:
    """A run's progress and remaining time, estimated from the steps that compiled nothing."""

    def __init__(self, step: int, steps: int) -> None:
        self.step = step
        self.steps = steps
        self.loss = math.nan
        self.validating = False
        self._started = time.monotonic()
        self._seconds = collections.deque[float](maxlen=101)
        self._compiled: set[Hashable] = set()

    def restart_clock(self) -> None:
        """Starts the next update's clock, so that validating and saving do not count."""
        self._started = time.monotonic()

    def stepped(self, step: int, loss: float, shapes: Set[Hashable]) -> None:
        """Records an update. `shapes` are its batch shapes; XLA compiles for each new shape."""
        now = time.monotonic()
        if shapes <= self._compiled:
            self._seconds.append(now - self._started)
        self._compiled.update(shapes)
        self.step, self.loss = step, loss
        self._started = now

    @property
    def left(self) -> str:
        """The time that is left, in words, or "" until a few updates have been timed."""
        seconds = list(self._seconds)  # Another thread may be adding to them.
        if len(seconds) < 3:
            return ""
        left = statistics.median_low(seconds) * (self.steps - self.step)
        return f"about {format_duration(left)} of training left"

    def __str__(self) -> str:
        where = f"at step {self.step:,} of {self.steps:,}"
        if self.validating:
            return f"{where}: validating"
        if self.step == self.steps:
            return f"{where}: finishing"
        if not self.left:
            return f"{where}: compiling the first steps"
        return f"{where}: loss {self.loss:.3f}, {self.left}"
