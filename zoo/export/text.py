"""A text model as one graph: tokenizer, search and detokenizer."""

import tensorflow as tf
import tensorflow_text

from zoo.errors import ZooError
from zoo.inference import Translator


class TextService(tf.Module):
    """`serve` maps `text` to `text`, `score` and `status`, each `[batch]`.

    No row may raise: the server merges requests into batches, and would fail them all.
    """

    def __init__(self, translator: Translator) -> None:
        super().__init__()
        if translator.text_model.decoding.seed is not None:
            raise ZooError("an export samples afresh for each request, so it takes no seed")
        # Only the backend's own variables may hang off the root. Keras's objects would be saved in
        # a way that the server cannot load, so they stay out of sight in a closure.
        self.weights = [variable.value for variable in translator.generator.variables]
        self.tokenizer = tensorflow_text.SentencepieceTokenizer(translator.tokenizer.proto)
        self.serve = tf.function(
            lambda text: _serve(translator, self.tokenizer, text),
            input_signature=[tf.TensorSpec([None], tf.string, name="text")],
            autograph=False,
        )


def _serve(
    translator: Translator, tokenizer: tensorflow_text.SentencepieceTokenizer, text: tf.Tensor
) -> dict[str, tf.Tensor]:
    config = translator.model.config
    task = tf.constant(translator.tokenizer.encode(translator.text_model.prefix), tf.int32)
    room = config.max_length - task.shape[0] - 1

    is_utf8 = tf.equal(tf.strings.unicode_transcode(text, "UTF-8", "UTF-8"), text)
    ids = tokenizer.tokenize(tf.where(is_utf8, text, ""))
    status = tf.where(ids.row_lengths() == 0, "empty", "ok")
    status = tf.where(ids.row_lengths() > room, f"too long: over {room} tokens", status)
    status = tf.where(is_utf8, status, "not UTF-8")

    # Only the good rows are decoded. A spare last row keeps the batch from ever being empty.
    good = tf.where(tf.equal(status, "ok"))
    count = tf.shape(good)[0]
    ids = tf.gather(ids, good[:, 0])
    rows = tf.maximum(count, 1)
    ids = tf.RaggedTensor.from_row_lengths(
        ids.values, tf.pad(ids.row_lengths(), [[0, rows - count]])
    )
    source = tf.concat([tf.tile(task[None], [rows, 1]), ids, tf.fill([rows, 1], config.end_id)], 1)
    outputs, scores, at_limit = _decode(translator, tokenizer, source.to_tensor(config.pad_id))

    def put_back(defaults: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return tf.tensor_scatter_nd_update(defaults, good, values[:count])

    return {
        "text": put_back(tf.zeros_like(text), outputs),
        "score": put_back(tf.zeros_like(text, tf.float32), scores),
        "status": put_back(status, tf.where(at_limit, "output stops at the length limit", "ok")),
    }


def _decode(
    translator: Translator, tokenizer: tensorflow_text.SentencepieceTokenizer, source: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The best output for each row, its score, and whether the length limit ended it."""
    options, inputs = translator.text_model.decoding, {"source": source}
    if options.samples:
        shape = [tf.shape(source)[0], options.n_best, translator.model.config.max_length]
        inputs["noise"] = tf.random.uniform(shape)
    found = translator.generator.generate(options, inputs)
    tokens = found.tokens[:, 0]
    # As `Tokenizer.decode` does, skip the ids that spell nothing.
    spells = (tokens < translator.tokenizer.size) & (tokens != translator.tokenizer.unknown_id)
    keep = spells & tf.sequence_mask(found.lengths[:, 0], tf.shape(tokens)[1])
    text = tokenizer.detokenize(tf.ragged.boolean_mask(tokens, keep))
    return text, found.scores[:, 0], found.at_limit[:, 0]
