"""The subword tokenizers, as modules with `encode` and `decode` over ragged batches."""

import tensorflow as tf
import tensorflow_text

from zoo.tokenizers.byte_pairs import BytePairTokenizer
from zoo.tokenizers.sentence_pieces import Tokenizer


class GraphSentencePieces(tf.Module):
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._pieces = tensorflow_text.SentencepieceTokenizer(tokenizer.proto)
        self._size, self._unknown_id = tokenizer.size, tokenizer.unknown_id

    def encode(self, text: tf.Tensor) -> tf.RaggedTensor:
        return self._pieces.tokenize(text)

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        spells = (ids < self._size) & (ids != self._unknown_id)
        return self._pieces.detokenize(tf.ragged.boolean_mask(ids, spells))


class GraphBytePairs(tf.Module):
    def __init__(self, tokenizer: BytePairTokenizer) -> None:
        # A constant would be stored again in each signature.
        self._spellings = tf.Variable([*tokenizer.spellings, b""], trainable=False)
        self._size = tokenizer.size

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        spelt = tf.strings.reduce_join(tf.gather(self._spellings, tf.minimum(ids, self._size)), 1)
        # The server writes strings into JSON unchecked, and a token may be half a character.
        return tf.strings.unicode_transcode(spelt, "UTF-8", "UTF-8")


def in_graph(tokenizer: Tokenizer | BytePairTokenizer) -> tf.Module:
    if isinstance(tokenizer, BytePairTokenizer):
        return GraphBytePairs(tokenizer)
    return GraphSentencePieces(tokenizer)
