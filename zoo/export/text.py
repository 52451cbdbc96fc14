"""A text model as one graph: tokenizer, search and detokenizer."""

import re

import tensorflow as tf

from zoo.data.tasks import ESCAPES
from zoo.decoding.options import DecodingOptions
from zoo.export.service import (
    EMPTY,
    TOKEN_IDS,
    Found,
    Reader,
    Rows,
    Service,
    Signature,
    first_trouble,
    misfit,
    padded_inputs,
)
from zoo.inference import Translator

_MOST_BYTES = 1 << 20  # A longer row is not even tokenised.


class TextService(Service):
    """Serves `text`, a UTF-8 string in each row; or `ids` and their `length`."""

    def __init__(self, translator: Translator, xla: bool) -> None:
        super().__init__(translator.text_model, translator.generator.variables, xla)
        self.generator = translator.generator
        self.prefix = translator.tokenizer.encode(translator.text_model.prefix)
        self._parses = translator.task == "parsing"
        self._room = self.config.max_length - len(self.prefix) - 1
        self._too_long = f"too long: over {self._room} tokens"
        text = Reader([tf.TensorSpec([None], tf.string, "text")], self._read_text)
        for name, options in self.named_searches().items():
            if self.generator.draft is None or options.beam_size == 1:
                self.signatures[name] = Signature(text, options)
        ids = Reader(padded_inputs("ids", tf.int32), self._read_ids)
        self.signatures[TOKEN_IDS] = Signature(ids, self.options)

    def search(
        self, options: DecodingOptions, source: tf.Tensor, lengths: tf.Tensor, **noise: tf.Tensor
    ) -> Found:
        found = self.generator.generate(options, {"source": source, **noise})
        return Found(*(field[:, 0] for field in found))

    def _read_text(self, text: tf.Tensor) -> Rows:
        text, troubles = readable(text, self._too_long)
        for bracket, escaped in ESCAPES.items() if self._parses else ():
            text = tf.strings.regex_replace(text, re.escape(bracket), escaped)
        return self._rows(self.root.tokenizer.tokenize(text), *troubles)

    def _read_ids(self, ids: tf.Tensor, length: tf.Tensor) -> Rows:
        config, places = self.config, tf.range(tf.shape(ids)[1])
        # Other tokenizers add the end token themselves.
        real = (places < length[:, None] - 1) | (
            (places < length[:, None]) & (ids != config.end_id)
        )
        foreign = (ids < 0) | (ids >= config.vocabulary_size) | (ids == config.pad_id)
        unknown = tf.reduce_any(real & foreign, axis=1), "an id is padding or out of range"
        return self._rows(tf.ragged.boolean_mask(ids, real), misfit(ids, length), unknown)

    def _rows(self, ids: tf.RaggedTensor, *troubles: tuple[tf.Tensor, str]) -> Rows:
        lengths, count = ids.row_lengths(), ids.nrows(tf.int32)
        status = first_trouble(
            *troubles, (lengths == 0, EMPTY), (lengths > self._room, self._too_long)
        )
        prefix = tf.tile(tf.constant([self.prefix], tf.int32), [count, 1])
        source = tf.concat(
            [prefix, ids[:, : self._room], tf.fill([count, 1], self.config.end_id)], 1
        )
        return Rows(
            source.to_tensor(self.config.pad_id), tf.cast(source.row_lengths(), tf.int32), status
        )


def readable(text: tf.Tensor, too_long: str) -> tuple[tf.Tensor, list[tuple[tf.Tensor, str]]]:
    """The rows, with those emptied that a tokenizer must not see; and why each was."""
    is_huge = tf.strings.length(text) > _MOST_BYTES
    text = tf.where(is_huge, "", text)
    is_utf8 = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8") == text
    return tf.where(is_utf8, text, ""), [(is_huge, too_long), (~is_utf8, "not UTF-8")]
