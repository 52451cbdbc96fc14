"""The blocks of an encoder, a decoder and a language model (Vaswani et al. 2017, section 3.1)."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor, gather_rows, resolve_mask
from zoo.layers.attention import Attention
from zoo.layers.base import Layer, register
from zoo.layers.feed_forward import FeedForward
from zoo.layers.grouped_query_attention import GroupedQueryAttention
from zoo.layers.multi_head_attention import KeyValue, MultiHeadAttention

NORMS = {"layer": keras.layers.LayerNormalization, "rms": keras.layers.RMSNormalization}


class Block(Layer):
    """Self-attention and a feed-forward network, each with a norm and a residual connection.

    To change a part, override `make_attention`, `make_feed_forward` or `make_norm`.

    Args:
        intermediate_dim, activation, gated: see `FeedForward`.
        head_dim: the size of a head; by default the input's width over `num_heads`.
        score: see `MultiHeadAttention`.
        dropout: on each sublayer's output. `attention_dropout` is on the attention weights.
        use_bias: in every projection.
        norm, norm_epsilon: `"layer"` or `"rms"`, and what it adds to the variance.
        norm_first: normalise each sublayer's input (pre-norm), not its residual sum (post-norm).
    """

    def __init__(
        self,
        num_heads: int,
        intermediate_dim: int,
        *,
        head_dim: int | None = None,
        score: str | Attention = "scaled_dot",
        activation: str | Callable[[Tensor], Tensor] = "relu",
        gated: bool = False,
        use_bias: bool = True,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        norm: str = "layer",
        norm_first: bool = True,
        norm_epsilon: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if norm not in NORMS:
            raise ValueError(f"norm must be one of {list(NORMS)}: {norm!r}")
        self.num_heads = num_heads
        self.head_dim = head_dim or 0  # 0 until `build` sees the width
        self.norm_first = norm_first
        self._mask_argument: str | None = None  # the feed-forward's mask keyword; set by `build`
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self._new_attention = partial(
            MultiHeadAttention, score=score, use_bias=use_bias, dropout=attention_dropout
        )
        self._new_feed_forward = partial(FeedForward, intermediate_dim, activation, gated, use_bias)
        self._new_norm = partial(NORMS[norm], epsilon=norm_epsilon)

    def make_attention(self, name: str) -> MultiHeadAttention:
        """Creates the layer whose `name` is `"self_attention"` or `"cross_attention"`."""
        return self._new_attention(
            self.num_heads, self.head_dim, dtype=self.dtype_policy, name=name
        )

    def make_feed_forward(self, name: str) -> keras.layers.Layer:
        """Creates the feed-forward layer with this `name`. It must keep its input's shape.

        If its `call` has a `mask` or `padding_mask` argument, that gets the padding mask
        `[batch, length]`, or None where nothing is padding.
        """
        return self._new_feed_forward(dtype=self.dtype_policy, name=name)

    def make_norm(self, name: str) -> keras.layers.Layer:
        """Creates a layer with this `name` that normalises each position on its own."""
        norm = self._new_norm(dtype=self.dtype_policy, name=name)
        norm.supports_masking = True  # `RMSNormalization` does, but omits to say so.
        return norm

    def build(self, inputs_shape: Shape) -> None:
        if not self.head_dim:
            self.head_dim, left_over = divmod(inputs_shape[-1], self.num_heads)
            if left_over:
                raise ValueError(
                    f"{self.num_heads} heads do not divide width {inputs_shape[-1]}: give head_dim"
                )
        self.self_attention = built(self.make_attention("self_attention"), inputs_shape)
        self.self_attention_norm = built(self.make_norm("self_attention_norm"), inputs_shape)
        self.feed_forward = built(self.make_feed_forward("feed_forward"), inputs_shape)
        self.feed_forward_norm = built(self.make_norm("feed_forward_norm"), inputs_shape)
        arguments = inspect.signature(self.feed_forward.call).parameters
        self._mask_argument = next((x for x in ("padding_mask", "mask") if x in arguments), None)
        if self._mask_argument:
            self.feed_forward.supports_masking = True  # or Keras warns that it drops the mask

    @property
    def feed_forward_takes_mask(self) -> bool:
        """Whether a caller should pass a padding mask even where attention needs none."""
        return self._mask_argument is not None

    def _pre_norm(self, norm: keras.layers.Layer, states: Tensor) -> Tensor:
        return norm(states) if self.norm_first else states

    def _add_residual(self, norm: keras.layers.Layer, states: Tensor, update: Tensor) -> Tensor:
        states = states + self.dropout(update)
        return states if self.norm_first else norm(states)

    def _feed_forward(
        self, states: Tensor, mask: Tensor | None = None, cache_index: Tensor | None = None
    ) -> Tensor:
        """Runs the feed-forward sublayer. With `cache_index`, `mask` spans the whole KV cache."""
        masks = {}
        if self._mask_argument:
            if mask is not None and cache_index is not None:
                new = ops.zeros_like(states[..., 0], "int32") + ops.reshape(cache_index, (-1, 1))
                slots = new + ops.arange(ops.shape(states)[1], dtype="int32")
                mask = gather_rows(mask, ops.minimum(slots, ops.shape(mask)[1] - 1))
            masks[self._mask_argument] = mask
        update = self.feed_forward(self._pre_norm(self.feed_forward_norm, states), **masks)
        return self._add_residual(self.feed_forward_norm, states, update)


@register
class EncoderBlock(Block):
    """Self-attention, then a feed-forward network.

    It has `num_heads` attention heads, and `intermediate_dim` feed-forward units. For the other
    arguments, such as `dropout` and `norm_first`, see `help(zoo.layers.blocks.Block)`.

    Call arguments:
        inputs: `[batch, length, dim]`, which is also the shape of the result.
        padding_mask: `[batch, length]`, False at padding.
        attention_bias: added to the scores; broadcasts to `[batch, heads, length, length]`.
        positions: added to the queries and the keys, but not the values; broadcasts to `inputs`.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> block = layers.EncoderBlock(num_heads=2, intermediate_dim=32, dropout=0.1)
        >>> padding_mask = ops.array([[True, True, True], [True, True, False]])
        >>> tuple(block(ops.ones((2, 3, 8)), padding_mask=padding_mask).shape)
        (2, 3, 8)
    """

    def call(
        self,
        inputs: Tensor,
        padding_mask: Tensor | None = None,
        attention_bias: Tensor | None = None,
        training: bool | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        mask = resolve_mask(padding_mask, inputs)
        update = self.self_attention(
            *_attention_inputs(self._pre_norm(self.self_attention_norm, inputs), positions),
            value_mask=mask,
            attention_bias=attention_bias,
        )
        return self._feed_forward(
            self._add_residual(self.self_attention_norm, inputs, update), mask
        )


@register
class DecoderBlock(Block):
    """Self-attention, attention to `memory`, then a feed-forward network.

    It has `num_heads` attention heads, and `intermediate_dim` feed-forward units. For the other
    arguments, such as `dropout` and `norm_first`, see `help(zoo.layers.blocks.Block)`.

    Call arguments:
        inputs: `[batch, length, dim]`, which is also the shape of the result.
        padding_mask, attention_bias, positions: as for `EncoderBlock`.
        memory_positions: added to the keys of `memory`.
        memory, memory_mask: the encoder's states `[batch, memory_length, dim]`, and their mask.
        use_causal_mask: hide later positions from earlier ones.
        cache, cache_index: the KV cache; see `MultiHeadAttention`. With them the block
            returns `(outputs, new_cache)`.
        memory_cache: the cross-attention KV cache, from `block.cross_attention.project(memory)`.

    `inputs` may have several consecutive rows for each row of `memory`, as in beam search.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> block = layers.DecoderBlock(num_heads=2, intermediate_dim=32)
        >>> tuple(block(ops.ones((2, 3, 8)), memory=ops.ones((2, 5, 8))).shape)
        (2, 3, 8)
    """

    def build(self, inputs_shape: Shape, memory_shape: Shape) -> None:  # type: ignore[override]
        super().build(inputs_shape)
        self.cross_attention = self.make_attention("cross_attention")
        self.cross_attention.build(inputs_shape, memory_shape)
        self.cross_attention_norm = built(self.make_norm("cross_attention_norm"), inputs_shape)

    def call(
        self,
        inputs: Tensor,
        memory: Tensor,
        padding_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        attention_bias: Tensor | None = None,
        use_causal_mask: bool = True,
        cache: KeyValue | None = None,
        cache_index: Tensor | None = None,
        memory_cache: KeyValue | None = None,
        training: bool | None = None,
        positions: Tensor | None = None,
        memory_positions: Tensor | None = None,
    ) -> Any:
        mask = resolve_mask(padding_mask, inputs)
        update = self.self_attention(
            *_attention_inputs(self._pre_norm(self.self_attention_norm, inputs), positions),
            value_mask=mask,
            attention_bias=attention_bias,
            use_causal_mask=use_causal_mask,
            cache=cache,
            cache_index=cache_index,
        )
        if cache is not None:
            update, cache = update
        states = self._add_residual(self.self_attention_norm, inputs, update)

        # Rows that share a memory fold into its query axis, so the memory is never tiled.
        queries, *_ = _attention_inputs(
            self._pre_norm(self.cross_attention_norm, states), positions
        )
        queries = ops.reshape(queries, (ops.shape(memory)[0], -1, states.shape[-1]))
        value_and_key = _attention_inputs(memory, memory_positions)[-2:]
        update = self.cross_attention(
            queries, *value_and_key, value_mask=memory_mask, cache=memory_cache
        )
        update = ops.reshape(update, ops.shape(states))
        states = self._add_residual(self.cross_attention_norm, states, update)
        states = self._feed_forward(states, mask, cache_index)
        return states if cache is None else (states, cache)


@register
class DecoderOnlyBlock(Block):
    """Causal self-attention, then a feed-forward network: a language model's block.

    It has `num_heads` attention heads, and `intermediate_dim` feed-forward units. For the other
    arguments, such as `dropout` and `norm_first`, see `help(zoo.layers.blocks.Block)`.

    Args:
        num_key_value_heads: fewer than `num_heads` makes it `GroupedQueryAttention`.
        rotary: see `MultiHeadAttention`.

    Call arguments:
        inputs: `[batch, length, dim]`, which is also the shape of the result.
        padding_mask: `[batch, keys]`, False at padding.
        attention_bias, cache, cache_index, start: see `MultiHeadAttention`. With a cache the block
            returns `(outputs, new_cache)`.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> block = layers.DecoderOnlyBlock(4, 32, num_key_value_heads=2, rotary=10_000)
        >>> tuple(block(ops.ones((2, 5, 8))).shape)
        (2, 5, 8)
    """

    def __init__(
        self,
        num_heads: int,
        intermediate_dim: int,
        *,
        num_key_value_heads: int | None = None,
        rotary: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_heads, intermediate_dim, **kwargs)
        options: dict[str, Any] = self._new_attention.keywords | {"rotary": rotary}
        self._new_attention = partial(MultiHeadAttention, **options)
        if num_key_value_heads not in (None, num_heads):
            options["num_key_value_heads"] = num_key_value_heads
            self._new_attention = partial(GroupedQueryAttention, **options)

    def call(
        self,
        inputs: Tensor,
        padding_mask: Tensor | None = None,
        attention_bias: Tensor | None = None,
        cache: KeyValue | None = None,
        cache_index: Tensor | None = None,
        start: Tensor | None = None,
        training: bool | None = None,
    ) -> Any:
        mask = resolve_mask(padding_mask, inputs)
        update = self.self_attention(
            self._pre_norm(self.self_attention_norm, inputs),
            value_mask=mask,
            attention_bias=attention_bias,
            use_causal_mask=True,
            cache=cache,
            cache_index=cache_index,
            start=start,
        )
        if cache is not None:
            update, cache = update
        states = self._add_residual(self.self_attention_norm, inputs, update)
        states = self._feed_forward(states, mask, cache_index)
        return states if cache is None else (states, cache)


def _attention_inputs(states: Tensor, positions: Tensor | None) -> tuple[Tensor, ...]:
    """Returns `(query,)`, or `(query, value, key)` with `positions` added to query and key."""
    return (states,) if positions is None else (states + positions, states, states + positions)


def built(layer: keras.layers.Layer, shape: Shape) -> keras.layers.Layer:
    """Builds `layer` for inputs of this shape, and returns it."""
    layer.build(shape)
    return layer
