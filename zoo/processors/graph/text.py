"""Reads `text`, a UTF-8 string in each row; or `ids` and their `length`."""

import functools
import re

import tensorflow as tf

from zoo.data.tasks import ESCAPES
from zoo.processors.graph import base, sentences, subwords
from zoo.processors.text import UNKNOWN, TextProcessor


def in_graph(processor: TextProcessor) -> base.GraphProcessor:
    tokenizer, config = subwords.in_graph(processor.tokenizer), processor.config
    frame = (processor.lead, [config.end_id], processor.room, config.pad_id)

    def read_text(text: tf.Tensor) -> base.Rows:
        text, troubles = base.readable(text, processor.room, tokenizer.most_bytes)
        troubles.append((tf.strings.regex_full_match(text, f"({base.SPACE})?"), base.EMPTY))
        for bracket, escaped in ESCAPES.items() if processor.task == "parsing" else ():
            text = tf.strings.regex_replace(text, re.escape(bracket), escaped)
        return base.framed(tokenizer.encode(processor.joint + text), *frame, *troubles)

    def read_ids(ids: tf.Tensor, length: tf.Tensor) -> base.Rows:
        # Other tokenizers add the start and end tokens themselves.
        places = tf.range(tf.shape(ids)[1])
        left = length[:, None] - places
        real = (left > 1) | ((left == 1) & (ids != config.end_id))
        for place, token in enumerate(processor.tokenizer.source_start):
            real &= (places != place) | (ids != token)
        foreign = (ids < 0) | (ids >= config.vocabulary_size) | (ids == config.pad_id)
        unknown = tf.reduce_any(real & foreign, axis=1), "an id is padding or out of range"
        own = tf.ragged.boolean_mask(ids, real)
        return base.framed(own, *frame, base.misfit(ids, length), unknown)

    split = sentences.split if processor.splits else None
    readers = {
        base.DEFAULT: base.string_reader("text", read_text)._replace(split=split),
        base.TOKEN_IDS: base.padded_reader("ids", "int32", read_ids, processor.ids),
    }
    decode = functools.partial(tokenizer.decode, unknown=UNKNOWN)
    return base.GraphProcessor(readers, decode, tokenizer, processor.tokenizer.unknown_id)
