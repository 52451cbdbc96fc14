"""Decodes the audio of any audio or video file with FFmpeg, and warns of damaged parts."""

import contextlib
import importlib
import io
import itertools
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from zoo._core.errors import ZooError, first_line
from zoo._core.lazy import lazy_import
from zoo.data.audio.filters import DRIFT, Block, Filters
from zoo.data.audio.headers import Header, inspect, parts
from zoo.data.audio.tracks import Track, choose_track, matching_tracks

av, soundfile = lazy_import("av"), lazy_import("soundfile")

# A path (`-` is standard input), a file's content, or a binary file object.
File: TypeAlias = str | Path | bytes | BinaryIO
Warn: TypeAlias = Callable[[str], None]

_HEAD = 1 << 14  # bytes of a pipe that are looked at first
_SLACK = 0.25  # seconds by which valid headers and timestamps can be off
_LONGEST_GAP = 600  # seconds; a larger jump in the timestamps means that they restarted
_LONGEST_MP3_FRAME = 2881  # bytes
_MOST_FAULTS = 5  # warned of one by one; the rest are counted
_WORTH_A_WARNING = 1  # seconds of overlapping sound that was dropped
_CLOCKLESS = ("mp3", "aac", "ac3", "eac3", "amr", "wav")  # formats that store no timestamps
_UNMEASURED = ("mp3", "aac", "ac3", "eac3", "amr", "mpeg", "mpegts")  # formats of guessed length


def _ignore(message: str) -> None:
    pass


class Reading(NamedTuple):
    """How to read a file, and where to report on it.

    Attributes:
        track: the audio track to read.
        mix: mix surround sound to one channel.
        warn: gets each warning about an intact file.
        damaged: gets each warning that sound is lost.
    """

    track: Track = None
    mix: bool = True
    warn: Warn = _ignore
    damaged: Warn = _ignore


def frames(source: File, reading: Reading) -> Iterator[Block]:
    """Yields all the audio, with silence in place of lost parts. Errors do not name the file."""
    seconds = 0.0
    with _opened(source) as (file, piped):
        if file is None:
            return
        for part in [file] if piped else _split(file):
            with _container(part, piped or inspect(part), reading) as container:
                seconds = yield from container.frames(seconds)


def stated_seconds(source: File, exact: bool) -> float | None:
    """Returns the length that the file's header declares or, unless `exact`, FFmpeg's estimate."""
    with _opened(source) as (file, piped):
        if file is None:
            return 0.0
        header = piped or inspect(file)
        with _container(file, header, Reading()) as container:
            if not exact:
                return container.estimate
            return None if header.open_ended else container.declared


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours}:{tenths / 10:04.1f}"


class _Container:
    """One audio track of an open file."""

    def __init__(self, media: Any, header: Header, reading: Reading) -> None:
        self._media, self._header, self._reading = media, header, reading
        self._track = choose_track(media, reading.track, reading.warn)
        # A video's sound may start after its picture, from which times count.
        self._origin = (media.start_time or 0) / av.time_base

    @property
    def estimate(self) -> float:
        if (track := self._track).duration:
            end = ((track.start_time or 0) + track.duration) * track.time_base
            return max(float(end) - self._origin, 0.0)
        return self._since_origin((self._media.duration or 0) / av.time_base)

    @property
    def declared(self) -> float | None:
        header, form = self._header, self._media.format.name
        if form == "wav" or (form in _UNMEASURED and not header.counted):
            return header.seconds
        # ASF gives each track the length of the longest.
        if (self._track.duration and form != "asf") or len(self._media.streams) == 1:
            return self.estimate or None
        # Matroska's own length is that of its longest track.
        with contextlib.suppress(KeyError, ValueError):
            hours, minutes, seconds = map(float, self._track.metadata["DURATION"].split(":"))
            return self._since_origin(3600 * hours + 60 * minutes + seconds)
        return None

    def _since_origin(self, length: float) -> float:
        """Matroska's lengths count from timestamp 0, even if the file starts later."""
        is_matroska = self._media.format.name.startswith("matroska")
        return max(length - self._origin, 0.0) if is_matroska else length

    def frames(self, start: float) -> Generator[Block, None, float]:
        """Yields the track's blocks, which begin at `start` seconds, and returns their end time."""
        timeline = _Timeline(self._origin, self._media.format.name not in _CLOCKLESS)
        filters = Filters(self._reading.mix)
        faults = _Faults(self._reading.damaged, start)
        corrupt = False  # whether the last packet was
        for frame in self._decoded():
            if frame is None:
                corrupt = True
                continue
            expected = timeline.end
            time, jump = timeline.place(frame, corrupt)
            if jump > _LONGEST_GAP:
                faults.add(time, time, f"later times leave out its clock's jump of {clock(jump)}")
            elif corrupt or (jump > DRIFT and expected > 0):  # A late start is no fault.
                faults.add(expected, time, "the sound there is lost")
            corrupt = False
            yield from filters.push(frame, time)
        yield from filters.flush()
        faults.summarise()
        if filters.dropped > _WORTH_A_WARNING:
            self._reading.warn(
                f"its timestamps overlap, so {filters.dropped:.1f} s of sound are left out"
            )
        self._check_end(start, start + filters.seconds, corrupt)
        return start + filters.seconds

    def _check_end(self, start: float, end: float, corrupt: bool) -> None:
        """Reports a track that ends before it should, or in a `corrupt` packet."""
        declared_end = start + (self.declared or 0)
        if end == 0 and (corrupt or declared_end > _SLACK or self._media.format.name != "wav"):
            raise ZooError("damaged: none of its sound can be read")
        is_short = end < declared_end - _SLACK
        if is_short or corrupt or self._header.cut:
            whole = f" of {clock(declared_end)}" if is_short else ""
            self._reading.damaged(f"cut short or damaged: its sound ends at {clock(end)}{whole}")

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


class _Timeline:
    """Gives each frame its time by the container's clock, continued wherever that clock restarts.

    `aresample` alone would drop all the sound after a restart, as in files joined with `cat`.

    Attributes:
        end: the time at which the last frame ends.
    """

    def __init__(self, origin: float, has_clock: bool) -> None:
        self.end = 0.0
        self._origin = origin  # the timestamp of time 0
        self._has_clock = has_clock
        self._last_stamp: float | None = None

    def place(self, frame: Any, after_damage: bool) -> tuple[float, float]:
        """Returns the next frame's time, and the seconds by which the clock jumps before it."""
        stamp, jump = frame.time, 0.0
        if stamp not in (None, self._last_stamp):  # The frames of a packet may share its stamp.
            jump = stamp - self._origin - self.end
            self._last_stamp = stamp
        time = self.end + jump
        # Without a clock FFmpeg guesses the stamps, which then show only how much damage cost.
        is_guess = not (self._has_clock or after_damage)
        if is_guess or time < 0 or not -_SLACK < jump <= _LONGEST_GAP:
            self._origin += jump
            time = self.end
        self.end = time + frame.samples / frame.sample_rate
        return time, 0.0 if is_guess else jump


class _Faults:
    """Reports the first few damaged places of a track that begins at `start`, and counts others."""

    def __init__(self, report: Warn, start: float) -> None:
        self._report, self._start = report, start
        self._count = 0
        self._last_end = -math.inf

    def add(self, start: float, end: float, effect: str) -> None:
        if start > self._last_end + _SLACK:  # One fault often spoils several packets.
            self._count += 1
            if self._count <= _MOST_FAULTS:
                until = f" to {clock(self._start + end)}" if end - start > DRIFT else ""
                self._report(f"damaged at {clock(self._start + start)}{until}; {effect}")
        self._last_end = end

    def summarise(self) -> None:
        if self._count > _MOST_FAULTS:
            last = clock(self._start + self._last_end)
            self._report(f"damaged in {self._count} places in all, the last at {last}")


class _SoundFile:
    """A `_Container` that uses libsndfile, for the few formats that FFmpeg misreads."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.estimate = self.declared = file.frames / file.samplerate

    def frames(self, start: float) -> Generator[Block, None, float]:
        while len(samples := self._file.read(1 << 16, "float32", always_2d=True)):
            yield samples, self._file.samplerate
        return start + self.declared


@contextlib.contextmanager
def _container(file: Any, header: Header, reading: Reading) -> Iterator[_Container | _SoundFile]:
    if not isinstance(file, _Pipe):
        file.seek(0)
    if header.misread:
        matching_tracks([None], reading.track)  # It has one track, of no language.
        with soundfile.SoundFile(file) as opened:
            yield _SoundFile(opened)
        return
    # FFmpeg gets only this file object, and may open nothing that the content names.
    options = {"protocol_whitelist": "none"}
    if header.open_ended and header.wav:  # PyAV 19 warns of an option that a format does not have.
        options["ignore_length"] = "1"
        # Live audio would wait while FFmpeg probes seconds of it. The duration is in microseconds.
        options |= {"max_probe_packets": "2", "analyzeduration": "100000"}
    with av.open(file, "r", container_options=options, **_lenient_metadata()) as media:
        yield _Container(media, header, reading)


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
