"""Attention with one head: score each key, normalise the scores, and average the values."""

from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor, dot_rows, resolve_mask, softmax
from zoo.layers.base import Layer, register

# Finite, so that a row with every key masked gives no NaN. Only ever added in float32.
MASKED_SCORE = -1e9


class Attention(Layer):
    """The base of the attention layers. A subclass defines `score`.

    Call arguments:
        query: `[..., queries, dim]`, or `[..., dim]` for one query, such as an RNN's state.
        key: `[..., keys, dim]`.
        value: `[..., keys, value_dim]`; the keys if omitted.
        key_mask: `[batch, keys]`, False at padding.
        attention_mask: broadcasts to `[..., queries, keys]`, False where a query may not attend.
        attention_bias: added to the scores; broadcasts likewise.

    Returns:
        The context `[..., queries, value_dim]` and the float32 weights `[..., queries, keys]`.
        A query whose keys are all masked gets zeros.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> class DistanceAttention(layers.Attention):
        ...     def score(self, query, key):
        ...         return -ops.norm(query[..., :, None, :] - key[..., None, :, :], axis=-1)
        >>> context, weights = DistanceAttention()(ops.ones((2, 3, 8)), ops.ones((2, 5, 8)))
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 8), (2, 3, 5))
    """

    def score(self, query: Tensor, key: Tensor) -> Tensor:
        """Returns each `query`'s unnormalised score for each `key`: `[..., queries, keys]`."""
        raise NotImplementedError

    def build(self, query_shape: Shape, key_shape: Shape) -> None:
        """Creates the score function's weights, if a subclass has any."""

    def call(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor | None = None,
        key_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        attention_bias: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        value = key if value is None else value
        key_mask = resolve_mask(key_mask, value)
        query, key, value = (ops.cast(x, self.compute_dtype) for x in (query, key, value))
        one_query = len(query.shape) < len(key.shape)
        if one_query:
            query = ops.expand_dims(query, -2)

        scores = ops.cast(self.score(query, key), "float32")
        if attention_bias is not None:
            scores += ops.cast(attention_bias, "float32")
        if key_mask is not None:
            while len(key_mask.shape) < len(scores.shape):
                key_mask = ops.expand_dims(key_mask, -2)
        visible = combine_masks(key_mask, attention_mask)
        if visible is not None:
            scores += ops.where(visible, 0.0, MASKED_SCORE)
        weights = softmax(scores)
        context = ops.matmul(ops.cast(weights, value.dtype), value)
        if visible is not None:
            # Zero the two separately, so that a graph can prune the weights if they go unused.
            has_keys = ops.any(visible, axis=-1, keepdims=True)
            context, weights = (x * ops.cast(has_keys, x.dtype) for x in (context, weights))

        if one_query:
            return ops.squeeze(context, -2), ops.squeeze(weights, -2)
        return context, weights


@register
class ScaledDotProductAttention(Attention):
    """`softmax(Q Kᵀ / √d) V` (Vaswani et al. 2017, section 3.2.1).

    It takes a query `[..., queries, dim]` and a key `[..., keys, dim]`, and returns the context and
    the weights `[..., queries, keys]`. `Attention` describes the values and the masks.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> attention = layers.ScaledDotProductAttention()
        >>> context, weights = attention(ops.ones((2, 3, 8)), ops.ones((2, 5, 8)))
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 8), (2, 3, 5))
    """

    def score(self, query: Tensor, key: Tensor) -> Tensor:
        return dot_rows(query * query.shape[-1] ** -0.5, key)


@register
class MultiplicativeAttention(Attention):
    """Scores `q · k`, or `q W k` if `use_matrix` (Luong et al. 2015: "dot" and "general").

    It takes a query `[..., queries, dim]` and a key `[..., keys, dim]`, and returns the context and
    the weights `[..., queries, keys]`. `Attention` describes the values and the masks.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> attention = layers.MultiplicativeAttention(use_matrix=True)
        >>> context, weights = attention(ops.ones((2, 3, 8)), ops.ones((2, 5, 8)))
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 8), (2, 3, 5))
    """

    def __init__(self, use_matrix: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_matrix = use_matrix

    def build(self, query_shape: Shape, key_shape: Shape) -> None:
        if self.use_matrix:
            self.kernel = self.add_weight(shape=(query_shape[-1], key_shape[-1]), name="kernel")

    def score(self, query: Tensor, key: Tensor) -> Tensor:
        return dot_rows(ops.matmul(query, self.kernel) if self.use_matrix else query, key)


@register
class AdditiveAttention(Attention):
    """Scores `v · tanh(W q + U k)`, through `units` hidden units (Bahdanau et al. 2015).

    It takes a query `[..., queries, dim]` and a key `[..., keys, dim]`, and returns the context and
    the weights `[..., queries, keys]`. `Attention` describes the values and the masks.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> attention = layers.AdditiveAttention(units=16)
        >>> context, weights = attention(ops.ones((2, 3, 8)), ops.ones((2, 5, 8)))
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 8), (2, 3, 5))
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, query_shape: Shape, key_shape: Shape) -> None:
        self.query_kernel = self.add_weight(shape=(query_shape[-1], self.units), name="query")
        self.key_kernel = self.add_weight(shape=(key_shape[-1], self.units), name="key")
        self.vector = self.add_weight(shape=(self.units,), name="vector")

    def score(self, query: Tensor, key: Tensor) -> Tensor:
        query = ops.expand_dims(ops.matmul(query, self.query_kernel), -2)  # [..., Q, 1, units]
        key = ops.expand_dims(ops.matmul(key, self.key_kernel), -3)  # [..., 1, K, units]
        return ops.sum(ops.tanh(query + key) * self.vector, axis=-1)


SCORES = {
    "scaled_dot": lambda dim, dtype: ScaledDotProductAttention(dtype=dtype),
    "dot": lambda dim, dtype: MultiplicativeAttention(dtype=dtype),
    "general": lambda dim, dtype: MultiplicativeAttention(use_matrix=True, dtype=dtype),
    "additive": lambda dim, dtype: AdditiveAttention(dim, dtype=dtype),
}


def make_attention(score: str | Attention, dim: int, dtype: keras.DTypePolicy) -> Attention:
    """Returns a new layer for a name in `SCORES`, or a copy of an instance with fresh weights."""
    if isinstance(score, Attention):
        return type(score).from_config(score.get_config() | {"name": None, "dtype": dtype.name})
    if score not in SCORES:
        raise ValueError(f"score must be an Attention layer or one of {list(SCORES)}: {score!r}")
    return SCORES[score](dim, dtype)


def combine_masks(*masks: Tensor | None) -> Tensor | None:
    """Returns the logical AND of the masks that are not None, or None if all are."""
    combined = None
    for mask in masks:
        if mask is not None:
            mask = ops.cast(mask, "bool")
            combined = mask if combined is None else ops.logical_and(combined, mask)
    return combined
