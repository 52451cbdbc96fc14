"""The position-wise feed-forward network (Vaswani et al. 2017, section 3.3)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor
from zoo.layers.base import Layer, register


def get_activation(activation: str | Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Any Keras activation, or `"gelu_tanh"`: the approximation of the exact `"gelu"`."""
    if activation == "gelu_tanh":
        return partial(keras.activations.gelu, approximate=True)
    return keras.activations.get(activation)


@register
class FeedForward(Layer):
    """`outer(activation(inner(x)))`, or `outer(activation(gate(x)) * inner(x))` if `gated`.

    It keeps the shape of its `inputs` `[..., dim]`. The inner layers have `intermediate_dim`
    units, and all have biases if `use_bias`.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> swiglu = layers.FeedForward(intermediate_dim=32, activation="silu", gated=True)
        >>> tuple(swiglu(ops.ones((2, 5, 8))).shape)
        (2, 5, 8)
    """

    def __init__(
        self,
        intermediate_dim: int,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        gated: bool = False,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.intermediate_dim = intermediate_dim
        self.activation = get_activation(activation)
        self.gated = gated
        self.use_bias = use_bias

    def build(self, inputs_shape: Shape) -> None:
        hidden_dim = inputs_shape[-1]
        self.inner = self._dense(hidden_dim, self.intermediate_dim, "inner")
        if self.gated:
            self.gate = self._dense(hidden_dim, self.intermediate_dim, "gate")
        self.outer = self._dense(self.intermediate_dim, hidden_dim, "outer")

    def call(self, inputs: Tensor) -> Tensor:
        flat = ops.reshape(inputs, (-1, inputs.shape[-1]))  # 2-D products are faster under XLA.
        if self.gated:
            hidden = self.activation(self.gate(flat)) * self.inner(flat)
        else:
            hidden = self.activation(self.inner(flat))
        return ops.reshape(self.outer(hidden), ops.shape(inputs))

    def _dense(self, input_dim: int, units: int, name: str) -> keras.layers.Dense:
        dense = keras.layers.Dense(
            units, use_bias=self.use_bias, dtype=self.dtype_policy, name=name
        )
        dense.build((None, input_dim))
        return dense
