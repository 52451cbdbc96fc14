"""Reads `text`, a UTF-8 string in each row; or `ids` and their `length`."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data.language_codes import english_name
from zoo.data.processors.text import TASK_PREFIX, UNKNOWN, TextProcessor
from zoo.data.tasks import ESCAPES
from zoo.data.tokenizers import languages
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Attend, ProgramKey, Search
from zoo.export.graph import base, caveats, sentences, tokenizers
from zoo.inference.served.keys import TOTAL_SCORE, with_all_paths
from zoo.layers import DecoderBlock, MultiHeadAttention
from zoo.models import Seq2Seq


def in_graph(processor: TextProcessor) -> base.GraphProcessor:
    tokenizer, config = tokenizers.in_graph(processor.tokenizer), processor.config
    frame = (processor.lead, processor.tail, processor.room, config.pad_id)

    def read_text(text: tf.Tensor) -> base.Rows:
        text, rules = base.readable(text, processor.room, tokenizer.most_bytes)
        rules.append((tf.strings.regex_full_match(text, f"({base.SPACE})?"), base.EMPTY))
        if processor.instruction == TASK_PREFIX and processor.language_pairs:
            rules.append((_asks_for_unknown_pair(text, processor), "unknown target_language"))
        if processor.is_prose:
            text = tf.strings.regex_replace(text, f"^{base.SPACE}|{base.SPACE}$", "")
        if processor.task == "parsing":
            for bracket, escaped in ESCAPES.items():
                text = tf.strings.regex_replace(text, re.escape(bracket), escaped)
        return base.framed(tokenizer.encode(processor.joint + text), *frame, *rules)

    def read_ids(ids: tf.Tensor, length: tf.Tensor) -> base.Rows:
        # Drop any start and end tokens that the client's tokenizer added, since `framed` adds them.
        places = tf.range(tf.shape(ids)[1])
        remaining = length[:, None] - places
        keeps_last = (ids != config.end_id) | config.is_language_model
        real = (remaining > 1) | ((remaining == 1) & keeps_last)
        for place, token in enumerate(processor.tokenizer.source_start[:1]):
            real &= (places != place) | (ids != token)
        vocabulary_size = config.source_vocabulary_size or config.vocabulary_size
        invalid = (ids < 0) | (ids >= vocabulary_size) | (ids == config.pad_id)
        bad_id = tf.reduce_any(real & invalid, axis=1), "an id is padding or out of range"
        content = tf.ragged.boolean_mask(ids, real)
        return base.framed(content, *frame, base.bad_length(ids, length), bad_id)

    texts = base.string_reader("text", read_text)._replace(
        split=sentences.split if processor.splits else None,
        caveats=functools.partial(caveats.of_text, processor, processor.language),
        sentence_caveats=functools.partial(caveats.of_sentences, processor),
    )
    readers = {
        base.DEFAULT: texts,
        base.TOKEN_IDS: base.padded_reader("ids", "int32", read_ids, processor.ids),
    }
    decode_options = {"unknown": UNKNOWN} if processor.strips else {"strip": False}
    decode = functools.partial(tokenizer.decode, **decode_options)
    if languages.starts(processor.tokenizer):
        readers["languages"] = _with_languages(readers[base.DEFAULT], processor)
    unknown_ids = sorted(processor.unread_ids), processor.target_tokenizer.unknown_id
    return base.GraphProcessor(readers, decode, tokenizer, unknown_ids, programs=_programs)


def _programs(model: Seq2Seq, searches: dict[str, DecodingOptions]) -> dict[str, ProgramKey]:
    """The pipeline searches, scores to choose missing letters, and attends to put tags back."""
    takes: dict[str, Any] = {
        "prefixed": "prefix" in model.decoder.takes,
        "limited": "max_length" in model.decoder.options,
        "banning": True,
    }
    programs: dict[str, ProgramKey] = {
        name: Search(with_all_paths(x), tempered=x.samples, **takes) for name, x in searches.items()
    }
    programs["score"] = TOTAL_SCORE
    # A language model has no cross-attention, and a user's own layer may not show its weights.
    if all(
        isinstance(block, DecoderBlock) and isinstance(block.cross_attention, MultiHeadAttention)
        for block in model.decoder.blocks
    ):
        programs["attend"] = Attend()
    return programs


def _asks_for_unknown_pair(text: tf.Tensor, processor: TextProcessor) -> tf.Tensor:
    """Returns whether each row starts with a T5 task that the pipeline would refuse."""

    def asks_for(source: str, target: str) -> tf.Tensor:
        pattern = rf"(?is:\s*translate (?:from )?{source} (?:in)?to {target}:.*)"
        return tf.strings.regex_full_match(text, pattern)

    known = [asks_for(*map(english_name, pair)) for pair in processor.language_pairs]
    return asks_for(r"[\pL\pN_]+", r"[\pL\pN_]+") & ~tf.reduce_any(known, axis=0)


def _is_declared_pair(codes: Sequence[tf.Tensor], processor: TextProcessor) -> tf.Tensor:
    """Returns whether each row's two codes are a pair of the model's. An empty code fits any."""
    given = tf.strings.lower(tf.stack(list(codes), 1))[:, None]  # [rows, 1, 2]
    fits = (given == tf.constant(list(processor.language_pairs))) | (given == "")
    return tf.reduce_any(tf.reduce_all(fits, axis=2), axis=1)


def _with_languages(plain: base.Reader, processor: TextProcessor) -> base.Reader:
    """Returns a reader that takes language codes in each row, which override the processor's."""
    tokenizer, names = processor.tokenizer, [f"{side}_language" for side in languages.SIDES]
    known = list(tokenizer.languages)

    def read(text: tf.Tensor, *codes: tf.Tensor) -> base.Rows:
        rows, given = plain.read(text), dict(zip(languages.SIDES, codes, strict=True))
        if processor.language_pairs:
            is_known = _is_declared_pair(codes, processor)
            rows = rows._replace(status=tf.where(is_known, rows.status, "unknown target_language"))
        for side, start in languages.starts(tokenizer).items():
            exact = given[side][:, None] == known  # Opus-MT may have both `pt_br` and `pt_BR`.
            loose = tf.strings.lower(given[side])[:, None] == [code.lower() for code in known]
            matches = tf.where(tf.reduce_any(exact, axis=1, keepdims=True), exact, loose)
            matching_ids = tf.where(matches, list(tokenizer.languages.values()), -1)
            tokens = tf.reduce_max(matching_ids, axis=1, keepdims=True)
            status = tf.where(tokens[:, 0] < 0, f"unknown {side}_language", rows.status)
            rows = rows._replace(status=status)
            if start == "source_start":
                rows = rows._replace(source=tf.concat([tokens, rows.source[:, 1:]], 1))
            else:
                begin = tokens * 0 + processor.config.begin_id
                rows = rows._replace(prompt=tf.concat([begin, tokens], 1))
        return rows

    def request(items: Sequence[str]) -> list[np.ndarray]:
        codes = ((languages.chosen(tokenizer, side) or "").encode() for side in languages.SIDES)
        return [*plain.request(items), *(np.array([x] * (len(items) + 1), object) for x in codes)]

    inputs = [*plain.inputs, *(tf.TensorSpec([None], tf.string, name) for name in names)]
    # A row may be in any language, whose abbreviations the graph does not know.
    language = None if "source" in languages.starts(tokenizer) else processor.language
    row_caveats = functools.partial(caveats.of_text, processor, language)
    sentence_caveats = functools.partial(caveats.of_sentences, processor, any_languages=True)
    return base.Reader(inputs, read, request, plain.split, row_caveats, sentence_caveats)
