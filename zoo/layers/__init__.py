"""Keras layers for sequence models. Each works alone, in any model.

Masks are boolean, and True keeps. A layer that is given no mask uses the one that Keras attached
to its input.
"""

from zoo import startup  # noqa: F401
from zoo.layers.attention import (
    AdditiveAttention,
    Attention,
    MultiplicativeAttention,
    ScaledDotProductAttention,
)
from zoo.layers.audio import ConvolutionStem, LogMel, SpecAugment
from zoo.layers.blocks import DecoderBlock, EncoderBlock
from zoo.layers.convolution import ConvolutionalEncoderBlock
from zoo.layers.embedding import TokenEmbedding
from zoo.layers.feed_forward import FeedForward
from zoo.layers.multi_head_attention import MultiHeadAttention
from zoo.layers.positions import (
    LearnedPositionEncoding,
    RelativePositionBias,
    SinusoidalPositionEncoding,
)

__all__ = [
    "AdditiveAttention",
    "Attention",
    "ConvolutionStem",
    "ConvolutionalEncoderBlock",
    "DecoderBlock",
    "EncoderBlock",
    "FeedForward",
    "LearnedPositionEncoding",
    "LogMel",
    "MultiHeadAttention",
    "MultiplicativeAttention",
    "RelativePositionBias",
    "ScaledDotProductAttention",
    "SinusoidalPositionEncoding",
    "SpecAugment",
    "TokenEmbedding",
]
