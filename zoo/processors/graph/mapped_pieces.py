"""`MappedPieces`, in TensorFlow ops."""

import tensorflow as tf
import tensorflow_text

from zoo.tokenizers.mapped_pieces import MappedPieces, target_side


class GraphMappedPieces(tf.Module):
    most_bytes = 2**20

    def __init__(self, tokenizer: MappedPieces, encodes: bool) -> None:
        target = target_side(tokenizer)
        # A constant would be stored again in each signature.
        self._spellings = tf.Variable([*target.spellings, ""], trainable=False)
        self._size, self._unknown_id = target.size, target.unknown_id
        if encodes:
            self._splitter = tensorflow_text.SentencepieceTokenizer(tokenizer.splitter, tf.string)
            ids = {x: i for i, x in enumerate(tokenizer.pieces) if tokenizer.spellings[i]}
            table = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()))
            self._ids = tf.lookup.StaticHashTable(table, tokenizer.unknown_id)

    def encode(self, text: tf.Tensor) -> tf.RaggedTensor:
        return tf.ragged.map_flat_values(self._ids.lookup, self._splitter.tokenize(text))

    def decode(self, ids: tf.RaggedTensor, unknown: str = "") -> tf.Tensor:
        spelt = tf.gather(self._spellings, tf.minimum(ids.values, self._size))
        spelt = ids.with_values(tf.where(ids.values == self._unknown_id, unknown, spelt))
        return tf.strings.regex_replace(tf.strings.reduce_join(spelt, 1), "^ +| +$", "")
