"""The base of our trainable models, which add their own loss and save their config as JSON."""

import dataclasses
import inspect
import logging
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from zoo._core import backend, distribution, private_apis
from zoo._core.backend import Tensor
from zoo._core.errors import UnavailableError, ZooError
from zoo.models import batch_checks
from zoo.models.losses import Objective, as_token_loss

logger = logging.getLogger(__name__)

LOSS_SETTINGS = ("label_smoothing", "r_drop", "ctc_weight")


class Model(private_apis.ChecksBatches, keras.Model):
    """A subclass defines `_loss`, `_predicted`, `_id_limits`, `_num_classes` and `architecture`.

    Besides `"source"` and `"target"`, a batch may have `"progress"` (`[batch]`, from 0 to 1 over a
    run), and `"weight"` (`[batch]`), which multiplies each row's loss as `sample_weight` does.
    """

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)  # A waveform must keep its precision.
        self.config = config
        self.objective = Objective()
        # What the user passed to `compile`, which `training.train` keeps. It is a read-only view
        # because Keras would track, and save, the contents of a plain dict.
        self.compile_arguments: Mapping[str, Any] = MappingProxyType({})
        self._allows_xla = True

    def compile(
        self,
        *args: Any,
        label_smoothing: float | None = None,
        r_drop: float | None = None,
        ctc_weight: float | None = None,
        **kwargs: Any,
    ) -> None:
        """As in Keras, with settings for the model's own loss. Metrics count only real tokens.

        A `loss` replaces the cross-entropy of each token. It takes the labels `[batch, slots]` and
        the logits `[batch, slots, classes]`, and returns `[batch, slots]`.

        Args:
            label_smoothing: the share of each label's probability to spread over all of them.
            r_drop: run each batch twice, with different dropout, and add this weight times the
                two predictions' symmetric KL divergence.
            ctc_weight: the share of the loss that comes from the CTC head, if there is one. The
                default is 0.3.
        """
        given = _as_keywords(keras.Model.compile, args, kwargs)
        values = zip(LOSS_SETTINGS, (label_smoothing, r_drop, ctc_weight), strict=True)
        settings: dict[str, Any] = {name: value for name, value in values if value is not None}
        if given.get("loss_weights") is not None:
            raise ZooError(
                "loss_weights does not apply to a model with one output; "
                "scale your loss itself, or set ctc_weight or r_drop"
            )
        loss = given.get("loss")
        token_loss = None
        if loss is not None:
            if label_smoothing:
                raise ZooError(
                    "label_smoothing is part of the token loss that `loss` replaces; "
                    "leave it out, or smooth the labels in your loss"
                )
            token_loss = as_token_loss(loss, self._num_classes())
        # Keras is not given the loss: it would add it to ours, and count the padding.
        super().compile(**(given | {"loss": None}))
        self.loss = loss
        self.objective = Objective(**settings, custom_loss=token_loss)
        self.compile_arguments = MappingProxyType(given | settings)
        self._allows_xla = given.get("jit_compile") is not False and not self.run_eagerly

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. The labels are the batch's `"target"`, and weights are for whole rows."""
        given = _with_weights_kept(_as_keywords(keras.Model.fit, args, kwargs))
        if isinstance(given.get("validation_data"), tuple | list):
            triple = keras.utils.unpack_x_y_sample_weight(given["validation_data"])
            named = dict(zip(("x", "y", "sample_weight"), triple, strict=True))
            given["validation_data"] = tuple(_with_weights_kept(named).values())
        return super().fit(**given)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. The labels are the batch's `"target"`, and weights are for whole rows."""
        return super().evaluate(
            **_with_weights_kept(_as_keywords(keras.Model.evaluate, args, kwargs))
        )

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras, with the batch and the weights that `fit` takes."""
        given = _as_keywords(keras.Model.train_on_batch, args, kwargs)
        return super().train_on_batch(**_with_weights_kept(given))

    def test_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras, with the batch and the weights that `evaluate` takes."""
        given = _as_keywords(keras.Model.test_on_batch, args, kwargs)
        return super().test_on_batch(**_with_weights_kept(given))

    def train_step(self, *args: Any) -> Any:
        """As in Keras. `call` makes the loss, so the weights move into the batch."""
        *state, data = args  # Only JAX passes a state.
        return super().train_step(*state, _with_weights_in_batch(data))

    def test_step(self, *args: Any) -> Any:
        """As in Keras. `call` makes the loss, so the weights move into the batch."""
        *state, data = args
        return super().test_step(*state, _with_weights_in_batch(data))

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """As in Keras: the sum of the losses that the call on `x` added.

        `y`, `y_pred` and `sample_weight` serve only a classifier or a tagger that is given a bare
        source, which adds no loss of its own.
        """
        if x is None or isinstance(x, dict):
            if sample_weight is not None:
                raise ZooError(
                    'the call has already made the loss; put the weights in the batch as "weight"'
                )
            return super().compute_loss(x, training=training)
        if y is None or self.objective.custom_loss is None:
            raise ZooError(
                'give a batch {"source": ..., "target": ...}, or else both y and compile(loss=...)'
            )
        loss = self.objective.custom_loss(y, y_pred, sample_weight)
        return loss + super().compute_loss(x, training=training) if self.losses else loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """As in Keras. Metrics compare `y_pred` with the real targets in the batch `x`."""
        if not isinstance(x, dict):
            return super().compute_metrics(x, y, y_pred, sample_weight)
        if private_apis.has_compiled_metrics(self):
            labels, real = self._predicted(ops.cast(x["target"], "int32"))
            counted = ops.cast(real, "float32")
            weights = _row_weights(x.get("weight"), sample_weight)
            weighted = counted if weights is None else counted * weights[:, None]
            private_apis.update_compiled_metrics(self, labels, y_pred, counted, weighted)
        return self.get_metrics_result()

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. Outside a trace it checks the values of the `inputs` first."""
        # Here and not in `call`, whose errors Keras buries in a description of the arguments.
        parts = self._parts_to_check((inputs,))
        if all(map(backend.has_value, parts.values())):
            self._check_values({name: backend.local_value(x) for name, x in parts.items()})
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: dict[str, Tensor], training: bool | None = None) -> Tensor:
        source, target = inputs["source"], ops.cast(inputs["target"], "int32")
        batch_size = ops.shape(target)[0]
        objective = dataclasses.replace(
            self.objective,
            training=bool(training),
            progress=_mean_of(inputs, "progress", 0.0),
            weights=_row_weights(inputs.get("weight")),
        )
        if objective.paired:
            source, target = tree.map_structure(lambda x: ops.concatenate([x, x]), (source, target))
            if objective.weights is not None:
                objective = dataclasses.replace(objective, weights=ops.tile(objective.weights, [2]))
        with private_apis.propagate_training(self, training):
            compute = distribution.compiled_in_replica(self._loss, objective, xla=self._allows_xla)
            loss, logits = compute(source, target)
        # A user's own compiled loop gets past the checks. XLA would clamp a bad id there, and the
        # loss would look plausible.
        for name, limit in self._id_limits().items():
            ids = ops.cast(inputs[name], "int32")
            is_bad = ((ids < 0) | (ids >= limit)) & ops.not_equal(ids, self.config.pad_id)
            loss += ops.where(ops.any(is_bad), np.nan, 0.0)
        self.add_loss(loss * _mean_of(inputs, distribution.REPLICA_SHARE, 1.0))
        return logits[:batch_size]

    def _parts_to_check(self, data: Any) -> dict[str, Tensor]:
        self._check_form(keras.utils.unpack_x_y_sample_weight(data)[0])
        return batch_checks.parts_to_check(data, self._id_limits())

    def _check_form(self, inputs: Any) -> None:
        batch_checks.check_keys(inputs)

    def _check_values(self, parts: Mapping[str, np.ndarray]) -> None:
        batch_checks.check_values(parts, self._id_limits(), self.config.pad_id)

    def _before_each_step(self, step: Callable[..., Any]) -> Callable[..., Any]:
        return backend.checked_step(step, self._parts_to_check, self._check_values)

    def _around_steps(self, steps: Callable[..., Any]) -> Callable[..., Any]:
        return backend.unwrap_check_errors(steps)

    def _loss(self, objective: Objective, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss, and the logits that it came from."""
        raise NotImplementedError

    def _predicted(self, target: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the label for each position of the logits, and a mask of those that count."""
        raise NotImplementedError

    def _id_limits(self) -> dict[str, int]:
        """Returns the number of valid ids for each key of a batch that holds ids."""
        raise NotImplementedError

    def _num_classes(self) -> int:
        """Returns the width of the logits for a custom token loss, or raises if none applies."""
        raise NotImplementedError

    def architecture(self) -> dict[str, Any]:
        """Returns what `from_config` needs, as JSON values."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self) | self.architecture()

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        settings = {name: getattr(self.objective, name) for name in LOSS_SETTINGS}
        loss = keras.saving.serialize_keras_object(self.loss)
        return super().get_compile_config() | settings | {"loss": loss}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this step for any model with a `compile` of its own.
        arguments = keras.saving.deserialize_keras_object(config)
        try:
            self.compile(**arguments)
        except ZooError as error:
            # A file must open, whatever loss it was saved with.
            logger.warning(f"the saved loss is left out, and the model's own is used: {error}")
            self.compile(**(arguments | {"loss": None, "loss_weights": None}))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)


def find_block(name: str, base: type) -> type:
    """Returns the registered subclass of `base` with this name. It never imports a module."""
    block = keras.saving.get_registered_object(name)
    if not (isinstance(block, type) and issubclass(block, base)):
        raise UnavailableError(
            f"the model uses the block {name!r}: decorate that class with "
            "@keras.saving.register_keras_serializable() and import it first (--import MODULE)"
        )
    return block


def is_builtin_block(block: type) -> bool:
    """Whether this package defines `block`. A user's may create weights only when first called."""
    return block.__module__.startswith("zoo.")


def _as_keywords(method: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments that were passed to one of Keras's methods, all as keywords."""
    given = inspect.signature(method).bind(None, *args, **kwargs).arguments
    del given["self"]
    others = given.pop("kwargs", {})
    return given | others


def _with_weights_kept(given: dict[str, Any]) -> dict[str, Any]:
    """Rewrites `fit`'s arguments so that Keras passes `sample_weight` on to each step."""
    x, y = given.get("x"), given.get("y")
    if given.get("class_weight") is not None and (y is None or isinstance(x, dict)):
        raise ZooError(
            "class_weight does not apply to a batch's target; weight the rows with sample_weight, "
            "or the classes in a loss of your own"
        )
    if not isinstance(x, dict) or given.get("sample_weight") is None:
        return given
    batch_checks.check_keys(x)
    weights = given["sample_weight"]
    if isinstance(weights, list | tuple):
        weights = np.asarray(weights, "float32")
    # Keras drops the weights of data that has no `y`.
    return given | {"y": x["target"] if y is None else y, "sample_weight": weights}


def _with_weights_in_batch(data: Any) -> Any:
    """Folds a step's `(x, y, sample_weight)` into `(batch,)`. Any `y` only repeats the target."""
    x, _, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if not isinstance(x, dict):
        return data
    if sample_weight is None:
        return (x,)
    return (x | {"weight": _row_weights(x.get("weight"), sample_weight)},)


def _row_weights(*factors: Tensor | None) -> Tensor | None:
    """Returns the product `[batch]` of the factors that are not None, or None if all are."""
    product = None
    for factor in factors:
        if factor is not None:
            factor = ops.reshape(ops.cast(factor, "float32"), (-1,))
            product = factor if product is None else product * factor
    return product


def _mean_of(inputs: dict[str, Tensor], name: str, default: float) -> Tensor:
    return ops.mean(ops.cast(inputs[name], "float32")) if name in inputs else default
