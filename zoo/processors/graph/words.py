"""Reads `text` for a classifier or a tagger. Its reply's text is the labels, joined by spaces."""

import tensorflow as tf

from zoo.processors.graph import base
from zoo.processors.words import WordProcessor
from zoo.tokenizers import words


def in_graph(processor: WordProcessor) -> base.GraphProcessor:
    tokenizer, table = processor.tokenizer, None
    if isinstance(tokenizer, words.WordFeatures):
        entries = tf.lookup.KeyValueTensorInitializer(
            list(tokenizer.ids), list(tokenizer.ids.values())
        )
        table = tf.lookup.StaticHashTable(entries, processor.config.unknown_id)

    def read(text: tf.Tensor) -> base.Rows:
        text, troubles = base.readable(text, processor.room)
        split = tf.strings.split(tf.strings.regex_replace(text, base.SPACE, " "))
        if table is None:
            pieces = _word_pieces(tokenizer, split.values)  # [words, (pieces), ids]
        else:
            pieces = _features(tokenizer, table, split.values)
        starts = tf.ragged.range(pieces.row_lengths()).values == 0
        marked = tf.concat([pieces.values, tf.cast(starts, tf.int32)[:, None]], axis=1)
        rows = split.with_values(pieces.with_values(marked)).merge_dims(1, 2)
        before, after = ([(*x.ids, 0) for x in own] for own in (tokenizer.before, tokenizer.after))
        return base.framed(rows, before, after, processor.room, 0, *troubles)

    def decode(ids: tf.RaggedTensor) -> tf.Tensor:
        return tf.strings.reduce_join(tf.gather(list(processor.labels), ids), 1, separator=" ")

    return base.GraphProcessor({base.DEFAULT: base.string_reader("text", read)}, decode, table)


def _word_pieces(tokenizer: words.WordPieces, every_word: tf.Tensor) -> tf.RaggedTensor:
    ids = tokenizer.layer.tokenize(every_word)
    nothing = tf.cast(ids.row_lengths() == 0, tf.int64)
    unknowns = tf.fill([tf.reduce_sum(nothing)], tokenizer.unknown.ids[0])
    ids = tf.concat([ids, tf.RaggedTensor.from_row_lengths(unknowns, nothing)], axis=1)
    return ids.with_values(ids.values[:, None])


def _features(
    tokenizer: words.WordFeatures, table: tf.lookup.StaticHashTable, every_word: tf.Tensor
) -> tf.RaggedTensor:
    """What `WordFeatures.split` gives."""
    if tokenizer.splits_punctuation:
        every_word = tf.strings.regex_replace(every_word, words.STANDS_ALONE, r" \1 ")
    parts = tf.strings.split(every_word)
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
