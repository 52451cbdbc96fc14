"""Attention whose heads share keys and values (Ainslie et al. 2023)."""

from typing import Any

import keras
from keras import ops

from zoo._core import private_apis
from zoo._core.backend import Shape, Tensor
from zoo.layers.base import register
from zoo.layers.multi_head_attention import MultiHeadAttention


@register
class GroupedQueryAttention(MultiHeadAttention):
    """`MultiHeadAttention` with fewer key and value heads, and so a smaller KV cache.

    It is called as that layer is, and keeps the shape of its query, `[batch, length, dim]`.

    Args:
        num_heads, key_dim: how many query heads, and the size of each.
        num_key_value_heads: each is shared by a group of consecutive query heads.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> attention = layers.GroupedQueryAttention(num_heads=4, key_dim=2, num_key_value_heads=2)
        >>> tuple(attention(ops.ones((2, 5, 8)), use_causal_mask=True).shape)
        (2, 5, 8)
    """

    def __init__(
        self, num_heads: int, key_dim: int, num_key_value_heads: int, **kwargs: Any
    ) -> None:
        if num_key_value_heads < 1 or num_heads % num_key_value_heads:
            raise ValueError(f"{num_key_value_heads} does not divide {num_heads} heads")
        super().__init__(num_heads, key_dim, **kwargs)
        self.num_key_value_heads = num_key_value_heads

    def build(
        self, query_shape: Shape, value_shape: Shape | None = None, key_shape: Shape | None = None
    ) -> None:
        def dense(name: str, equation: str, inputs: Shape, *outputs: int) -> keras.layers.Layer:
            bias_axes = equation.partition("->ab")[2] if self.use_bias else None
            options = private_apis.attention_part_options(self) | {"bias_axes": bias_axes}
            layer = keras.layers.EinsumDense(equation, (None, *outputs), name=name, **options)
            layer.build(inputs)
            return layer

        heads, kv_heads = self.num_heads, self.num_key_value_heads
        values = value_shape or query_shape
        context = (None, None, heads, self.value_dim)
        shape = keras.layers.MultiHeadAttention.compute_output_shape(self, query_shape, values)
        outputs = shape[2:]
        axes = "efgh"[: len(outputs)]
        private_apis.give_attention_parts(
            self,
            query=dense("query", "abc,cde->abde", query_shape, heads, self.key_dim),
            key=dense("key", "abc,cde->abde", key_shape or values, kv_heads, self.key_dim),
            value=dense("value", "abc,cde->abde", values, kv_heads, self.value_dim),
            output=dense("output", f"abcd,cd{axes}->ab{axes}", context, *outputs),
        )
        head_shape = (None, heads, None, self.key_dim)
        self.score.build(head_shape, head_shape)

    def _repeat_kv_heads(self, shared: Tensor) -> Tensor:
        group = self.num_heads // self.num_key_value_heads
        return ops.take(shared, [head // group for head in range(self.num_heads)], axis=1)
