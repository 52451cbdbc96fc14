"""Reads `audio`, a WAV file's bytes in each row; or a 16 kHz `waveform` and its `length`."""

import functools
import io

import numpy as np
import soundfile
import tensorflow as tf

from zoo.data.audio import LOUDEST, SAMPLE_RATE
from zoo.processors.audio import AudioProcessor
from zoo.processors.graph import base, caveats, subwords, wav
from zoo.processors.graph.base import Rows


def in_graph(processor: AudioProcessor) -> base.GraphProcessor:
    tokenizer = subwords.in_graph(processor.tokenizer, encodes=False)
    most, seconds = processor.config.max_samples, processor.config.max_seconds

    def read_file(content: tf.Tensor) -> Rows:
        samples, status = wav.decode(content, seconds)
        return Rows(tf.pad(samples, [[0, most - tf.size(samples)]]), tf.size(samples), status)

    def read_files(audio: tf.Tensor) -> Rows:
        row = Rows(tf.TensorSpec([most]), tf.int32, tf.string)
        return tf.map_fn(read_file, audio, fn_output_signature=row)

    def read_waveforms(waveform: tf.Tensor, length: tf.Tensor) -> Rows:
        samples = waveform[:, :most]
        samples = tf.where(tf.sequence_mask(length, tf.shape(samples)[1]), samples, 0.0)
        in_range = tf.reduce_all(tf.abs(samples) <= LOUDEST, axis=1)  # NaN is not.
        status = base.first_trouble(
            base.misfit(waveform, length),
            (length == 0, base.EMPTY),
            (length > most, f"too long: over {seconds} s"),
            (~in_range, "samples must lie near [-1, 1]"),
        )
        return Rows(samples, length, status)

    def decode(ids: tf.RaggedTensor) -> tf.Tensor:
        return tf.strings.strip(tf.strings.regex_replace(tokenizer.decode(ids), r"[\s\v]+", " "))

    waveforms = base.padded_reader("waveform", "float32", read_waveforms, np.asarray)
    files = base.string_reader("audio", read_files, _wav_file)
    readers = {base.DEFAULT: files, "waveform": waveforms, base.TOKEN_IDS: waveforms}
    row_caveats = functools.partial(caveats.of_audio, processor)
    return base.GraphProcessor(readers, decode, tokenizer, caveats=row_caveats)


def _wav_file(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, (samples * 32768).astype("int16"), SAMPLE_RATE, format="WAV")
    return file.getvalue()
