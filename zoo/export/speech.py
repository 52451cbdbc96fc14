"""A speech model as one graph: WAV reader, features, search and detokenizer."""

import tensorflow as tf

from zoo.data.audio import LOUDEST, SAMPLE_RATE
from zoo.decoding.options import DecodingOptions
from zoo.export import wav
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
from zoo.inference import Transcriber
from zoo.inference.listening import hear
from zoo.pretrained.whisper_tokens import DETECT


class SpeechService(Service):
    """Serves `audio`, a WAV file's bytes in each row; or a 16 kHz `waveform` and its `length`."""

    source_spec = tf.TensorSpec([None, None], tf.float32)

    def __init__(self, transcriber: Transcriber, xla: bool) -> None:
        super().__init__(transcriber.speech_model, transcriber.model.variables, xla)
        self.speech_model, self.request = transcriber.speech_model, transcriber.request
        whisper = self.speech_model.whisper
        self.language = whisper.language_id(None) if whisper else DETECT
        files = Reader([tf.TensorSpec([None], tf.string, "audio")], self._read_files)
        for name, options in self.named_searches().items():
            self.signatures[name] = Signature(files, options)
        waveforms = Reader(padded_inputs("waveform", tf.float32), self._read_waveforms)
        for name in ("waveform", TOKEN_IDS):
            self.signatures[name] = Signature(waveforms, self.options)

    def search(
        self, options: DecodingOptions, source: tf.Tensor, lengths: tf.Tensor, **noise: tf.Tensor
    ) -> Found:
        # A second at least, which the features and the test for silence need to have frames.
        source = tf.pad(source, [[0, 0], [0, tf.maximum(SAMPLE_RATE - tf.shape(source)[1], 0)]])
        inputs = {
            "source": (source, lengths),
            "language": tf.fill(tf.shape(lengths), self.language),
        }
        heard = hear(self.speech_model, self.request._replace(options=options), inputs | noise)
        return Found(heard.tokens, heard.lengths, heard.scores, heard.at_limit)

    def _read_files(self, audio: tf.Tensor) -> Rows:
        most = self.config.max_samples

        def read(content: tf.Tensor) -> Rows:
            samples, status = wav.decode(content, self.config.max_seconds)
            return Rows(tf.pad(samples, [[0, most - tf.size(samples)]]), tf.size(samples), status)

        row = Rows(tf.TensorSpec([most]), tf.int32, tf.string)
        return tf.map_fn(read, audio, fn_output_signature=row)

    def _read_waveforms(self, waveform: tf.Tensor, length: tf.Tensor) -> Rows:
        samples = waveform[:, : self.config.max_samples]
        samples = tf.where(tf.sequence_mask(length, tf.shape(samples)[1]), samples, 0.0)
        in_range = tf.reduce_all(tf.abs(samples) <= LOUDEST, axis=1)  # NaN is not.
        status = first_trouble(
            misfit(waveform, length),
            (length == 0, EMPTY),
            (length > self.config.max_samples, f"too long: over {self.config.max_seconds} s"),
            (~in_range, "samples must lie near [-1, 1]"),
        )
        return Rows(samples, length, status)
