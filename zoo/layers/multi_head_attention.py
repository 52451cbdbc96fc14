"""Multi-head attention (Vaswani et al. 2017, section 3.2.2), with a KV cache for decoding."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

import keras
from keras import ops

from zoo._core import backend
from zoo._core.backend import Shape, Tensor
from zoo._core.positions import positions_from
from zoo._core.private_apis import attention_dropout
from zoo.layers.attention import Attention, combine_masks, make_attention
from zoo.layers.base import Layer, register
from zoo.layers.positions import rotated

# Projected keys and values, each [batch, heads, length, head_dim].
KeyValue: TypeAlias = tuple[Tensor, Tensor]

# The callback that `capture.capture` sets. It takes a layer (or its kind) and attention weights.
CAPTURER: ContextVar[Callable[[Any, Tensor], None] | None] = ContextVar("capturer", default=None)


@register
class MultiHeadAttention(Layer, keras.layers.MultiHeadAttention):
    """Keras's layer, with the same weights, plus a choice of score, a score bias and a KV cache.

    Args:
        num_heads, key_dim: how many heads, and the size of each.
        score: `"scaled_dot"`, `"dot"`, `"general"`, `"additive"`, or an `Attention` layer to
            copy. The heads share the score's weights, if it has any.
        rotary: the `max_wavelength` with which to rotate queries and keys, as
            `RotaryPositionEncoding` does. It is for self-attention.
        **kwargs: as in Keras, without `attention_axes`, `use_gate`, `sliding_window` and
            `flash_attention`.

    Call arguments:
        query, value, key: `[batch, length, dim]`. `key` defaults to `value`, and that to `query`.
        value_mask, key_mask: `[batch, length]`, False at padding.
        query_mask: unused, since a padded query's output affects no other position.
        attention_mask: `[batch, queries, keys]`, False where a query may not attend.
        use_causal_mask, return_attention_scores: as in Keras.
        attention_bias: added to the scores; broadcasts to `[batch, heads, queries, keys]`.
        cache: the KV cache from `empty_cache` or `project`, to attend to.
        cache_index: where in the cache to write the projection of `value` first: a scalar, or
            one for each row. Without it the cache is only read, and `value` may be omitted.
        start: for `rotary`, the first query's position, if that is not `cache_index` or 0.

    Returns:
        The output; then the weights, if asked for; then the new cache, if it was written.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> attention = layers.MultiHeadAttention(num_heads=2, key_dim=4)
        >>> query, value = ops.ones((1, 3, 8)), ops.ones((1, 5, 8))
        >>> outputs, weights = attention(query, value, return_attention_scores=True)
        >>> tuple(outputs.shape), tuple(weights.shape)
        ((1, 3, 8), (1, 2, 3, 5))
        >>> cache = attention.empty_cache(batch_size=1, length=10)  # to decode a token at a time
        >>> outputs, cache = attention(
        ...     query[:, :1], cache=cache, cache_index=0, use_causal_mask=True
        ... )
    """

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        *,
        score: str | Attention = "scaled_dot",
        rotary: float | None = None,
        **kwargs: Any,
    ) -> None:
        for option in ("attention_axes", "use_gate", "sliding_window", "flash_attention"):
            if kwargs.get(option):
                raise ValueError(f"{option} is not supported: use keras.layers.MultiHeadAttention")
        super().__init__(num_heads, key_dim, **kwargs | {"flash_attention": False})
        self.score = make_attention(score, key_dim, self.dtype_policy)
        self.rotary = rotary
        self.num_key_value_heads = num_heads

    def build(
        self, query_shape: Shape, value_shape: Shape | None = None, key_shape: Shape | None = None
    ) -> None:
        super().build(query_shape, value_shape or query_shape, key_shape)
        head_shape = (None, self.num_heads, None, self.key_dim)
        self.score.build(head_shape, head_shape)

    def call(
        self,
        query: Tensor,
        value: Tensor | None = None,
        key: Tensor | None = None,
        query_mask: Tensor | None = None,
        value_mask: Tensor | None = None,
        key_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
        attention_bias: Tensor | None = None,
        cache: KeyValue | None = None,
        cache_index: Tensor | None = None,
        start: Tensor | None = None,
    ) -> Any:
        if start is None:
            start = 0 if cache_index is None else cache_index

        def rotate(heads: Tensor) -> Tensor:
            return rotated(heads, start, self.rotary) if self.rotary else heads

        if cache is None:
            keys, values = self.project(query if value is None else value, key)
            keys = rotate(keys)
            if value is None:
                value_mask = backend.resolve_mask(value_mask, query)
        elif cache_index is None:
            keys, values = cache
        else:
            new_keys, new_values = self.project(query if value is None else value, key)
            keys = _write_cache(cache[0], rotate(new_keys), cache_index)
            values = _write_cache(cache[1], new_values, cache_index)

        if attention_mask is not None and len(attention_mask.shape) == 3:
            attention_mask = attention_mask[:, None]
        if use_causal_mask:
            first = 0 if cache_index is None else cache_index
            positions = positions_from(first, ops.shape(query)[1])
            causal = ops.arange(ops.shape(keys)[2], dtype="int32") <= positions[:, None, :, None]
            attention_mask = combine_masks(attention_mask, causal)
        new_cache = (keys, values)
        keys, values = self._repeat_kv_heads(keys), self._repeat_kv_heads(values)
        context, weights = self.score(
            rotate(self._split_heads(self.query_dense, query)),
            keys,
            values,
            key_mask=combine_masks(key_mask, value_mask),
            attention_mask=attention_mask,
            attention_bias=attention_bias,
        )
        if (keep := CAPTURER.get()) is not None:
            keep(self, weights)
        if training and self.dropout:
            context = ops.matmul(attention_dropout(self)(weights, training=True), values)

        outputs = [self._apply(self.output_dense, ops.transpose(context, (0, 2, 1, 3)))]
        if return_attention_scores:
            outputs.append(weights)
        if cache_index is not None:
            outputs.append(new_cache)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def project(self, value: Tensor, key: Tensor | None = None) -> KeyValue:
        """Projects `value` and any `key`, such as encoder states, into a read-only KV cache."""
        keys = self._split_heads(self.key_dense, value if key is None else key)
        return keys, self._split_heads(self.value_dense, value)

    def empty_cache(self, batch_size: Tensor, length: Tensor) -> KeyValue:
        """Returns a KV cache with room for `length` positions in each of `batch_size` rows.

        Outside XLA, a write at a scalar index grows the cache as needed. Other writes must fit.
        """
        shape = (batch_size, self.num_key_value_heads, length)
        keys = ops.zeros((*shape, self.key_dim), self.compute_dtype)
        return keys, ops.zeros((*shape, self.value_dim), self.compute_dtype)

    # The parent's versions know nothing of caches; Keras's default traces `call` instead.
    compute_output_shape = keras.layers.Layer.compute_output_shape
    compute_output_spec = keras.layers.Layer.compute_output_spec

    def _repeat_kv_heads(self, shared: Tensor) -> Tensor:
        return shared

    def _split_heads(self, dense: keras.layers.EinsumDense, inputs: Tensor) -> Tensor:
        return ops.transpose(self._apply(dense, inputs), (0, 2, 1, 3))

    def _apply(self, dense: keras.layers.EinsumDense, inputs: Tensor) -> Tensor:
        """`dense(inputs)` as one flat matrix product, which XLA runs far faster on a CPU."""
        if dense.quantization_mode or dense.activity_regularizer:
            return dense(inputs)
        input_axes = len(inputs.shape) - 2
        input_dim = math.prod(dense.kernel.shape[:input_axes])
        kernel = ops.reshape(ops.cast(dense.kernel, self.compute_dtype), (input_dim, -1))
        flat = ops.reshape(ops.cast(inputs, self.compute_dtype), (-1, input_dim))
        output_shape = (*ops.shape(inputs)[:2], *dense.kernel.shape[input_axes:])
        outputs = ops.reshape(ops.matmul(flat, kernel), output_shape)
        return outputs if dense.bias is None else outputs + ops.cast(dense.bias, self.compute_dtype)


def _write_cache(cache: Tensor, update: Tensor, index: Tensor) -> Tensor:
    """`cache[:, :, index : index + n] = update`, where each row may have its own index."""
    if ops.ndim(ops.convert_to_tensor(index)) == 0:
        # `slice_update` is an XLA op even in a plain graph, and TF Serving turns XLA off.
        if backend.is_compiling_with_xla():
            return ops.slice_update(cache, (0, 0, index, 0), update)
        after = cache[:, :, index + ops.shape(update)[2] :]
        return ops.concatenate([cache[:, :, :index], update, after], axis=2)
    # Each slot gathers its old or its new content.
    length, count = ops.shape(cache)[2], ops.shape(update)[2]
    slots = ops.arange(length, dtype="int32")
    offsets = slots - ops.reshape(ops.cast(index, "int32"), (-1, 1))
    sources = ops.where((offsets >= 0) & (offsets < count), length + offsets, slots)
    return backend.gather_rows(ops.concatenate([cache, update], axis=2), sources, axis=2)
