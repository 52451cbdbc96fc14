"""Decodes the audio of any audio or video file with FFmpeg, and warns of damaged parts."""

import contextlib
import importlib
import io
import itertools
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from zoo._core.errors import ZooError, first_line
from zoo._core.lazy import lazy_import
from zoo.data.audio.headers import Header, inspect, parts

av, soundfile = lazy_import("av"), lazy_import("soundfile")

# A path (`-` is standard input), a file's content, or a binary file object.
File: TypeAlias = str | Path | bytes | BinaryIO
Warn: TypeAlias = Callable[[str], None]
Block: TypeAlias = tuple[np.ndarray, int]  # `[samples, channels]`, and their rate

_HEAD = 1 << 14  # bytes of a pipe that are looked at first
_SLACK = 0.25  # seconds by which valid headers and timestamps can be off
_LONGEST_GAP = 600  # seconds; a larger jump in the timestamps means that they restarted
_LONGEST_MP3_FRAME = 2881  # bytes
_UNMEASURED = ("mp3", "aac", "ac3", "eac3", "amr", "mpeg", "mpegts")  # formats of guessed length
# NumPy's type for each of FFmpeg's sample formats.
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


def frames(source: File, warn: Warn) -> Iterator[Block]:
    """Yields all the audio, with silence in place of lost parts. Errors do not name the file."""
    seconds = 0.0
    with _opened(source) as (file, piped):
        if file is None:
            return
        for part in [file] if piped else _split(file):
            with _container(part, piped or inspect(part)) as container:
                seconds = yield from container.frames(warn, seconds)


def stated_seconds(source: File, exact: bool) -> float | None:
    """Returns the length that the file's header declares or, unless `exact`, FFmpeg's estimate."""
    with _opened(source) as (file, piped):
        if file is None:
            return 0.0
        header = piped or inspect(file)
        with _container(file, header) as container:
            if not exact:
                return container.estimate
            return None if header.open_ended else container.declared


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours}:{tenths / 10:04.1f}"


class _Container:
    """An open file's main audio track."""

    def __init__(self, media: Any, header: Header) -> None:
        if not media.streams.audio:
            raise ZooError("holds no audio")
        self._media, self._header = media, header
        self._track = media.streams.best("audio") or media.streams.audio[0]
        # A video's sound may start after its picture, from which times count.
        self._origin = (media.start_time or 0) / av.time_base

    @property
    def estimate(self) -> float:
        if (track := self._track).duration:
            end = ((track.start_time or 0) + track.duration) * track.time_base
            return max(float(end) - self._origin, 0.0)
        return (self._media.duration or 0) / av.time_base

    @property
    def declared(self) -> float | None:
        header, form = self._header, self._media.format.name
        if form == "wav" or (form in _UNMEASURED and not header.counted):
            return header.seconds
        if self._track.duration or len(self._media.streams) == 1:
            return self.estimate or None
        # Matroska's own length is that of its longest track.
        with contextlib.suppress(KeyError, ValueError):
            hours, minutes, seconds = map(float, self._track.metadata["DURATION"].split(":"))
            return 3600 * hours + 60 * minutes + seconds
        return None

    def frames(self, warn: Warn, start: float) -> Generator[Block, None, float]:
        """Yields the track's blocks, which begin at `start` seconds, and returns their end time."""
        if (tracks := len(self._media.streams.audio)) > 1:
            number = self._media.streams.audio.index(self._track) + 1
            warn(f"only audio track {number} of {tracks} is read")
        now = quiet_until = start
        expected = self._origin  # the next frame's timestamp, if nothing is lost
        damaged = False
        for frame in self._decoded():
            if frame is None:
                damaged = True
                continue
            samples, rate = _samples(frame), frame.sample_rate
            stamp = expected if frame.time is None else frame.time
            gap = stamp - expected if _SLACK < stamp - expected < _LONGEST_GAP else 0.0
            if (damaged or (gap and now > start)) and now >= quiet_until:
                until = f" to {clock(now + gap)}" if gap else ""
                warn(f"damaged at {clock(now)}{until}; the sound there is lost")
                quiet_until = now + gap + 1  # One fault often spoils several packets.
            for left in range(round(gap * rate), 0, -rate):
                yield np.zeros((min(left, rate), samples.shape[1]), "float32"), rate
            yield samples, rate
            now += gap + len(samples) / rate
            expected, damaged = stamp + len(samples) / rate, False
        end = start + (self.declared or 0)
        if now == 0 and (damaged or end > _SLACK or self._media.format.name != "wav"):
            raise ZooError("damaged: none of its sound can be read")
        if now < end - _SLACK or damaged or self._header.cut:
            whole = f" of {clock(end)}" if now < end - _SLACK else ""
            warn(f"cut short or damaged: its sound ends at {clock(now)}{whole}")
        return now

    def _decoded(self) -> Iterator[Any]:
        """Yields the decoded frames, with None for each corrupt packet."""
        is_mp3 = self._media.format.name == "mp3"
        try:
            for packet in self._media.demux(self._track):
                # Tags lie between joined files, and come as part of the next frame.
                is_tag = bytes(packet)[:3] in (b"ID3", b"TAG", b"APE")
                if is_mp3 and packet.size > _LONGEST_MP3_FRAME and not is_tag:
                    yield None  # The parser skipped bytes that are not a frame.
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    if not is_tag:
                        yield None
        except av.FFmpegError:
            yield None


class _SoundFile:
    """A `_Container` that uses libsndfile, for the few formats that FFmpeg misreads."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.estimate = self.declared = file.frames / file.samplerate

    def frames(self, warn: Warn, start: float) -> Generator[Block, None, float]:
        while len(samples := self._file.read(1 << 16, "float32", always_2d=True)):
            yield samples, self._file.samplerate
        return start + self.declared


@contextlib.contextmanager
def _container(file: Any, header: Header) -> Iterator[_Container | _SoundFile]:
    if not isinstance(file, _Pipe):
        file.seek(0)
    if header.misread:
        with soundfile.SoundFile(file) as opened:
            yield _SoundFile(opened)
        return
    # FFmpeg gets only this file object, and may open nothing that the content names.
    options = {"protocol_whitelist": "none"}
    if header.open_ended and header.wav:  # PyAV 19 warns of an option that a format does not have.
        options["ignore_length"] = "1"
    with av.open(file, "r", container_options=options, **_lenient_metadata()) as media:
        yield _Container(media, header)


def _lenient_metadata() -> dict[str, str]:
    """The arguments with which `av.open` accepts tags that are not UTF-8.

    PyAV 19 always accepts them, and no longer has the argument.
    """
    major = int(importlib.import_module("av").__version__.partition(".")[0])
    return {"metadata_errors": "replace"} if major < 19 else {}


@contextlib.contextmanager
def _opened(source: File) -> Iterator[tuple[Any, Header | None]]:
    """Yields the file, or None if it is empty, and its header if it is a pipe."""
    try:
        with contextlib.ExitStack() as stack:
            yield _rewound(_binary(source, stack), stack)
    except (av.FFmpegError, soundfile.SoundFileError):
        raise ZooError("damaged, or neither audio nor video") from None
    except OSError as error:
        is_url = isinstance(source, str | Path) and re.match(r"\w\w+:/", str(source))
        cause = error.strerror or first_line(error)
        raise ZooError("is a URL; download it first" if is_url else cause) from None


def _binary(source: File, stack: contextlib.ExitStack) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if isinstance(source, str | Path):
        is_stdin = str(source) == "-"
        return sys.stdin.buffer if is_stdin else stack.enter_context(Path(source).open("rb"))
    if isinstance(source, io.TextIOBase):
        raise ZooError('is open as text; open it with "rb"')
    return source


def _rewound(file: BinaryIO, stack: contextlib.ExitStack) -> tuple[Any, Header | None]:
    """Returns the pair for `_opened`, treating the current position of `file` as its start."""
    if not (getattr(file, "seekable", bool)() and file.tell() == 0):
        head = b""
        while len(head) < _HEAD and (more := file.read(_HEAD - len(head))):
            head += more
        pipe, header = _Pipe(head, file), inspect(io.BytesIO(head))
        if len(head) == _HEAD and head[4:8] != b"ftyp" and not header.misread:
            return pipe, header._replace(open_ended=True, cut=False)
        # An MP4's index may come last, and libsndfile seeks.
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, file)
    return file if file.seek(0, io.SEEK_END) else None, None


def _split(file: BinaryIO) -> list[Any]:
    ranges = list(itertools.pairwise([*parts(file), file.seek(0, io.SEEK_END)]))
    return [file] if len(ranges) == 1 else [_Part(file, *x) for x in ranges]


class _Part(io.RawIOBase):
    """A byte range of a file, readable as a file of its own."""

    def __init__(self, whole: BinaryIO, start: int, end: int) -> None:
        self._whole = whole
        self._start, self._size = start, end - start
        self._at = 0

    def seekable(self) -> bool:
        return True

    readable = seekable

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1, /) -> bytes:
        self._whole.seek(self._start + self._at)
        content = self._whole.read(max(min(size, self._size - self._at), 0))
        self._at += len(content)
        return content


class _Pipe:
    """A stream that replays the `head` that was already read, then the `rest` as it arrives."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._read = io.BytesIO(head), getattr(rest, "read1", rest.read)

    def read(self, size: int = -1, /) -> bytes:
        return self._head.read(size) or self._read(size)


def _samples(frame: Any) -> np.ndarray:
    """Returns a frame's `[samples, channels]`, whether it is planar or interleaved."""
    if not frame.format.is_planar:
        return frame.to_ndarray().reshape(frame.samples, -1)
    # Before PyAV 18.1.1, `frame.planes` and `to_ndarray` count planes past the end of their array
    # when there are eight or more, as in 7.1 sound, and crash the process.
    channels = range(frame.layout.nb_channels)
    planes = [av.audio.plane.AudioPlane(frame, channel) for channel in channels]
    dtype = _SAMPLE_TYPES[frame.format.packed.name]
    return np.stack([np.frombuffer(plane, dtype, frame.samples) for plane in planes]).T
