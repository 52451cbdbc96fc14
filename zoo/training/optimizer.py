"""Compiles a model for a run: with AdamW and one of two schedules, or as the user has asked."""

import logging
from collections.abc import Callable
from typing import Any, TypeAlias

import keras
from keras import ops

from zoo._core import distribution
from zoo._core.backend import Tensor
from zoo._core.errors import ZooError
from zoo.layers.base import register
from zoo.models.base import LOSS_SETTINGS, Model
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

Schedule: TypeAlias = keras.optimizers.schedules.LearningRateSchedule
Optimizer: TypeAlias = keras.optimizers.Optimizer
# An optimiser, Keras's name for one, or a function from the run's schedule to one.
OptimizerChoice: TypeAlias = Optimizer | str | Callable[[Schedule], Optimizer]

_RATE_SETTINGS = ("learning_rate", "warmup_steps", "schedule")
_NOT_DECAYED = ("bias", "gamma", "beta", "scale")


@register
class InverseSquareRoot(keras.optimizers.schedules.LearningRateSchedule):
    """Warms up linearly to `peak`, then decays as 1 / √step (Vaswani et al. 2017, section 5.3)."""

    def __init__(self, peak: float, warmup_steps: int) -> None:
        self.peak = peak
        self.warmup_steps = warmup_steps

    def __call__(self, step: Tensor) -> Tensor:
        share = (ops.cast(step, "float32") + 1) / max(self.warmup_steps, 1)
        return self.peak * ops.minimum(share, ops.rsqrt(share))

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "warmup_steps": self.warmup_steps}


def compile_for_run(
    model: Model,
    settings: TrainingSettings,
    optimizer: OptimizerChoice | None = None,
    jit_compile: bool | None = None,
) -> None:
    """Compiles `model` with the user's own `compile` arguments, and `settings` for the rest.

    `optimizer` and `jit_compile` override the `compile` arguments of the same names.
    """
    user_args = model.compile_arguments
    arguments = dict(user_args) | _loss_settings(model, settings)
    if arguments.get("steps_per_execution", 1) != 1:
        raise ZooError("train must see every step; compile the model without steps_per_execution")
    if settings.accumulate > 1 and distribution.is_mirrored():
        raise ZooError(
            "Keras cannot accumulate gradients under MirroredStrategy; "
            "drop --accumulate, or set KERAS_BACKEND=jax"
        )

    if optimizer is None:
        optimizer = user_args.get("optimizer")
    if optimizer is None:
        arguments["optimizer"] = make_optimizer(settings, model)
    else:
        arguments["optimizer"] = _users_optimizer(optimizer, settings)

    if jit_compile is None:
        jit_compile = user_args.get("jit_compile") is not False and not user_args.get("run_eagerly")
    # XLA cannot compile a whole mirrored step. With "auto" the model compiles each replica's pass.
    arguments["jit_compile"] = "auto" if jit_compile and distribution.is_mirrored() else jit_compile

    model.compile(**arguments)
    model.compile_arguments = user_args  # A later run must not take our choices for the user's.
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)


def describe(optimizer: Optimizer) -> dict[str, Any]:
    """Returns what a checkpoint records of an optimiser. Call it before the run's first step."""
    inner = _unwrapped(optimizer)
    rate = inner.get_config()["learning_rate"]
    # A schedule is not part of the optimiser's state, so a change to it needs no record.
    return {"class": type(inner).__name__, "rate": rate if isinstance(rate, float) else None}


def check_schedule_is_unused(optimizer: Optimizer) -> None:
    """Refuses a used schedule for a new run, since a finished schedule trains at a rate of 0."""
    steps = int(ops.convert_to_numpy(_unwrapped(optimizer).iterations))
    if steps and describe(optimizer)["rate"] is None:
        raise ZooError(
            f"the optimiser is {steps:,} steps into its schedule, but this run starts at step 0; "
            "compile the model with a new optimiser, or pass one to train"
        )


def _unwrapped(optimizer: Optimizer) -> Optimizer:
    is_wrapper = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
    return optimizer.inner_optimizer if is_wrapper else optimizer


def _loss_settings(model: Model, settings: TrainingSettings) -> dict[str, float]:
    """Returns each loss setting from `compile` or `settings`, and refuses a conflict."""
    user_args = dict(model.compile_arguments)
    defaults = TrainingSettings()
    chosen = {}
    if user_args.get("loss") is not None:
        logger.info("Training with the loss that the model was compiled with, and no smoothing")
        user_args["label_smoothing"] = 0.0
    for name in LOSS_SETTINGS:
        value = getattr(settings, name)
        chosen[name] = user_args.get(name, value)
        if value not in (chosen[name], getattr(defaults, name)):
            raise ZooError(
                f"{name} is {chosen[name]} as the model was compiled, but {value} in the "
                "settings; make them agree"
            )
    return chosen


def _users_optimizer(choice: OptimizerChoice, settings: TrainingSettings) -> Optimizer:
    unused = ["weight_decay"]
    if isinstance(choice, Optimizer | str):
        optimizer = keras.optimizers.get(choice)
        unused += _RATE_SETTINGS
    else:
        optimizer = choice(make_schedule(settings))
    inner = _unwrapped(optimizer)
    if (inner.gradient_accumulation_steps or 1) != settings.accumulate:
        raise ZooError(
            f"accumulate is {settings.accumulate}, but the optimiser's gradient_accumulation_steps "
            f"is {inner.gradient_accumulation_steps}; make them agree"
        )
    if inner.use_ema:
        # Keras would copy the average over the weights at every checkpoint.
        raise ZooError("train does not support use_ema; average the best checkpoints (--average)")
    logger.info(f"Optimising with {type(inner).__name__}")
    defaults = TrainingSettings()
    if changed := [name for name in unused if getattr(settings, name) != getattr(defaults, name)]:
        logger.warning(f"your optimiser has its own values, in place of {', '.join(changed)}")
    return optimizer


def make_schedule(settings: TrainingSettings) -> Schedule:
    warmup = settings.warmup_steps
    if warmup is None:
        warmup = min(settings.steps // 8, 2000)
    if settings.schedule == "inverse_sqrt":
        return InverseSquareRoot(settings.learning_rate, warmup)
    return keras.optimizers.schedules.CosineDecay(
        initial_learning_rate=settings.learning_rate / (warmup + 1),
        warmup_target=settings.learning_rate if warmup else None,
        warmup_steps=warmup,
        decay_steps=max(settings.steps - warmup, 1),
    )


def make_optimizer(settings: TrainingSettings, model: keras.Model) -> Optimizer:
    """Returns the default optimiser: AdamW with gradient clipping."""
    adamw = distribution.AdamW if distribution.is_mirrored() else keras.optimizers.AdamW
    optimizer = adamw(
        make_schedule(settings),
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
