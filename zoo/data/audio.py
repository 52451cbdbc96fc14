"""Audio as people have it, turned into 16 kHz mono float32."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import soundfile
import soxr

from zoo.errors import ZooError

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 1000, 768_000
LOUDEST = 16  # A float sample past this is an integer in disguise.
_BLOCK = 1 << 18  # values read at a time, over all channels

# A file, or samples (`[samples]` or `[samples, channels]`, integer or float) with their rate.
Audio: TypeAlias = str | Path | tuple[np.ndarray, int]


def stream_audio(audio: Audio) -> Iterator[np.ndarray]:
    """The audio in blocks, so that a recording of any length takes little memory."""
    if isinstance(audio, str | Path):
        with _opened(Path(audio)) as file:
            if file is not None:
                yield from _converted(_blocks(file), file.samplerate, str(audio))
        return
    samples, rate = _checked_array(audio)
    blocks = (_as_float(samples[i : i + _BLOCK]) for i in range(0, len(samples), _BLOCK))
    yield from _converted(blocks, rate, "the array")


def read_audio(audio: Audio) -> np.ndarray:
    return np.concatenate([np.zeros(0, "float32"), *stream_audio(audio)])


def duration(audio: Audio) -> float:
    """In seconds; for a file, as its header claims."""
    if isinstance(audio, str | Path):
        with _opened(Path(audio)) as file:
            return 0.0 if file is None else file.frames / file.samplerate
    samples, rate = _checked_array(audio)
    return len(samples) / rate


def change_speed(samples: np.ndarray, factor: float) -> np.ndarray:
    """Plays it `factor` times as fast, and as much higher."""
    return (
        samples if factor == 1 else soxr.resample(samples, SAMPLE_RATE * factor, SAMPLE_RATE, "MQ")
    )


def loudness(samples: np.ndarray, frame: int) -> np.ndarray:
    """The root mean square of each whole frame, without any constant offset."""
    return samples[: len(samples) // frame * frame].reshape(-1, frame).std(axis=1)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile | None]:
    """The open file, or None for one of no bytes."""
    try:
        with path.open("rb") as raw:
            if not raw.peek(1):
                yield None
                return
        with soundfile.SoundFile(path) as file:
            yield file
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}") from None
    except (soundfile.SoundFileError, TypeError):  # TypeError: a headerless .raw file
        # "./" keeps a name that starts with a dash, or holds a colon, from meaning more to ffmpeg.
        source = str(path) if path.is_absolute() else f"./{path}"
        command = shlex.join(["ffmpeg", "-i", source, "-ar", "16000", "-ac", "1", f"{source}.wav"])
        raise ZooError(
            f"{path}: damaged, or not WAV, FLAC, MP3 or Ogg; convert M4A or video with: {command}"
        ) from None


def _blocks(file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    # Reads until nothing comes: a header's length may be wrong.
    while len(block := file.read(max(_BLOCK // file.channels, 1), "float32", always_2d=True)):
        yield block


def _converted(blocks: Iterator[np.ndarray], rate: int, name: str) -> Iterator[np.ndarray]:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise ZooError(f"{name}: a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE}")
    resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    for block in blocks:
        mono = block.mean(axis=1)
        if not np.isfinite(mono).all():
            raise ZooError(f"{name}: holds samples that are NaN or infinite")
        yield resampler.resample_chunk(mono) if resampler else mono
    if resampler:
        yield resampler.resample_chunk(np.zeros(0, "float32"), last=True)


def _checked_array(audio: object) -> tuple[np.ndarray, int]:
    if not (isinstance(audio, tuple) and len(audio) == 2 and np.isscalar(audio[1])):
        raise ZooError("audio must be a path, or (samples, sample_rate)")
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
    return (samples / half - (samples.dtype.kind == "u")).astype("float32")
