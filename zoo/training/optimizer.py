"""AdamW, and the two schedules for its rate."""

from typing import Any

import keras
from keras import ops

from zoo import distribution
from zoo.backend import Tensor
from zoo.errors import ZooError
from zoo.layers.base import register
from zoo.training.settings import TrainingSettings

_NOT_DECAYED = ("bias", "gamma", "beta", "scale")


@register
class InverseSquareRoot(keras.optimizers.schedules.LearningRateSchedule):
    """Rises in a line to `peak`, then falls as 1 / √step (Vaswani et al. 2017, section 5.3)."""

    def __init__(self, peak: float, warmup_steps: int) -> None:
        self.peak = peak
        self.warmup_steps = warmup_steps

    def __call__(self, step: Tensor) -> Tensor:
        share = (ops.cast(step, "float32") + 1) / max(self.warmup_steps, 1)
        return self.peak * ops.minimum(share, ops.rsqrt(share))

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "warmup_steps": self.warmup_steps}


def make_optimizer(settings: TrainingSettings, model: keras.Model) -> keras.optimizers.Optimizer:
    if settings.accumulate > 1 and distribution.is_mirrored():
        raise ZooError(
            "Keras cannot accumulate gradients under MirroredStrategy; "
            "drop --accumulate, or set KERAS_BACKEND=jax"
        )
    warmup = settings.warmup_steps
    if warmup is None:
        warmup = min(settings.steps // 8, 2000)
    if settings.schedule == "inverse_sqrt":
        schedule = InverseSquareRoot(settings.learning_rate, warmup)
    else:
        schedule = keras.optimizers.schedules.CosineDecay(
            initial_learning_rate=settings.learning_rate / (warmup + 1),
            warmup_target=settings.learning_rate if warmup else None,
            warmup_steps=warmup,
            decay_steps=max(settings.steps - warmup, 1),
        )
    optimizer = (distribution.AdamW if distribution.is_mirrored() else keras.optimizers.AdamW)(
        schedule,
        weight_decay=settings.weight_decay,
        beta_2=0.98,
        epsilon=1e-8,
        global_clipnorm=1.0,
        gradient_accumulation_steps=settings.accumulate if settings.accumulate > 1 else None,
    )
    optimizer.exclude_from_weight_decay(
        [weight for weight in model.trainable_weights if weight.name in _NOT_DECAYED]
    )
    needs_scaling = distribution.is_mirrored() and model.dtype_policy.name == "mixed_float16"
    return distribution.LossScaler(optimizer) if needs_scaling else optimizer
