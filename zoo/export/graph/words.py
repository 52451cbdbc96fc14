"""Reads `text` for a classifier or a tagger. Its reply's text is the labels, joined by spaces."""

import sys
import unicodedata
from typing import Any

import tensorflow as tf
import tensorflow_text

from zoo.data.processors.words import WordProcessor
from zoo.data.tokenizers import words
from zoo.decoding.program import Labels
from zoo.export.graph import base

_LONGEST_WORD = 100  # characters; BERT treats a longer word as unknown


def in_graph(processor: WordProcessor) -> base.GraphProcessor:
    tokenizer = processor.tokenizer
    has_features = isinstance(tokenizer, words.WordFeatures)
    table = (
        _table(tokenizer.ids, processor.config.unknown_id)
        if has_features
        else _WordPieces(tokenizer)
    )

    def read(text: tf.Tensor) -> base.Rows:
        text, rules = base.readable(text, processor.room)
        split = tf.strings.split(tf.strings.regex_replace(text, base.SPACE, " "))
        # [words, (pieces), ids]
        pieces = (
            _features(tokenizer, table, split.values) if has_features else table.split(split.values)
        )
        starts = tf.ragged.range(pieces.row_lengths()).values == 0
        marked = tf.concat([pieces.values, tf.cast(starts, tf.int32)[:, None]], axis=1)
        rows = split.with_values(pieces.with_values(marked)).merge_dims(1, 2)
        before, after = (
            [(*x.ids, 0) for x in side] for side in (tokenizer.before, tokenizer.after)
        )
        return base.framed(rows, before, after, processor.room, 0, *rules)

    def decode(ids: tf.RaggedTensor) -> tf.Tensor:
        return tf.strings.reduce_join(tf.gather(list(processor.labels), ids), 1, separator=" ")

    readers = {base.DEFAULT: base.string_reader("text", read)}
    return base.GraphProcessor(readers, decode, table, programs=lambda *_: {"labels": Labels()})


def _table(entries: dict[str, Any], default: Any) -> tf.lookup.StaticHashTable:
    pairs = tf.lookup.KeyValueTensorInitializer(list(entries), list(entries.values()))
    return tf.lookup.StaticHashTable(pairs, default)


class _WordPieces(tf.Module):
    """BERT's tokenizer. The server cannot normalise Unicode, so a table maps each character."""

    def __init__(self, tokenizer: words.WordPieces) -> None:
        self._unknown_id = tokenizer.unknown.ids[0]
        self._changes = _table(_changes(tokenizer.bert), "?")  # "?" means unchanged.
        self._pieces = tensorflow_text.FastWordpieceTokenizer(
            tokenizer.vocabulary,
            max_bytes_per_word=400,
            token_out_type=tf.int32,
            no_pretokenization=True,
        )

    def split(self, all_words: tf.Tensor) -> tf.RaggedTensor:
        letters = tf.strings.unicode_split(
            tf.strings.regex_replace(all_words, r"\p{Co}", ""), "UTF-8"
        )
        changed = self._changes.lookup(letters.values)
        letters = letters.with_values(tf.where(changed == "?", letters.values, changed))
        parts = tf.strings.split(tf.strings.reduce_join(letters, axis=1))
        is_long = tf.strings.length(parts.values, "UTF8_CHAR") > _LONGEST_WORD
        pieces = self._pieces.tokenize(tf.where(is_long, "\0", parts.values))  # NUL is in no piece.
        ids = parts.with_values(pieces).merge_dims(1, 2)
        is_empty = tf.cast(ids.row_lengths() == 0, tf.int64)
        unknowns = tf.fill([tf.reduce_sum(is_empty)], self._unknown_id)
        ids = tf.concat([ids, tf.RaggedTensor.from_row_lengths(unknowns, is_empty)], axis=1)
        return ids.with_values(ids.values[:, None])


def _changes(bert: Any) -> dict[str, str]:
    """Maps each character that BERT changes, drops or splits off to its replacement. Private-use
    characters are left out, because BERT drops them all."""
    changes = {}
    for letter in map(chr, range(sys.maxunicode + 1)):
        if unicodedata.category(letter) not in ("Cs", "Co", "Cn"):
            normalised = bert.normalizer.normalize_str(f"a{letter}a")
            parts = bert.pre_tokenizer.pre_tokenize_str(normalised)
            if (changed := " ".join(part for part, _ in parts)[1:-1]) != letter:
                changes[letter] = changed
    return changes


def _features(
    tokenizer: words.WordFeatures, table: tf.lookup.StaticHashTable, all_words: tf.Tensor
) -> tf.RaggedTensor:
    """Computes the ids of `WordFeatures.split` in TensorFlow ops."""
    if tokenizer.splits_punctuation:
        all_words = tf.strings.regex_replace(all_words, words.STANDS_ALONE, r" \1 ")
    parts = tf.strings.split(all_words)
    lower, shape = tf.strings.lower(parts.values, "utf-8"), parts.values
    for pattern, mark in words.SHAPE_RULES:
        shape = tf.strings.regex_replace(shape, pattern, mark)
    size = tf.strings.length(lower, "UTF8_CHAR")

    def letters(start: tf.Tensor, count: int) -> tf.Tensor:
        return tf.strings.substr(lower, start, size * 0 + count, unit="UTF8_CHAR")

    names = ["=" + lower, "~" + shape]
    names += [f"{n}<" + letters(size * 0, n) for n in words.PREFIXES]
    names += [f"{n}>" + letters(tf.maximum(size - n, 0), n) for n in words.SUFFIXES]
    return parts.with_values(table.lookup(tf.stack(names, axis=1)))
