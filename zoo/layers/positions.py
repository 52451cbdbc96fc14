"""Position encodings: sinusoidal, learned, rotary, and a relative bias."""

from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor
from zoo._core.positions import (
    SINUSOIDS,
    distance_buckets,
    positions_from,
    relative_bias,
    rotary_waves,
    sinusoids,
)
from zoo.layers.base import Layer, register


@register
class SinusoidalPositionEncoding(Layer):
    """Adds sinusoids to `inputs` `[batch, length, dim]`: sines in even dimensions, cosines in odd.

    Dimensions 2i and 2i + 1 have the angle `position / max_wavelength ** (2i / dim)` (Vaswani et
    al. 2017, section 3.5). The `layout` `"halves"` has all the sines first; in `"halves_inclusive"`
    the last of them also reaches `max_wavelength` itself.

    `start` is the position of the first input: a scalar, or `[batch]`.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> states = layers.SinusoidalPositionEncoding()(ops.zeros((1, 5, 4)))
        >>> ops.convert_to_numpy(states)[0, 0].tolist()  # position 0
        [0.0, 1.0, 0.0, 1.0]
    """

    def __init__(
        self, max_wavelength: float = 10_000.0, layout: str = "interleaved", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if layout not in SINUSOIDS:
            raise ValueError(f"layout must be one of {list(SINUSOIDS)}: {layout!r}")
        self.layout = layout
        self.max_wavelength = max_wavelength

    def call(self, inputs: Tensor, start: Tensor = 0) -> Tensor:
        positions = positions_from(start, ops.shape(inputs)[1])
        waves = sinusoids(positions, inputs.shape[-1], self.layout, self.max_wavelength)
        return ops.cast(ops.cast(inputs, "float32") + waves, self.compute_dtype)


@register
class LearnedPositionEncoding(Layer):
    """Adds a learned vector for each of `max_length` positions to `inputs` `[batch, length, dim]`.

    `start` is the position of the first input: a scalar, or `[batch]`.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> tuple(layers.LearnedPositionEncoding(max_length=64)(ops.ones((2, 5, 8))).shape)
        (2, 5, 8)
    """

    def __init__(self, max_length: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_length = max_length

    def build(self, inputs_shape: Shape) -> None:
        self.table = self.add_weight(
            shape=(self.max_length, inputs_shape[-1]),
            initializer=keras.initializers.RandomNormal(stddev=0.02),
            autocast=False,
            name="table",
        )

    def call(self, inputs: Tensor, start: Tensor = 0) -> Tensor:
        length = ops.shape(inputs)[1]
        if isinstance(length, int) and isinstance(start, int) and start + length > self.max_length:
            raise ValueError(f"{start + length} positions do not fit max_length={self.max_length}")
        positions = positions_from(start, length)
        if not isinstance(start, int):
            # Speculative decoding reads past the last position, and discards those outputs.
            positions = ops.clip(positions, 0, self.max_length - 1)
        vectors = ops.take(self.table, positions, axis=0)
        return ops.cast(ops.cast(inputs, "float32") + vectors, self.compute_dtype)

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return inputs_shape


@register
class RotaryPositionEncoding(Layer):
    """Rotates queries or keys by their positions (RoPE), so that scores depend on distance alone.

    From Su et al. 2021. Dimensions i and i + dim / 2 rotate together, by the angle
    `position / max_wavelength ** (2i / dim)`.

    Call arguments:
        inputs: `[batch, length, dim]` or `[batch, heads, length, dim]`, with an even `dim`.
        start: the position of the first input: a scalar, or `[batch]`.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> queries = ops.ones((1, 2, 5, 8))
        >>> tuple(layers.RotaryPositionEncoding()(queries).shape)
        (1, 2, 5, 8)
    """

    def __init__(self, max_wavelength: float = 10_000.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_wavelength = max_wavelength

    def call(self, inputs: Tensor, start: Tensor = 0) -> Tensor:
        return rotated(inputs, start, self.max_wavelength)


def rotated(inputs: Tensor, start: Tensor, max_wavelength: float) -> Tensor:
    if (width := inputs.shape[-1]) % 2:
        raise ValueError(f"rotary positions need an even width, not {width}")
    positions = positions_from(start, ops.shape(inputs)[-2])
    positions = positions[:, None] if len(inputs.shape) == 4 else positions
    cosines, sines = rotary_waves(positions, width, max_wavelength)
    values = ops.cast(inputs, "float32")
    swapped = ops.concatenate([values[..., width // 2 :], values[..., : width // 2]], -1)
    return ops.cast(values * cosines + swapped * sines, inputs.dtype)


@register
class RelativePositionBias(Layer):
    """A learned score for each head and each distance from query to key (Raffel et al. 2020).

    Near distances have a bucket each; far ones share buckets that widen up to `max_distance`.
    Called on the queries `[batch, length, dim]`, it returns `[1, heads, length, key_length]` to
    pass on as `attention_bias`. `key_length` is the queries' length unless given.

    Args:
        num_heads, num_buckets: the sizes of its table.
        bidirectional: give later keys buckets of their own, as an encoder needs.

    Call arguments:
        inputs, start: the queries, and the position of the first: a scalar, or `[batch]`.

    Example:
        >>> from keras import ops
        >>> from zoo import layers
        >>> states = ops.ones((3, 5, 8))
        >>> bias = layers.RelativePositionBias(num_heads=2)(states)
        >>> tuple(bias.shape)
        (1, 2, 5, 5)
        >>> states = layers.EncoderBlock(2, 32)(states, attention_bias=bias)
    """

    def __init__(
        self,
        num_heads: int,
        num_buckets: int = 32,
        max_distance: int = 128,
        bidirectional: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.num_buckets = num_buckets
        self.max_distance = max_distance
        self.buckets = distance_buckets(num_buckets, max_distance, bidirectional)

    def build(self, inputs_shape: Shape) -> None:
        self.table = self.add_weight(shape=(self.num_buckets, self.num_heads), name="table")

    def call(self, inputs: Tensor, start: Tensor = 0, key_length: Tensor | None = None) -> Tensor:
        length = ops.shape(inputs)[1]
        keys = ops.arange(length if key_length is None else key_length, dtype="int32")
        return relative_bias(self.table, self.buckets, positions_from(start, length), keys)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> None:
        return None
