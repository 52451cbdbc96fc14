"""A layer that counts the tokens in a source, and gives each token its part of the source."""

import math
from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor, resolve_mask
from zoo._core.counting import WINDOW, counts_from, slot_weights, windows
from zoo.layers.base import Layer, register
from zoo.layers.blocks import built


@register
class IntegrateAndFire(Layer):
    """Resamples a sequence to one vector for each output token, by predicted counts.

    Each position predicts how many tokens it yields: its fertility (Gu et al. 2018), which may be
    a fraction. The counts' sum is the output's length. Output slot t is the mean of the positions
    whose running count lies between t and t + 1, weighted by their overlap with that interval
    (continuous integrate-and-fire, Dong and Xu 2020).

    The counts need no alignment to learn. In training, pass the true `lengths`, and add a loss on
    the difference between those and the counts' sum.

    Args:
        initial_count: what each position yields before training.

    Call arguments:
        inputs: `[batch, length, dim]`.
        padding_mask: `[batch, length]`, False at padding.
        lengths: `[batch]`, how many slots to fill; the counts are scaled to fit. By default it is
            the counts' sum, rounded, and at most `num_slots`.
        num_slots: the size of the output's second axis; by default the input's.

    Returns:
        The slots `[batch, num_slots, dim]`, which are 0 past a row's length, and the unscaled
        float32 counts `[batch, length]`, which are 0 at padding.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> resample = layers.IntegrateAndFire(initial_count=0.1)
        >>> slots, counts = resample(ops.ones((1, 50, 8)), lengths=ops.array([4]), num_slots=6)
        >>> tuple(slots.shape), tuple(counts.shape)
        ((1, 6, 8), (1, 50))
    """

    def __init__(self, initial_count: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if initial_count <= 0:
            raise ValueError(f"initial_count must be positive, not {initial_count}")
        self.initial_count = initial_count

    def build(self, inputs_shape: Shape) -> None:
        width = inputs_shape[-1]
        # In float32, since rounding errors add up along the sequence.
        hidden = keras.layers.Dense(width, "relu", dtype="float32")
        self.hidden = built(hidden, (None, None, WINDOW * width))
        inverse_softplus = keras.initializers.Constant(math.log(math.expm1(self.initial_count)))
        logit = keras.layers.Dense(
            1, kernel_initializer="zeros", bias_initializer=inverse_softplus, dtype="float32"
        )
        self.logit = built(logit, (None, None, width))

    def count(self, inputs: Tensor, padding_mask: Tensor) -> Tensor:
        """Returns only the counts `[batch, length]` of `inputs`: 0 where not `padding_mask`."""
        return counts_from(self.logit(self.hidden(windows(inputs, padding_mask))), padding_mask)

    def call(
        self,
        inputs: Tensor,
        padding_mask: Tensor | None = None,
        lengths: Tensor | None = None,
        num_slots: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        mask = resolve_mask(padding_mask, inputs)
        if mask is None:
            mask = ops.ones_like(inputs[..., 0], "bool")
        slots = ops.shape(inputs)[1] if num_slots is None else num_slots
        counts = self.count(inputs, mask)
        if lengths is None:
            lengths = ops.minimum(ops.cast(ops.sum(counts, axis=1) + 0.5, "int32"), slots)
        weights = slot_weights(counts, lengths[:, None], slots)[:, 0]
        inputs = ops.where(mask[..., None], inputs, ops.zeros_like(inputs))
        return ops.matmul(ops.cast(weights, inputs.dtype), inputs), counts

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """The input's mask does not describe the slots, so it stops here."""
