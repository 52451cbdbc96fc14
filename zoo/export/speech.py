"""A speech model as one graph: WAV reader, features, search and detokenizer."""

from typing import Any

import tensorflow as tf

from zoo.data.audio import SAMPLE_RATE
from zoo.export import wav
from zoo.export.service import Service, answer_good_rows
from zoo.inference import Transcriber
from zoo.inference.listening import hear
from zoo.pretrained.whisper_tokens import DETECT


def speech_service(transcriber: Transcriber) -> Service:
    """Serves `audio`: the bytes of a 16-bit PCM WAV file in each row."""
    speech_model, request = transcriber.speech_model, transcriber.request
    config, whisper = speech_model.model.config, speech_model.whisper

    def serve(service: Service, audio: tf.Tensor) -> dict[str, tf.Tensor]:
        def read(content: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            samples, status = wav.decode(content, config.max_seconds)
            length = tf.size(samples)
            return tf.pad(samples, [[0, config.max_samples - length]]), length, status

        def decode(rows: tf.Tensor) -> Any:
            own = tf.gather(lengths, rows)
            width = tf.maximum(tf.reduce_max(own), SAMPLE_RATE)
            inputs = {
                "source": (tf.gather(waveforms, rows)[:, :width], own),
                "language": tf.fill(
                    tf.shape(rows), whisper.language_id(None) if whisper else DETECT
                ),
            }
            heard = hear(speech_model, request, inputs | service.noise(tf.size(rows)))
            return service.detokenize(heard.tokens, heard.lengths), heard.scores, heard.at_limit

        row = (tf.TensorSpec([config.max_samples]), tf.int32, tf.string)
        waveforms, lengths, status = tf.map_fn(read, audio, fn_output_signature=row)
        return answer_good_rows(status, decode)

    return Service(speech_model, speech_model.model.variables, "audio", serve)
