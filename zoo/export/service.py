"""What every export shares: the root object that the server can load, and the reply's layout."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf
import tensorflow_text

from zoo.data.byte_pairs import BytePairTokenizer
from zoo.errors import ZooError
from zoo.pretrained.folder import StoredModel

Reply = dict[str, tf.Tensor]


class Service(tf.Module):
    """`serve` maps one string for each row to `text`, `score` and `status`, each `[batch]`.

    No row may raise: the server merges requests into batches, and would fail them all.
    """

    def __init__(
        self,
        stored: StoredModel,
        variables: Sequence[keras.Variable],
        input_name: str,
        serve: Callable[["Service", tf.Tensor], Reply],
    ) -> None:
        super().__init__()
        if stored.decoding.seed is not None:
            raise ZooError("an export samples afresh for each request, so it takes no seed")
        # Only the backend's own variables may hang off the root. Keras's objects would be saved in
        # a way that the server cannot load, so they stay out of sight in closures.
        self.weights = [variable.value for variable in variables]
        self._stored = lambda: stored
        if not isinstance(stored.tokenizer, BytePairTokenizer):
            self.tokenizer = tensorflow_text.SentencepieceTokenizer(stored.tokenizer.proto)
        self.serve = tf.function(
            lambda rows: serve(self, rows),
            input_signature=[tf.TensorSpec([None], tf.string, name=input_name)],
            autograph=False,
        )

    def noise(self, rows: tf.Tensor) -> dict[str, tf.Tensor]:
        """The further input of a search that samples."""
        options, config = self._stored().decoding, self._stored().model.config
        if not options.samples:
            return {}
        return {"noise": tf.random.uniform([rows, options.n_best, config.max_length])}

    def detokenize(self, tokens: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """What the Python tokenizer's `decode` gives for each row."""
        tokenizer = self._stored().tokenizer
        spells = (tokens < tokenizer.size) & (tokens != tokenizer.unknown_id)
        ids = tf.ragged.boolean_mask(
            tokens, spells & tf.sequence_mask(lengths, tf.shape(tokens)[1])
        )
        if not isinstance(tokenizer, BytePairTokenizer):
            return self.tokenizer.detokenize(ids)
        spelt = tf.strings.reduce_join(tf.gather(tf.constant(tokenizer.spellings), ids), axis=1)
        # The server writes strings into JSON unchecked, and a token may be half a character.
        text = tf.strings.unicode_transcode(spelt, "UTF-8", "UTF-8")
        return tf.strings.strip(tf.strings.regex_replace(text, r"[\s\v]+", " "))


def answer_good_rows(
    status: tf.Tensor, decode: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]
) -> Reply:
    """`decode(rows)` gives their text, their score and whether the length limit ended them."""
    good = tf.cast(tf.where(status == "ok"), tf.int32)
    blank = {
        "text": tf.zeros_like(status),
        "score": tf.zeros_like(status, tf.float32),
        "status": status,
    }

    def answer() -> Reply:
        text, score, at_limit = decode(good[:, 0])
        outcome = tf.where(at_limit, "output stops at the length limit", "ok")
        found = {"text": text, "score": score, "status": outcome}
        return {name: tf.tensor_scatter_nd_update(blank[name], good, found[name]) for name in blank}

    return tf.cond(tf.size(good) > 0, answer, lambda: blank)
