"""One table that turns tokens into vectors and vectors into logits (Vaswani et al. 2017, 3.4)."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor, dot_rows, is_compiling_with_xla
from zoo.layers.base import Layer, register


@register
class TokenEmbedding(Layer):
    """Embeds `inputs`, ids `[batch, length]`; with `reverse=True`, turns states into logits.

    States are `[batch, length, hidden_dim]`, and logits are `[batch, length, vocabulary_size]`.

    Args:
        vocabulary_size, hidden_dim: the shape of the table.
        scale: multiply the embeddings by √hidden_dim.
        tie_output: use the same table for logits, rather than a second one.
        scale_output: divide the states by √hidden_dim before taking logits.
        mask_zero: attach a Keras mask that hides id 0.
        output_bias: add a learned number to each token's logit.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> embedding = layers.TokenEmbedding(vocabulary_size=100, hidden_dim=8)
        >>> states = embedding(ops.array([[5, 6, 2]]))
        >>> tuple(states.shape), tuple(embedding(states, reverse=True).shape)
        ((1, 3, 8), (1, 3, 100))
    """

    def __init__(
        self,
        vocabulary_size: int,
        hidden_dim: int,
        scale: bool = True,
        tie_output: bool = True,
        scale_output: bool = False,
        mask_zero: bool = False,
        output_bias: bool = False,
        **kwargs: Any,
    ) -> None:
        # Autocast would round ids that arrive as floats.
        super().__init__(autocast=False, **kwargs)
        self.vocabulary_size = vocabulary_size
        self.hidden_dim = hidden_dim
        self.scale = scale
        self.tie_output = tie_output
        self.scale_output = scale_output
        self.mask_zero = mask_zero
        self.output_bias = output_bias

    def build(self, inputs_shape: Shape | None = None) -> None:
        self.table = self._add_table("table")
        if not self.tie_output:
            self.output_table = self._add_table("output_table")
        if self.output_bias:
            self.bias = self.add_weight(
                (self.vocabulary_size,), "zeros", autocast=False, name="bias"
            )

    def call(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if reverse:
            return self.output_projection()(inputs)
        vectors = ops.take(self.table, ops.cast(inputs, "int32"), axis=0)
        vectors = ops.cast(vectors, self.compute_dtype)
        return vectors * self.hidden_dim**0.5 if self.scale else vectors

    def output_projection(self) -> Callable[[Tensor], Tensor]:
        """Returns a function from states to logits. Call this outside loops, to transpose once."""
        table = ops.cast(self.table if self.tie_output else self.output_table, self.compute_dtype)
        # A plain graph multiplies a batch faster by a transposed copy; XLA gains nothing from one.
        kernel = None if is_compiling_with_xla() else ops.transpose(table)

        def project(states: Tensor) -> Tensor:
            flat = ops.reshape(ops.cast(states, self.compute_dtype), (-1, self.hidden_dim))
            if self.scale_output:
                flat *= self.hidden_dim**-0.5
            logits = dot_rows(flat, table) if kernel is None else ops.matmul(flat, kernel)
            logits = ops.cast(logits, "float32")
            if self.output_bias:
                logits += self.bias
            return ops.reshape(logits, (*ops.shape(states)[:-1], self.vocabulary_size))

        return project

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        # Rank separates ids from states. The dtype cannot: a `keras.Input` is float by default.
        if self.mask_zero and len(inputs.shape) <= 2:
            return ops.not_equal(inputs, 0)
        return previous_mask

    def _add_table(self, name: str) -> keras.Variable:
        # Never autocast: a lookup would then convert the whole table to take a few rows.
        return self.add_weight(
            shape=(self.vocabulary_size, self.hidden_dim),
            initializer=keras.initializers.RandomNormal(stddev=self.hidden_dim**-0.5),
            autocast=False,
            name=name,
        )
