"""What all our models share: they add their own loss, and save as plain values."""

import dataclasses
import inspect
from typing import Any

import keras
from keras import ops, tree

from zoo import distribution, internals
from zoo.backend import Tensor
from zoo.errors import UnavailableError
from zoo.models.losses import Objective

_METRICS = ("metrics", "weighted_metrics")


class Model(keras.Model):
    """A subclass defines `_loss` and `architecture`.

    Besides `"source"` and `"target"`, a batch may have `"progress"` (`[batch]`, from 0 to 1 over a
    run), and `"weight"` (`[batch]`), whose mean scales the loss.
    """

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)  # A waveform must keep its precision.
        self.config = config
        self.objective, self._has_metrics = Objective(), False

    def compile(
        self,
        *args: Any,
        label_smoothing: float = 0.0,
        r_drop: float = 0.0,
        ctc_weight: float = 0.3,
        **kwargs: Any,
    ) -> None:
        """As in Keras, with settings for the model's own loss. Metrics count only real tokens.

        Args:
            label_smoothing: the share of each label's probability to spread over all of them.
            r_drop: run each batch twice, with different dropout, and add this weight times the
                two predictions' symmetric KL divergence.
            ctc_weight: the share of the loss that comes from the CTC head, if there is one.
        """
        self.objective = Objective(label_smoothing, r_drop, ctc_weight)
        given = inspect.signature(keras.Model.compile).bind(self, *args, **kwargs).arguments
        # Only weighted metrics can be told to leave padding out.
        metrics = [x for name in _METRICS for x in tree.flatten(given.pop(name, None)) if x]
        keras.Model.compile(**given, weighted_metrics=metrics or None)
        self._has_metrics = bool(metrics)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """As in Keras. With no `y`, metrics compare `y_pred` with the real targets in `x`."""
        if y is None and self._has_metrics:
            y, real = self._predicted(ops.cast(x["target"], "int32"))
            sample_weight = ops.cast(real, "float32")
        return super().compute_metrics(x, y, y_pred, sample_weight)

    def call(self, inputs: dict[str, Tensor], training: bool | None = None) -> Tensor:
        source, target = inputs["source"], ops.cast(inputs["target"], "int32")
        batch_size = ops.shape(target)[0]
        progress = _mean_of(inputs, "progress", 0.0)
        objective = dataclasses.replace(self.objective, training=bool(training), progress=progress)
        if objective.paired:
            source, target = tree.map_structure(lambda x: ops.concatenate([x, x]), (source, target))
        with internals.passing_on(self, training):
            loss, logits = distribution.compiled_in_replica(self._loss, objective)(source, target)
        self.add_loss(loss * _mean_of(inputs, "weight", 1.0))
        return logits[:batch_size]

    def _loss(self, objective: Objective, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the logits that it came from."""
        raise NotImplementedError

    def _predicted(self, target: Tensor) -> tuple[Tensor, Tensor]:
        """The class that each slot of the logits should give, and whether the slot counts."""
        raise NotImplementedError

    def architecture(self) -> dict[str, Any]:
        """What `from_config` needs, as JSON values."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self) | self.architecture()

    def get_compile_config(self) -> dict[str, Any]:
        loss = {
            name: getattr(self.objective, name)
            for name in ("label_smoothing", "r_drop", "ctc_weight")
        }
        return super().get_compile_config() | loss if self.compiled else {}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this step for any model with a `compile` of its own.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)


def find_block(name: str, base: type) -> type:
    """Looks only among classes that the running program has registered: it imports nothing."""
    block = keras.saving.get_registered_object(name)
    if not (isinstance(block, type) and issubclass(block, base)):
        raise UnavailableError(
            f"the model uses the block {name!r}: decorate that class with "
            "@keras.saving.register_keras_serializable() and import it first (--import MODULE)"
        )
    return block


def is_ours(block: type) -> bool:
    """A user's subclass may hold layers that make their weights only when first called."""
    return block.__module__.startswith("zoo.")


def _mean_of(inputs: dict[str, Tensor], name: str, default: float) -> Tensor:
    return ops.mean(ops.cast(inputs[name], "float32")) if name in inputs else default
