"""Keras layers for sequence models. Each works alone, in any model.

Start with `TokenEmbedding`, `SinusoidalPositionEncoding` and `EncoderBlock`, which make a
Transformer encoder. `DecoderBlock` adds the decoder.

Masks are boolean, and True keeps. A layer that is given no mask uses the one that Keras attached
to its input.
"""

from zoo._core import import_keras  # noqa: F401
from zoo.layers.attention import (
    AdditiveAttention,
    Attention,
    MultiplicativeAttention,
    ScaledDotProductAttention,
)
from zoo.layers.audio import ConvolutionStem, LogMel, SpecAugment
from zoo.layers.blocks import DecoderBlock, DecoderOnlyBlock, EncoderBlock
from zoo.layers.convolution import ConvolutionalEncoderBlock
from zoo.layers.counting import IntegrateAndFire
from zoo.layers.embedding import TokenEmbedding
from zoo.layers.feed_forward import FeedForward
from zoo.layers.grouped_query_attention import GroupedQueryAttention
from zoo.layers.multi_head_attention import MultiHeadAttention
from zoo.layers.positions import (
    LearnedPositionEncoding,
    RelativePositionBias,
    RotaryPositionEncoding,
    SinusoidalPositionEncoding,
)

__all__ = [
    "AdditiveAttention",
    "Attention",
    "ConvolutionStem",
    "ConvolutionalEncoderBlock",
    "DecoderBlock",
    "DecoderOnlyBlock",
    "EncoderBlock",
    "FeedForward",
    "GroupedQueryAttention",
    "IntegrateAndFire",
    "LearnedPositionEncoding",
    "LogMel",
    "MultiHeadAttention",
    "MultiplicativeAttention",
    "RelativePositionBias",
    "RotaryPositionEncoding",
    "ScaledDotProductAttention",
    "SinusoidalPositionEncoding",
    "SpecAugment",
    "TokenEmbedding",
]
