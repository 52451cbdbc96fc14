"""What every export shares. A signature reads its rows, searches the good ones, and replies."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf
import tensorflow_text

from zoo.data.byte_pairs import BytePairTokenizer
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.export.buckets import Buckets
from zoo.pretrained.stored import StoredModel

DEFAULT, TOKEN_IDS = "serving_default", "token_ids"
OK, EMPTY, AT_LIMIT = "ok", "empty", "output stops at the length limit"


class Rows(NamedTuple):
    """What a reader makes of a request. Only rows whose status is `ok` need make sense."""

    source: tf.Tensor  # [batch, width]: padded token ids, or samples
    lengths: tf.Tensor
    status: tf.Tensor


class Found(NamedTuple):
    """The best hypothesis for each row."""

    tokens: tf.Tensor  # [batch, the model's max_length]
    lengths: tf.Tensor
    scores: tf.Tensor
    at_limit: tf.Tensor


class Reader(NamedTuple):
    """A kind of request: its named inputs, each with the batch on axis 0, and how to read them."""

    inputs: Sequence[tf.TensorSpec]
    read: Callable[..., Rows]


class Signature(NamedTuple):
    reader: Reader
    options: DecodingOptions


class Service:
    """A model as TensorFlow functions. A subclass defines `search` and fills `signatures`.

    No row may raise: the server merges requests into batches, and would fail them all.
    """

    source_spec = tf.TensorSpec([None, None], tf.int32)

    def __init__(self, stored: StoredModel, variables: Sequence[keras.Variable], xla: bool) -> None:
        if stored.decoding.seed is not None:
            raise ZooError("an export samples afresh for each request, so it takes no seed")
        self.config, self.tokenizer = stored.model.config, stored.tokenizer
        self.card = stored.card
        self.options = dataclasses.replace(stored.decoding, n_best=1)
        self.buckets = Buckets.of(self.config) if xla else None
        self.signatures: dict[str, Signature] = {}
        # Only the backend's own variables may hang off the root. Keras's objects would be saved in
        # a way that the server cannot load.
        self.root = tf.Module()
        self.root.weights = [variable.value for variable in variables]
        self._add_tokenizer()

    def decode(self, ids: Sequence[int]) -> str:
        """The Python model's text for these ids."""
        return self.tokenizer.decode(ids)

    def search(
        self, options: DecodingOptions, source: tf.Tensor, lengths: tf.Tensor, **noise: tf.Tensor
    ) -> Found:
        raise NotImplementedError

    def named_searches(self) -> dict[str, DecodingOptions]:
        """The options given at export, and a quick and a thorough form of them."""
        given = self.options
        if self.config.decoder == "autoregressive":
            beams = given.beam_size if given.beam_size > 1 else 4
            greedy, beam = given.override(beam_size=1), given.override(beam_size=beams)
            return {DEFAULT: given, "greedy": greedy, "beam": beam}
        if self.config.decoder == "ctc":
            return {DEFAULT: given, "one_pass": given}
        refined = given.override(
            iterations=given.iterations if given.iterations > 1 else 4,
            length_beam=given.length_beam if given.length_beam > 1 or given.length else 5,
        )
        return {DEFAULT: given, "one_pass": given.override(iterations=1), "refined": refined}

    def functions(self) -> dict[str, Callable[..., dict[str, tf.Tensor]]]:
        """Each signature as a `tf.function`. Those with equal options share one search."""
        searches = {options: self._traced(options) for _, options in self.signatures.values()}

        def function(name: str, reader: Reader, options: DecodingOptions) -> Callable:
            def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
                rows = reader.read(*inputs)
                found = self._search_good_rows(searches[options], rows)
                return self._reply(found, rows.status, as_ids=name == TOKEN_IDS)

            return tf.function(serve, input_signature=reader.inputs, autograph=False)

        return {name: function(name, *signature) for name, signature in self.signatures.items()}

    def _add_tokenizer(self) -> None:
        if isinstance(self.tokenizer, BytePairTokenizer):
            # A constant would be stored again in each signature.
            self.root.spellings = tf.Variable(self.tokenizer.spellings, trainable=False)
        else:
            self.root.tokenizer = tensorflow_text.SentencepieceTokenizer(self.tokenizer.proto)

    @property
    def _result(self) -> Found:
        tokens = tf.TensorSpec([None, self.config.max_length], tf.int32)
        return Found(tokens, *(tf.TensorSpec([None], x) for x in (tf.int32, tf.float32, tf.bool)))

    def _traced(self, options: DecodingOptions) -> Callable[[tf.Tensor, tf.Tensor], Found]:
        width, is_audio = self.config.max_length, self.config.source == "audio"

        inputs = (
            self.source_spec,
            tf.TensorSpec([None], tf.int32),
            {"noise": tf.TensorSpec([None, 1, width])} if options.samples else {},
        )
        traced = tf.function(
            lambda source, lengths, noise: self.search(options, source, lengths, **noise),
            input_signature=inputs,
            jit_compile=self.buckets is not None,
            autograph=False,
        )

        def search(source: tf.Tensor, lengths: tf.Tensor) -> Found:
            noise = {name: tf.random.uniform([tf.size(lengths), 1, width]) for name in inputs[2]}
            found = traced(source, lengths, noise)
            # One width for every batch, so that a reply's layout owes nothing to its batch mates.
            tokens = tf.pad(found.tokens, [[0, 0], [0, width]])[:, :width]
            return Found(
                tf.ensure_shape(tokens, [None, width]),
                tf.minimum(found.lengths, width),
                found.scores,
                found.at_limit | (found.lengths > width),
            )

        if (buckets := self.buckets) is None:
            return search
        padding = 0 if is_audio else self.config.pad_id
        return lambda *rows: Found(*buckets.run(search, self._result, padding, *rows))

    def _search_good_rows(
        self, search: Callable[[tf.Tensor, tf.Tensor], Found], rows: Rows
    ) -> Found:
        good, count = tf.where(rows.status == OK), tf.size(rows.status)
        blank = Found(*(tf.zeros([count, *spec.shape[1:]], spec.dtype) for spec in self._result))

        def answer() -> Found:
            lengths = tf.gather_nd(rows.lengths, good)
            found = search(tf.gather_nd(rows.source[:, : tf.reduce_max(lengths)], good), lengths)
            return Found(*map(tf.tensor_scatter_nd_update, blank, [good] * len(blank), found))

        return tf.cond(tf.size(good) > 0, answer, lambda: blank)

    def _reply(self, found: Found, status: tf.Tensor, as_ids: bool) -> dict[str, tf.Tensor]:
        # The server would write NaN into its JSON, and no client of the batch could parse that.
        finite = tf.math.is_finite(found.scores)
        status = tf.where(found.at_limit, AT_LIMIT, status)
        reply = {
            "score": tf.where(finite, found.scores, 0.0),
            "status": tf.where(finite, status, "the model's score is not finite"),
        }
        real = tf.sequence_mask(found.lengths, self.config.max_length)
        if as_ids:
            ids = tf.where(real, found.tokens, self.config.pad_id)
            return reply | {"ids": ids, "length": found.lengths}
        return reply | {"text": self._detokenize(found.tokens, real)}

    def _detokenize(self, tokens: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        """What `decode` gives for each row."""
        tokenizer = self.tokenizer
        spells = (tokens < tokenizer.size) & (tokens != tokenizer.unknown_id)
        ids = tf.ragged.boolean_mask(tokens, spells & real)
        if not isinstance(tokenizer, BytePairTokenizer):
            return self.root.tokenizer.detokenize(ids)
        spelt = tf.strings.reduce_join(tf.gather(self.root.spellings, ids), axis=1)
        # The server writes strings into JSON unchecked, and a token may be half a character.
        text = tf.strings.unicode_transcode(spelt, "UTF-8", "UTF-8")
        return tf.strings.strip(tf.strings.regex_replace(text, r"[\s\v]+", " "))


def first_trouble(*troubles: tuple[tf.Tensor, str]) -> tf.Tensor:
    """For each row, the message of the first condition that holds, or else `ok`."""
    status = tf.constant(OK)
    for holds, message in reversed(troubles):
        status = tf.where(holds, message, status)
    return status


def padded_inputs(name: str, dtype: tf.DType) -> list[tf.TensorSpec]:
    """Rows of any width, and their lengths: the server pads with whatever value comes first."""
    return [tf.TensorSpec([None, None], dtype, name), tf.TensorSpec([None], tf.int32, "length")]


def misfit(values: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, str]:
    return (lengths < 0) | (lengths > tf.shape(values)[1]), "length does not fit the row"
