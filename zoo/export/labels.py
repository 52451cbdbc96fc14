"""A classifier or a tagger as one graph: words, their ids, the model, and the labels' names."""

from collections.abc import Sequence

import tensorflow as tf

from zoo.data import words
from zoo.decoding.options import DecodingOptions
from zoo.decoding.parallel import compact, likeliest, mean_where
from zoo.export.service import (
    DEFAULT,
    EMPTY,
    Found,
    Reader,
    Rows,
    Service,
    Signature,
    first_trouble,
)
from zoo.export.text import readable
from zoo.inference import Predictor
from zoo.pretrained.backbone import WordPieces

_SPACE = r"[\pZ\s\v\x1c-\x1f\x{85}]+"  # what Python's `str.split` parts at


class LabelService(Service):
    """Serves `text`. The reply's text is the label, or a tag for each word, joined by spaces."""

    def __init__(self, predictor: Predictor, xla: bool) -> None:
        super().__init__(predictor.label_model, predictor.model.variables, xla)
        self.predictor = predictor
        self.source_spec = tf.TensorSpec(
            [None, None, len(self.tokenizer.unknown.ids) + 1], tf.int32
        )
        text = Reader([tf.TensorSpec([None], tf.string, "text")], self._read)
        self.signatures[DEFAULT] = Signature(text, self.options)

    def search(
        self, options: DecodingOptions, source: tf.Tensor, lengths: tf.Tensor, **noise: tf.Tensor
    ) -> Found:
        labels, log_probs = likeliest(self.predictor.model(source))
        tags_words = self.predictor.label_model.tags_words
        wanted = source[..., -1] > 0 if tags_words else tf.ones_like(labels, tf.bool)
        return Found(*compact(labels, wanted), mean_where(log_probs, wanted), lengths < 0)

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self.predictor.labels[i] for i in ids)

    def _add_tokenizer(self) -> None:
        if isinstance(self.tokenizer, words.WordFeatures):
            ids = self.tokenizer.ids
            entries = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()))
            self.root.features = tf.lookup.StaticHashTable(entries, self.config.unknown_id)

    def _detokenize(self, tokens: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        names = tf.gather(self.predictor.labels, tf.ragged.boolean_mask(tokens, real))
        return tf.strings.reduce_join(names, axis=1, separator=" ")

    def _read(self, text: tf.Tensor) -> Rows:
        room = self.tokenizer.room(self.config.max_length)
        too_long = f"too long: over {room} tokens"
        text, troubles = readable(text, too_long)
        split = tf.strings.split(tf.strings.regex_replace(text, _SPACE, " "))
        to_ids = self._word_pieces if isinstance(self.tokenizer, WordPieces) else self._features
        pieces = to_ids(split.values)  # [words, (pieces), ids]
        starts = tf.ragged.range(pieces.row_lengths()).values == 0
        marked = tf.concat([pieces.values, tf.cast(starts, tf.int32)[:, None]], axis=1)
        rows = split.with_values(pieces.with_values(marked)).merge_dims(1, 2)
        lengths = rows.row_lengths()
        status = first_trouble(*troubles, (lengths == 0, EMPTY), (lengths > room, too_long))

        def edge(own: Sequence[words.Piece]) -> list[tf.Tensor]:
            return [tf.tile([[[*piece.ids, 0]]], [tf.size(text), 1, 1]) for piece in own]

        parts = [*edge(self.tokenizer.before), rows[:, :room], *edge(self.tokenizer.after)]
        source = tf.concat(parts, axis=1)
        dense = source.to_tensor(shape=self.source_spec.shape)
        return Rows(dense, tf.cast(source.row_lengths(), tf.int32), status)

    def _word_pieces(self, every_word: tf.Tensor) -> tf.RaggedTensor:
        ids = self.tokenizer.layer.tokenize(every_word)
        nothing = tf.cast(ids.row_lengths() == 0, tf.int64)
        unknowns = tf.fill([tf.reduce_sum(nothing)], self.tokenizer.unknown.ids[0])
        ids = tf.concat([ids, tf.RaggedTensor.from_row_lengths(unknowns, nothing)], axis=1)
        return ids.with_values(ids.values[:, None])

    def _features(self, every_word: tf.Tensor) -> tf.RaggedTensor:
        """What `WordFeatures.split` gives."""
        if self.tokenizer.splits_punctuation:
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
        return parts.with_values(self.root.features.lookup(tf.stack(names, axis=1)))
