"""The subword tokenizers, as modules with `encode` and `decode` over ragged batches."""

from typing import Any

import tensorflow as tf
import tensorflow_text

from zoo.processors.graph.byte_pairs import GraphBytePairDecoder, GraphBytePairs
from zoo.processors.graph.mapped_pieces import GraphMappedPieces
from zoo.tokenizers.byte_pairs import BytePairTokenizer
from zoo.tokenizers.mapped_pieces import MappedPieces
from zoo.tokenizers.sentence_pieces import UNKNOWN_SURFACE, Tokenizer


class GraphSentencePieces(tf.Module):
    most_bytes = 2**20  # A longer row is not even tokenised.

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._pieces = tensorflow_text.SentencepieceTokenizer(tokenizer.proto)
        self._size, self._unknown_id = tokenizer.size, tokenizer.unknown_id

    def encode(self, text: tf.Tensor) -> tf.RaggedTensor:
        return self._pieces.tokenize(text)

    def decode(self, ids: tf.RaggedTensor, unknown: str = "") -> tf.Tensor:
        spells = (ids < self._size) & ((ids != self._unknown_id) | bool(unknown))
        text = self._pieces.detokenize(tf.ragged.boolean_mask(ids, spells))
        return tf.strings.regex_replace(text, UNKNOWN_SURFACE, unknown)


def in_graph(tokenizer: Any, encodes: bool = True) -> tf.Module:
    if isinstance(tokenizer, BytePairTokenizer):
        return (GraphBytePairs if encodes else GraphBytePairDecoder)(tokenizer)
    if isinstance(tokenizer, MappedPieces):
        return GraphMappedPieces(tokenizer, encodes)
    return GraphSentencePieces(tokenizer)
