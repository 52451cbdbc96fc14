"""The subword tokenizers in TensorFlow ops, with `encode` and `decode` over ragged batches."""

import json
import re
from typing import cast

import tensorflow as tf
import tensorflow_text

from zoo._core.errors import ZooError
from zoo.data.tokenizers.base import TextTokenizer
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.data.tokenizers.mapped_pieces import MappedPieces, target_side
from zoo.data.tokenizers.sentence_pieces import UNKNOWN_SURFACE, Tokenizer

_CUT = b"\xff"  # No UTF-8 text holds this byte, and no pattern matches it.
_SPACES = r"\t-\r\x{85}\pZ"
_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\pL+| ?\pN+| ?[^{_SPACES}\pL\pN]+|[{_SPACES}]+"
_NO_MERGE = 2**62


class GraphBytePairDecoder(tf.Module):
    def __init__(self, tokenizer: BytePairTokenizer) -> None:
        # A constant would be stored again in each signature.
        self._spellings = tf.Variable([*tokenizer.spellings, b""], trainable=False)
        self._size = tokenizer.size

    def decode(self, ids: tf.RaggedTensor, unknown: str = "", strip: bool = True) -> tf.Tensor:
        spelt = tf.strings.reduce_join(tf.gather(self._spellings, tf.minimum(ids, self._size)), 1)
        # The server writes strings into JSON unchecked, and a token may be half a character.
        text = tf.strings.unicode_transcode(spelt, "UTF-8", "UTF-8")
        return tf.strings.regex_replace(text, r"^[ \n]+|[ \n]+$", "") if strip else text


class GraphBytePairs(GraphBytePairDecoder):
    """A byte-level BPE decoder that also encodes, for which it needs a table of the merges."""

    most_bytes = 2**15  # One endless word would take a round for each merge in the table.

    def __init__(self, tokenizer: BytePairTokenizer) -> None:
        super().__init__(tokenizer)
        described = json.loads(tokenizer.pieces.to_str())
        model, splitter = described["model"], described["pre_tokenizer"] or {}
        *others, splitter = splitter.get("pretokenizers") or [splitter]
        self._added = sorted(described["added_tokens"], key=lambda x: -len(x["content"]))
        self._parts_digits = others == [{"type": "Digits", "individual_digits": True}]
        if (
            described["normalizer"]
            or model["ignore_merges"]
            or (others and not self._parts_digits)
            or splitter.get("add_prefix_space")
            or not splitter.get("use_regex")
            or any(token["single_word"] for token in self._added)
        ):
            raise ZooError("an export can tokenise only as plain byte-level BPE does")
        vocabulary, size = model["vocab"], self._size
        # A vocabulary may lack some control characters, which the Python tokenizer then skips.
        singles = {x[0]: i for i, x in enumerate(tokenizer.spellings) if len(x) == 1}
        self._byte_ids = [singles.get(byte, -1) for byte in range(256)]
        # A value packs a pair's rank and its merged token, so the smallest value merges first.
        merges = {
            vocabulary[left] * size + vocabulary[right]: rank * size + vocabulary[left + right]
            for rank, (left, right) in enumerate(model["merges"])
        }
        entries = (tf.constant(list(x), tf.int64) for x in (merges, merges.values()))
        table = tf.lookup.KeyValueTensorInitializer(*entries)
        self._merges = tf.lookup.StaticHashTable(table, _NO_MERGE)

    def encode(self, text: tf.Tensor) -> tf.RaggedTensor:
        words = self._words(text)
        added = tf.fill(tf.shape(words.values), -1)
        for token in self._added:
            added = tf.where(words.values == token["content"], token["id"], added)
        letters = tf.strings.bytes_split(tf.where(added < 0, words.values, "."))
        codes = tf.reshape(tf.io.decode_raw(letters.values, tf.uint8), [-1])
        word_of = letters.value_rowids()
        added = tf.gather(added, word_of)
        ids = tf.where(added < 0, tf.gather(self._byte_ids, tf.cast(codes, tf.int32)), added)
        ids, word_of = self._merged(tf.cast(ids[ids >= 0], tf.int64), word_of[ids >= 0])
        rows = tf.gather(words.value_rowids(), word_of)
        return tf.RaggedTensor.from_value_rowids(tf.cast(ids, tf.int32), rows, words.nrows())

    def _words(self, text: tf.Tensor) -> tf.RaggedTensor:
        """Splits as GPT-2's pattern does, and emulates its look-ahead, which RE2 lacks."""
        names = [re.escape(token["content"]) for token in self._added]
        for token, name in zip(self._added, names, strict=True):
            before, after = (f"[{_SPACES}]*" * token[side] for side in ("lstrip", "rstrip"))
            if before or after:
                text = tf.strings.regex_replace(text, f"{before}({name}){after}", r"\1")
        # One pass, so that neither a digit nor a shorter token is cut out of an added token.
        if alone := [*names, r"\pN"] if self._parts_digits else names:
            text = tf.strings.regex_replace(text, "|".join(alone), _CUT + rb"\0" + _CUT)
        # The last space of a run belongs to the next word.
        spaces = f"([{_SPACES}])([{_SPACES}][^{_SPACES}])"
        text = tf.strings.regex_replace(text, spaces, rb"\1" + _CUT + rb"\2")
        text = tf.strings.regex_replace(text, "|".join([*names, _WORD]), rb"\0" + _CUT)
        words = tf.strings.split(text, _CUT)
        return tf.ragged.boolean_mask(words, words != "")

    def _merged(self, ids: tf.Tensor, word_of: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """In each round, every word merges its best pair, wherever that occurs."""

        def merge(ids: tf.Tensor, word_of: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
            places = tf.range(tf.size(ids))
            # Look up the merge of each token with the token before it.
            merges = self._merges.lookup(tf.roll(ids, 1, 0) * self._size + ids)
            merges = tf.where((tf.roll(word_of, 1, 0) == word_of) & (places > 0), merges, _NO_MERGE)
            best = (merges < _NO_MERGE) & (merges == _least(merges, word_of))
            # In "aaaa" the pairs overlap, and every other one counts.
            best &= (places - _least(places, tf.cumsum(tf.cast(~best, tf.int32)))) % 2 == 1
            ids, kept = tf.where(best, merges % self._size, ids), ~tf.roll(best, -1, 0)
            return ids[kept], word_of[kept], tf.reduce_any(best)

        shapes = (tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([]))
        start = (ids, word_of, tf.size(ids) > 0)
        return tf.while_loop(lambda *state: state[2], merge, start, shapes)[:2]


def _least(values: tf.Tensor, groups: tf.Tensor) -> tf.Tensor:
    """Returns, for each value, the minimum of its group. `groups` must be sorted."""
    return tf.gather(tf.math.segment_min(values, groups), groups)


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


class GraphSentencePieces(tf.Module):
    most_bytes = 2**20  # A longer row is not even tokenised.

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._pieces = tensorflow_text.SentencepieceTokenizer(tokenizer.proto)
        self._size, self._unknown_id = tokenizer.size, tokenizer.unknown_id

    def encode(self, text: tf.Tensor) -> tf.RaggedTensor:
        return self._pieces.tokenize(text)

    def decode(self, ids: tf.RaggedTensor, unknown: str = "") -> tf.Tensor:
        can_encode = (ids < self._size) & ((ids != self._unknown_id) | bool(unknown))
        text = self._pieces.detokenize(tf.ragged.boolean_mask(ids, can_encode))
        return tf.strings.regex_replace(text, UNKNOWN_SURFACE, unknown)


class GraphSeparateTokens(tf.Module):
    """Splits a text at the tokenizer's `separate_tokens`, and has `plain` encode each part."""

    def __init__(
        self, plain: GraphMappedPieces | GraphSentencePieces, tokenizer: TextTokenizer
    ) -> None:
        self._plain, self._pattern = plain, tokenizer.separator.pattern
        self.most_bytes, self.decode = plain.most_bytes, plain.decode
        ids = tokenizer.separate_tokens
        table = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()))
        self._ids = tf.lookup.StaticHashTable(table, -1)

    def encode(self, text: tf.Tensor) -> tf.RaggedTensor:
        text = tf.strings.regex_replace(text, self._pattern, _CUT + rb"\0" + _CUT)
        parts = tf.strings.split(text, _CUT)
        own = self._ids.lookup(parts.values)[:, None]
        ids = self._plain.encode(tf.where(own[:, 0] < 0, parts.values, ""))
        ids = tf.concat([ids, tf.ragged.boolean_mask(own, own >= 0)], axis=1)
        return parts.with_values(ids).merge_dims(1, 2)


def in_graph(tokenizer: TextTokenizer, encodes: bool = True) -> tf.Module:
    if isinstance(tokenizer, BytePairTokenizer):
        return (GraphBytePairs if encodes else GraphBytePairDecoder)(tokenizer)
    plain: GraphMappedPieces | GraphSentencePieces
    if isinstance(tokenizer, MappedPieces):
        plain = GraphMappedPieces(tokenizer, encodes)
    else:
        plain = GraphSentencePieces(cast(Tokenizer, tokenizer))
    return GraphSeparateTokens(plain, tokenizer) if encodes and tokenizer.separate_tokens else plain
