"""Converts audio files and arrays to 16 kHz mono float32."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.lazy import lazy_import
from zoo.data.audio.containers import File, Reading, Warn, clock, frames, stated_seconds
from zoo.data.audio.filters import Block
from zoo.data.audio.tracks import Track, matching_tracks

soxr = lazy_import("soxr")

logger = logging.getLogger(__name__)

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 1000, 768_000
LOUDEST = 16  # A float sample past this is taken for an unscaled integer.
OPPOSED = -0.5  # Channels that correlate below this would cancel each other in a mix.
_BLOCK_SECONDS = 2

# A file, or samples (`[samples]` or `[samples, channels]`, integer or float) with their rate.
Audio: TypeAlias = File | tuple[np.ndarray, int]
Blocks: TypeAlias = Iterator[Block]


def stream_channels(
    audio: Audio,
    warn: Warn,
    mix: bool = True,
    track: Track = None,
    damaged: Warn | None = None,
    block_seconds: float = _BLOCK_SECONDS,
) -> Iterator[np.ndarray]:
    """Yields blocks `[samples, channels]`, so that a long recording takes little memory.

    Args:
        warn: gets each warning, which does not name the file.
        mix: mix the channels to one.
        track: an audio track's number, from 1, or its language; by default the one the file marks.
        damaged: gets, in place of `warn`, each warning that the file is cut short or damaged.
        block_seconds: how much of a file is read for each block.
    """
    with _named(audio):
        if is_file(audio):
            blocks = _file_blocks(audio, Reading(track, mix, warn, damaged or warn), block_seconds)
        else:
            matching_tracks([None], track)  # An array is one track, of no language.
            blocks = _array_blocks(audio)
        yield from _resampled(((_mixed(x), rate) for x, rate in blocks) if mix else blocks)


def stream_audio(audio: Audio) -> Iterator[np.ndarray]:
    """Yields mono blocks, and logs a warning for any damage."""
    blocks = stream_channels(audio, lambda message: logger.warning(f"{name_of(audio)}: {message}"))
    return (block[:, 0] for block in blocks)


def read_audio(audio: Audio) -> np.ndarray:
    return np.concatenate([np.zeros(0, "float32"), *stream_audio(audio)])


def duration(audio: Audio, exact: bool = True) -> float:
    """Returns the length in seconds. An undeclared one is decoded if `exact`, else estimated."""
    with _named(audio):
        if not is_file(audio):
            samples, rate = _checked_array(audio)
            return len(samples) / rate
        source: Any = audio
        if (seconds := stated_seconds(source, exact)) is not None:
            return seconds
        return sum(len(samples) / rate for samples, rate in frames(source, Reading()))


def is_file(audio: object) -> bool:
    return isinstance(audio, str | Path | bytes) or hasattr(audio, "read")


def name_of(audio: Audio) -> str:
    if isinstance(audio, str | Path):
        return "standard input" if str(audio) == "-" else str(audio)
    name = getattr(audio, "name", None)  # A temporary file has None or a number here.
    if isinstance(name, str):
        return name
    return "the file" if is_file(audio) else "the array"


def change_speed(samples: np.ndarray, factor: float) -> np.ndarray:
    """Returns `samples` played `factor` times as fast, which also scales the pitch."""
    if factor == 1:
        return samples
    return soxr.resample(samples, SAMPLE_RATE * factor, SAMPLE_RATE, "MQ")


@contextlib.contextmanager
def _named(audio: Audio) -> Iterator[None]:
    try:
        yield
    except ZooError as error:
        raise ZooError(f"{name_of(audio)}: {error}") from None


def _file_blocks(source: Any, reading: Reading, block_seconds: float) -> Blocks:
    scale, seconds, was_valid = 1.0, 0.0, True
    for block, rate in _gathered(frames(source, reading), block_seconds):
        valid = np.abs(block) <= 2**31  # False for NaN too.
        if valid.all():
            scale = max(scale, _full_scale(block))
        elif was_valid:
            at = seconds + valid.all(axis=1).argmin() / rate
            reading.damaged(
                f"damaged at {clock(at)}, where its samples are NaN or out of all range"
            )
        seconds += len(block) / rate
        was_valid = bool(valid.all())
        yield np.clip(np.where(valid, block, 0) / np.float32(scale), -LOUDEST, LOUDEST), rate


def _gathered(short: Blocks, seconds: float) -> Blocks:
    """Joins frames of a few milliseconds into blocks of at least these `seconds`."""
    for (rate, _), alike in itertools.groupby(short, lambda x: (x[1], x[0].shape[1])):
        parts, size = [], 0
        for samples, _ in alike:
            parts.append(samples)
            size += len(samples)
            if size >= seconds * rate:
                yield np.concatenate(parts), rate
                parts, size = [], 0
        if size:
            yield np.concatenate(parts), rate


def _full_scale(block: np.ndarray) -> float:
    """Returns the divisor for `block`: 1, unless its floats are unscaled integer samples."""
    if (peak := np.abs(block).max()) <= 1:
        return 1.0
    if np.percentile(np.abs(block), 99) <= LOUDEST and (block != block.round()).any():
        return 1.0  # A very loud recording, or a click.
    return next((2.0**bits for bits in (15, 23) if peak <= 2 ** (bits + 1)), 2.0**31)


def _array_blocks(audio: object) -> Blocks:
    samples, rate = _checked_array(audio)
    size = _BLOCK_SECONDS * max(rate, 1)
    for start in range(0, len(samples), size):
        block = _as_float(samples[start : start + size])
        if not np.isfinite(block).all():
            raise ZooError("holds samples that are NaN or infinite")
        yield block, rate


def _mixed(block: np.ndarray) -> np.ndarray:
    """Mixes stereo, or channels of no known layout: their mean, with reversed polarity undone."""
    if block.shape[1] == 1:
        return block
    centred = block - block.mean(axis=0)
    power = np.square(centred).sum(axis=0)
    shared = np.einsum("sc,s->c", centred, centred[:, power.argmax()])
    signs = np.where(shared < OPPOSED * np.sqrt(power * power.max()), -1, 1).astype("float32")
    return (block * (signs * signs[0])).mean(axis=1, keepdims=True)


def _resampled(blocks: Blocks) -> Iterator[np.ndarray]:
    """Resamples to 16 kHz. The rate and the channels may change between concatenated files."""
    for (rate, channels), alike in itertools.groupby(blocks, lambda x: (x[1], x[0].shape[1])):
        if not MIN_RATE <= rate <= MAX_RATE:
            raise ZooError(f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE}")
        if rate == SAMPLE_RATE:
            yield from (block for block, _ in alike)
            continue
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, channels)
        yield from (resampler.resample_chunk(np.ascontiguousarray(block)) for block, _ in alike)
        yield resampler.resample_chunk(np.zeros((0, channels), "float32"), last=True)


def _checked_array(audio: object) -> tuple[np.ndarray, int]:
    if not (isinstance(audio, tuple) and len(audio) == 2 and np.isscalar(audio[1])):
        raise ZooError("audio must be a path, bytes, a binary file, or (samples, sample_rate)")
    samples, rate = np.asarray(audio[0]), np.asarray(audio[1])
    if (
        samples.dtype.kind not in "iuf"
        or samples.ndim not in (1, 2)
        or rate.dtype.kind not in "iuf"
        or not rate > 0
    ):
        raise ZooError(
            "audio must be numbers, [samples] or [samples, channels], and a rate above 0"
        )
    if samples.ndim == 1:
        samples = samples[:, None]
    elif 0 < samples.shape[0] < samples.shape[1]:
        samples = samples.T  # Channels first, as librosa and torchaudio have them.
    if samples.dtype.kind == "f" and samples.size and np.abs(samples).max() > LOUDEST:
        raise ZooError("float samples must lie near [-1, 1]; pass integer samples as integers")
    if samples.dtype.kind != "f" and samples.dtype.itemsize > 4:
        raise ZooError(
            "the scale of 64-bit integer samples is unknown; pass int16, int32 or floats"
        )
    return samples, int(rate)


def _as_float(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f":
        return samples.astype("float32")
    half = 2.0 ** (8 * samples.dtype.itemsize - 1)
    offset = 1 if samples.dtype.kind == "u" else 0
    return (samples / half - offset).astype("float32")
