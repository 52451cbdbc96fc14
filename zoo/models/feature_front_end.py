"""The front end for any series of vectors, and the base of a user's own."""

from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor
from zoo.config import ModelConfig
from zoo.layers.base import register


@register
class FeatureFrontEnd(keras.layers.Layer):
    """Projects each step of a series to the model's width. Override `call` to do more.

    Args:
        config: the model's, with `source="features"`.

    Call arguments:
        values: `[batch, steps, num_features]`, which is 0 at padding.
        mask: `[batch, steps]`, False at padding.

    Returns:
        States `[batch, length, hidden_dim]` and their mask, no longer than the input.
    """

    def __init__(self, config: ModelConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config
        self.projection = keras.layers.Dense(config.hidden_dim, dtype=self.dtype_policy)

    def build(self, input_shape: Shape | None = None) -> None:
        """Its layers make their weights when `Seq2Seq` first calls it."""

    def call(self, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.projection(values), mask


def masked(values: Tensor, lengths: Tensor, num_features: int) -> tuple[Tensor, Tensor]:
    """From a source to what the front end takes, whose last size is then known in any trace."""
    rows, steps = ops.shape(values)[:2]
    values = ops.reshape(ops.cast(values, "float32"), (rows, steps, num_features))
    mask = ops.arange(steps, dtype="int32") < ops.cast(lengths, "int32")[:, None]
    return ops.where(mask[..., None], values, 0.0), mask
