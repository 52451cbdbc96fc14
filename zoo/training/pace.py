"""Says how long a run will take: roughly before it starts, and then by its own steps."""

import collections
import logging
import math
import statistics
import time
from collections.abc import Hashable, Set
from typing import Any

from keras import tree

from zoo._core.progress import spelt
from zoo.inference.engine import cpu_threads
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

_FLOPS_A_CORE = 2e10  # what XLA gets from one, within a factor of three
_LONG = 3600  # seconds


def warn_if_long(model: Any, batch: dict[str, Any], settings: TrainingSettings, steps: int) -> None:
    """For a CPU. The first steps cannot tell so soon, since compiling them takes minutes."""
    config, source = model.config, batch["source"]
    read = math.prod(tree.flatten(source)[0].shape[:2])
    if getattr(config, "source", None) == "audio":
        rows, samples = source[0].shape
        read = rows * config.frames(config.max_samples if config.pad_audio else samples)
    slots = (read + batch["target"].size) / 2  # Each half of the model sees one side.
    passes = steps * settings.accumulate * (2 if settings.r_drop else 1)
    seconds = 6 * model.count_params() * slots * passes / (_FLOPS_A_CORE * cpu_threads())
    if seconds > _LONG:
        logger.warning(
            f"with no GPU this run may take around {spelt(seconds)}; "
            "--steps shortens it, and --max_minutes pauses it"
        )


class TimeEstimate:
    """Where a run stands. The estimate counts only updates in which nothing was compiled."""

    def __init__(self, step: int, steps: int) -> None:
        self.step, self.steps, self.loss, self.validating = step, steps, math.nan, False
        self._started = time.monotonic()
        self._seconds = collections.deque[float](maxlen=101)
        self._compiled: set[Hashable] = set()

    def resume(self) -> None:
        """Starts the next update's clock, so that validating and saving do not count."""
        self._started = time.monotonic()

    def stepped(self, step: int, loss: float, shapes: Set[Hashable]) -> None:
        """`shapes` are those of the update's batches. XLA compiles again for each new one."""
        now = time.monotonic()
        if shapes <= self._compiled:
            self._seconds.append(now - self._started)
        self._compiled.update(shapes)
        self.step, self.loss, self._started = step, loss, now

    @property
    def left(self) -> str:
        """The time that is left, in words, or "" until a few updates have been timed."""
        seconds = list(self._seconds)  # Another thread may be adding to them.
        if len(seconds) < 3:
            return ""
        left = statistics.median_low(seconds) * (self.steps - self.step)
        return f"about {spelt(left)} of training left"

    def __str__(self) -> str:
        where = f"at step {self.step:,} of {self.steps:,}"
        if self.validating:
            return f"{where}: validating"
        if not self.left:
            return f"{where}: compiling the first steps"
        return f"{where}: loss {self.loss:.3f}, {self.left}"
