"""Reads `audio`, a WAV file's bytes in each row; or a 16 kHz `waveform` and its `length`."""

import functools
import io
import math

import numpy as np
import soundfile
import tensorflow as tf

from zoo.data.audio.read import LOUDEST, MIN_RATE, OPPOSED, SAMPLE_RATE
from zoo.data.processors.audio import AudioProcessor
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import ANY_LENGTH, ProgramKey, Search
from zoo.export.graph import base, caveats, tokenizers
from zoo.export.graph.base import EMPTY, OK, Rows, first_status
from zoo.models import Seq2Seq

MAX_RATE = 192_000
_PCM, _EXTENSIBLE = 1, 0xFFFE
_MOST_CHUNKS = 64
_ZERO_CROSSINGS = 16  # on each side of the resampling filter


def decode_wav(wav: tf.Tensor, max_seconds: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a WAV file's 16 kHz mono samples (none unless the status is `ok`) and its status."""
    header, data = _slice(wav, *_chunk(wav, b"fmt ")), _samples(wav)
    encoding, channels, bits = (_number(header, at, 2) for at in (0, 2, 14))
    encoding = tf.where(encoding == _EXTENSIBLE, _number(header, 24, 2), encoding)
    rate = _number(header, 4, 4)
    frames = tf.cast(tf.strings.length(data), tf.int64) // tf.maximum(2 * channels, 1)
    is_wav = (_slice(wav, 0, 4) == b"RIFF") & (_slice(wav, 8, 4) == b"WAVE") & (channels > 0)

    status = first_status(
        (wav == b"", EMPTY),
        (~is_wav, "not a WAV file"),
        ((encoding != _PCM) | (bits != 16), "not 16-bit PCM"),
        ((rate < MIN_RATE) | (rate > MAX_RATE), f"sample rate outside {MIN_RATE} to {MAX_RATE} Hz"),
        (frames == 0, EMPTY),
        (frames > rate * max_seconds, f"too long: over {max_seconds} s"),
    )

    def read() -> tf.Tensor:
        values = tf.io.decode_raw(_slice(data, 0, frames * channels * 2), tf.int16)
        samples = tf.cast(tf.reshape(values, [frames, channels]), tf.float32) / 32768
        mono = _mixed(samples)
        return tf.cond(rate == SAMPLE_RATE, lambda: mono, lambda: _resample(mono, rate))

    return tf.cond(status == OK, read, lambda: tf.zeros([0])), status


def _samples(wav: tf.Tensor) -> tf.Tensor:
    """Returns the data chunk. If no valid chunk follows it, as after a recorder's crash, the
    chunk's size is taken to be wrong, and the rest of the file is included."""
    at, size = _chunk(wav, b"data")
    after = _slice(wav, at + size + size % 2, 4)
    is_end = tf.strings.regex_full_match(after, r"(?s)[\w ]{4}|(ID3|TAG).|")
    return _slice(wav, at, tf.where(is_end, size, 1 << 32))


def _mixed(samples: tf.Tensor) -> tf.Tensor:
    """Mixes to mono. As in `zoo.data.audio`, a channel of opposite polarity is inverted first."""
    centred = samples - tf.reduce_mean(samples, axis=0)
    power = tf.reduce_sum(tf.square(centred), axis=0)
    shared = tf.reduce_sum(centred * tf.gather(centred, [tf.argmax(power)], axis=1), axis=0)
    signs = tf.where(shared < OPPOSED * tf.sqrt(power * tf.reduce_max(power)), -1.0, 1.0)
    return tf.reduce_mean(samples * signs * signs[0], axis=1)


def _resample(samples: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
    """Resamples by windowed sinc, one tap at a time, so that memory is only the output's size."""
    # The filter passes 95% of what the lower of the two rates can hold.
    cutoff = 0.95 * tf.minimum(1.0, SAMPLE_RATE / tf.cast(rate, tf.float32))
    reach = tf.cast(tf.math.ceil(_ZERO_CROSSINGS / cutoff), tf.int64)
    places = tf.range((tf.size(samples, tf.int64) * SAMPLE_RATE + rate - 1) // rate) * rate
    whole, phase = places // SAMPLE_RATE, places % SAMPLE_RATE
    fractions = tf.range(SAMPLE_RATE, dtype=tf.float32) / SAMPLE_RATE
    padded = tf.pad(samples, [[reach, reach + 1]])

    def add_tap(tap: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        angle = math.pi * cutoff * (tf.cast(tap - reach, tf.float32) - fractions)
        sinc = tf.where(angle == 0, 1.0, tf.sin(angle) / angle)
        window = tf.cos(tf.minimum(tf.abs(angle) / _ZERO_CROSSINGS, math.pi) / 2) ** 2
        weights = tf.gather(cutoff * sinc * window, phase)
        return tap + 1, total + weights * tf.gather(padded, whole + tap)

    start = (tf.constant(0, tf.int64), tf.zeros_like(whole, tf.float32))
    return tf.while_loop(lambda tap, _: tap <= 2 * reach, add_tap, start, parallel_iterations=1)[1]


def _chunk(wav: tf.Tensor, name: bytes) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the body's offset and size for the first chunk `name`, or an offset past the end."""

    def next_chunk(at: tf.Tensor) -> list[tf.Tensor]:
        size = _number(wav, at + 4, 4)
        return [at + 8 + size + size % 2]

    def is_other(at: tf.Tensor) -> tf.Tensor:
        return (_slice(wav, at, 4) != name) & (_slice(wav, at, 4) != b"")

    (at,) = tf.while_loop(
        is_other, next_chunk, [tf.constant(12, tf.int64)], maximum_iterations=_MOST_CHUNKS
    )
    return tf.where(_slice(wav, at, 4) == name, at + 8, 1 << 32), _number(wav, at + 4, 4)


def _number(content: tf.Tensor, at: tf.Tensor, size: int) -> tf.Tensor:
    """Reads a little-endian unsigned integer. Bytes past the end count as zeros."""
    digits = tf.io.decode_raw(_slice(content, at, size), tf.uint8, fixed_length=size)
    return tf.reduce_sum(tf.cast(digits, tf.int64) * [256**i for i in range(size)])


def _slice(content: tf.Tensor, at: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Slices bytes with clamping, as Python does, because `substr` raises past the end."""
    length = tf.cast(tf.strings.length(content), tf.int64)
    start = tf.minimum(tf.cast(at, tf.int64), length)
    return tf.strings.substr(content, start, tf.minimum(tf.cast(size, tf.int64), length - start))


def in_graph(processor: AudioProcessor) -> base.GraphProcessor:
    tokenizer = tokenizers.in_graph(processor.tokenizer, encodes=False)
    most, seconds = processor.config.max_samples, processor.config.max_seconds

    def read_file(content: tf.Tensor) -> Rows:
        samples, status = decode_wav(content, seconds)
        return Rows(tf.pad(samples, [[0, most - tf.size(samples)]]), tf.size(samples), status)

    def read_files(audio: tf.Tensor) -> Rows:
        row = Rows(tf.TensorSpec([most]), tf.int32, tf.string)
        return tf.map_fn(read_file, audio, fn_output_signature=row)

    def read_waveforms(waveform: tf.Tensor, length: tf.Tensor) -> Rows:
        samples = waveform[:, :most]
        samples = tf.where(tf.sequence_mask(length, tf.shape(samples)[1]), samples, 0.0)
        in_range = tf.reduce_all(tf.abs(samples) <= LOUDEST, axis=1)  # False for NaN
        status = base.first_status(
            base.bad_length(waveform, length),
            (length == 0, base.EMPTY),
            (length > most, f"too long: over {seconds} s"),
            (~in_range, "samples must lie near [-1, 1]"),
        )
        return Rows(samples, length, status)

    def decode(ids: tf.RaggedTensor) -> tf.Tensor:
        return tf.strings.strip(tf.strings.regex_replace(tokenizer.decode(ids), r"[\s\v]+", " "))

    waveforms = base.padded_reader("waveform", "float32", read_waveforms, np.asarray)
    files = base.string_reader("audio", read_files, _wav_file)._replace(caveats=_mix_caveats)
    readers = {base.DEFAULT: files, "waveform": waveforms, base.TOKEN_IDS: waveforms}
    row_caveats = functools.partial(caveats.of_audio, processor)
    programs = functools.partial(_programs, processor)
    return base.GraphProcessor(readers, decode, tokenizer, caveats=row_caveats, programs=programs)


def _programs(
    processor: AudioProcessor, model: Seq2Seq, searches: dict[str, DecodingOptions]
) -> dict[str, ProgramKey]:
    """The pipeline searches with any prompt, for token times and languages too. A model that
    hallucinates also needs sampling, for its temperature fallback."""

    def search(options: DecodingOptions) -> Search:
        return Search(
            options,
            prefixed="prefix" in model.decoder.takes,
            limited="max_length" in model.decoder.options,
            detailed=True,
            detecting=bool(processor.prompter.codes),
            prompt_length=ANY_LENGTH if processor.prompt() else None,
            tempered=options.samples,
        )

    given = searches["search"]
    programs: dict[str, ProgramKey] = {"search": search(given)}
    if processor.prompter.hallucinates and not given.samples:
        programs["sample"] = search(given.override(temperature=1.0))
    return programs


def _mix_caveats(audio: tf.Tensor) -> tf.Tensor:
    """Returns each WAV file's status: only the command mixes channels by their layout."""

    def channels(wav: tf.Tensor) -> tf.Tensor:
        return _number(wav, _chunk(wav, b"fmt ")[0] + 2, 2)

    counts = tf.map_fn(channels, audio, fn_output_signature=tf.int64)
    return first_status((counts > 2, base.SURROUND))


def _wav_file(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, (samples * 32768).astype("int16"), SAMPLE_RATE, format="WAV")
    return file.getvalue()
