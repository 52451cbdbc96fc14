"""Every private name of Keras, KerasHub and TensorFlow that we use, since nothing public serves.

A new release of one of them can break this module, and should break no other. Names are looked up
when they are needed, so that one which has moved fails only its own feature.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import keras

from zoo._core.errors import ZooError

# The attributes in which Keras's layers keep their parts, and our names for them.
PART_NAMES = {
    "_kernel": "kernel",
    "_embeddings": "embeddings",
    "_query_dense": "query",
    "_key_dense": "key",
    "_value_dense": "value",
    "_output_dense": "output",
}


def attached_mask(tensor: Any) -> Any:
    """Returns the mask that an earlier layer attached to `tensor`, or None."""
    from keras.src.backend.common.masking import get_keras_mask

    return get_keras_mask(tensor)


def layers_in(model: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Returns the model and every layer inside it."""
    return model._flatten_layers()


def attention_dropout(layer: keras.layers.MultiHeadAttention) -> keras.layers.Dropout:
    """Returns the layer's own dropout. A new one would add a seed to what checkpoints hold."""
    return layer._dropout_layer


def attention_part_options(layer: keras.layers.MultiHeadAttention) -> dict[str, Any]:
    """Returns the dtype, regularisers, constraints and fresh initialisers for a projection."""
    return layer._get_common_kwargs_for_sublayer()


def give_attention_parts(layer: keras.layers.MultiHeadAttention, **parts: Any) -> None:
    """Stands in for the layer's `build`: sets its projections (see `PART_NAMES`) and dropout."""
    for attribute, name in PART_NAMES.items():
        if name in parts:
            setattr(layer, attribute, parts[name])
    layer._dropout_layer = keras.layers.Dropout(layer.dropout, dtype=layer.dtype_policy)


def int8_scale(layer: Any) -> Any:
    """Returns the divisor that dequantises a layer's weight, shaped to broadcast against it."""
    if hasattr(layer, "embeddings_scale"):
        return layer.embeddings_scale.numpy()[:, None]
    adjusted = getattr(layer, "_adjust_scale_for_dequant", lambda scale: scale)
    return keras.ops.convert_to_numpy(adjusted(layer.kernel_scale))


@contextlib.contextmanager
def propagate_training(model: keras.Model, training: bool | None) -> Iterator[None]:
    """Hands `training` to every layer that is called inside. `__call__` does that by itself, but on
    JAX `fit` goes straight to `call`, and dropout would silently stay off."""
    model._get_call_context().set_value("training", training)
    try:
        yield
    finally:
        model._maybe_reset_call_context()


def has_compiled_metrics(model: keras.Model) -> bool:
    return model._compile_metrics is not None


def update_compiled_metrics(
    model: keras.Model, labels: Any, logits: Any, counted: Any, weighted: Any
) -> None:
    """Updates `metrics` with the weights `counted`, and `weighted_metrics` with `weighted`.

    Keras gives `metrics` no weights at all, so they would count the padding.
    """
    compiled = model._compile_metrics
    if not compiled.built:
        compiled.build(labels, logits)
    groups = ((compiled._flat_metrics, counted), (compiled._flat_weighted_metrics, weighted))
    for group, weights in groups:
        for metrics in filter(None, group):
            metrics.update_state(labels, logits, sample_weight=weights)


class ChecksBatches:
    """Lets a model wrap each step of `fit`, `evaluate` and `predict`, outside XLA.

    Keras has no public hook that sees a batch's values: `train_step` is compiled, and callbacks
    are not shown the data.
    """

    _before_each_step: Callable[[Callable[..., Any]], Callable[..., Any]]
    _around_steps: Callable[[Callable[..., Any]], Callable[..., Any]]

    def _autoconvert_optionals(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """Only TensorFlow's trainer calls this, on each compiled step."""
        return super()._autoconvert_optionals(self._before_each_step(step))  # type: ignore[misc]

    def _make_function(self, step: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        make = super()._make_function  # type: ignore[misc]
        if keras.backend.backend() == "jax":
            return make(_keeping_jax_state(self, self._before_each_step(step)), **options)
        return self._around_steps(make(step, **options))

    def make_predict_function(self, force: bool = False) -> None:
        """As in Keras, where `force` replaces the function that is already made."""
        is_new = force or self.predict_function is None  # type: ignore[has-type]
        super().make_predict_function(force)  # type: ignore[misc]
        if is_new and keras.backend.backend() == "tensorflow":
            self.predict_function = self._around_steps(self.predict_function)  # type: ignore[has-type]


def _keeping_jax_state(model: Any, step: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a step to restore the weights on a `ZooError`: Keras detaches them while JAX runs."""
    weights = ("trainable_variables", "non_trainable_variables")
    names_by_count = {
        2: weights,  # in `predict`
        3: (*weights, "metrics_variables"),  # in `evaluate`
        4: (*weights, "optimizer_variables", "metrics_variables"),  # in `fit`
    }

    def run(state: tuple[Any, ...], data: Any) -> Any:
        try:
            return step(state, data)
        except ZooError:
            model._jax_state = dict(zip(names_by_count[len(state)], state, strict=True))
            model._jax_state_synced = False
            model.jax_state_sync()
            raise

    return run


class SumsBeforeClipping:
    """Makes an optimiser clip the gradients that `summed` returns, and skip its own all-reduce."""

    summed: Callable[[list[Any]], list[Any]]

    def _clip_gradients(self, grads: list[Any]) -> list[Any]:
        return super()._clip_gradients(self.summed(grads))  # type: ignore[misc]

    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        return grads_and_vars


def preset_class_name(preset: str) -> str:
    """Returns the class name of a KerasHub preset's backbone, without downloading its weights."""
    from keras_hub.src.utils.preset_utils import get_preset_loader

    return get_preset_loader(preset).check_backbone_class().__name__


def in_xla_function() -> bool:
    import tensorflow as tf

    return tf.__internal__.get_enclosing_xla_context() is not None


def converter_error() -> type[Exception]:
    """Returns the exception that LiteRT's converter raises for a graph that it cannot convert."""
    from tensorflow.lite.python.convert_phase import ConverterError

    return ConverterError


def build_uninitialised(make: Callable[[], Any]) -> Any:
    """Returns the model that `make` builds. Its weights take no memory until `fill` sets them."""
    from keras.src.backend.common import global_state

    try:
        with keras.StatelessScope(initialize_variables=False):
            model = make()
    finally:
        global_state.set_global_attribute("uninitialized_variables", [])
    weights = set(map(id, model.weights))
    for variable in model.variables:
        if id(variable) not in weights:  # Random seeds are not loaded, so they need values now.
            variable._deferred_initialize()
    return model


def fill(variable: Any, value: Any) -> None:
    if variable._value is None:
        variable._initialize(keras.ops.convert_to_tensor(value))
        variable._initializer = None
    else:
        variable.assign(value)
