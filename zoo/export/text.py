"""A text model as one graph: tokenizer, search and detokenizer."""

from typing import Any

import tensorflow as tf

from zoo.export.service import Service, answer_good_rows
from zoo.inference import Translator


def text_service(translator: Translator) -> Service:
    """Serves `text`: a UTF-8 string in each row."""
    text_model, config = translator.text_model, translator.model.config
    task = translator.tokenizer.encode(text_model.prefix)
    room = config.max_length - len(task) - 1

    def serve(service: Service, text: tf.Tensor) -> dict[str, tf.Tensor]:
        is_utf8 = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8") == text
        ids = service.tokenizer.tokenize(tf.where(is_utf8, text, ""))
        status = tf.where(ids.row_lengths() == 0, "empty", "ok")
        status = tf.where(ids.row_lengths() > room, f"too long: over {room} tokens", status)

        def decode(rows: tf.Tensor) -> Any:
            count = tf.size(rows)
            before = tf.tile(tf.constant([task], tf.int32), [count, 1])
            source = tf.concat(
                [before, tf.gather(ids, rows), tf.fill([count, 1], config.end_id)], 1
            )
            inputs = {"source": source.to_tensor(config.pad_id)} | service.noise(count)
            found = translator.generator.generate(text_model.decoding, inputs)
            tokens, lengths, scores, at_limit = (field[:, 0] for field in found)
            return service.detokenize(tokens, lengths), scores, at_limit

        return answer_good_rows(tf.where(is_utf8, status, "not UTF-8"), decode)

    return Service(text_model, translator.generator.variables, "text", serve)
