"""Parses audio headers, to find the wrong lengths and joined files that FFmpeg would miss."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO, Literal, NamedTuple

_UNKNOWN_SIZE = 0x7FFF0000  # Programs that write to a pipe put this much or more in the header.
_LONGEST_OGG_PAGE = 65_307
_MOST_CHUNKS = 1000
_SCAN = 1 << 22  # bytes searched at a time
_SHORTEST_PART = 4096  # bytes; each track of an Ogg file starts with a first page of its own
_TS_PACKET = 188  # bytes, of which the first is `G`
_TELEPHONE_CODECS = (b"\x38\0", b"\x40\0")  # NMS and G.721 ADPCM
_STARTS = (rb"OggS\x00\x02", rb"fLaC[\x00\x80]\x00\x00\x22", rb"FORM.{4}AIF[FC]")


class Header(NamedTuple):
    """What is known of a file before decoding it.

    Attributes:
        seconds: a WAV's length, as declared.
        open_ended: a WAV's samples continue past their declared end, as after a recorder's crash.
        counted: an MP3 declares its length. Otherwise FFmpeg estimates it from the bit rate.
        cut: an Ogg file ends inside a page, or an MPEG-TS file inside a packet.
        misread: FFmpeg would decode it as noise: a big-endian WAV, or an old telephone codec.
        wav: it is a WAV that FFmpeg reads, which includes RF64 and BW64.
    """

    seconds: float | None = None
    open_ended: bool = False
    counted: bool = False
    cut: bool = False
    misread: bool = False
    wav: bool = False


def inspect(file: BinaryIO) -> Header:
    """Reads the header of a seekable `file`, and leaves its position undefined."""
    size, head = file.seek(0, io.SEEK_END), _read(file, 0, 12)
    if head[:4] in (b"RIFX", b".snd"):
        return Header(misread=True)
    if head[8:] == b"WAVE":
        header = _wav(file, size) if head[:4] == b"RIFF" else Header()
        return header._replace(wav=True)
    if head[:4] == b"OggS":
        tail = _read(file, max(size - _LONGEST_OGG_PAGE, 0), _LONGEST_OGG_PAGE)
        page = tail[tail.rfind(b"OggS\0") :]
        count = page[26] if len(page) > 26 else 0
        return Header(cut=len(page) < 27 + count + sum(page[27 : 27 + count]))
    if _read(file, 0, 4 * _TS_PACKET)[::_TS_PACKET] == b"GGGG":
        return Header(cut=size % _TS_PACKET > 0)
    tags = 0
    if head[:3] == b"ID3":  # The tag's size follows, in four bytes of seven bits each.
        tags = 10 + sum(byte << 7 * i for i, byte in enumerate(head[9:5:-1]))
    # The first frame may count the frames and the bytes; if more bytes follow, files were joined.
    counts = re.search(rb"(?:Xing|Info).{8}(.{4})", _read(file, tags, 64), re.DOTALL)
    return Header(counted=bool(counts and 1.05 * int.from_bytes(counts[1]) > size - tags))


def parts(file: BinaryIO) -> list[int]:
    """Returns each concatenated file's offset, in formats where FFmpeg reads only the first."""
    size, head = file.seek(0, io.SEEK_END), _read(file, 0, 12)
    starts = [0]
    if head[4:8] == b"ftyp":
        return [at - 8 for name, at, _ in _chunks(file, 0, "big") if name == b"ftyp"] or starts
    while _read(file, starts[-1], 4) == b"RIFF":
        end = starts[-1] + 8 + int.from_bytes(_read(file, starts[-1] + 4, 4), "little")
        if _read(file, end, 4) != b"RIFF" or _read(file, end + 8, 4) != b"WAVE":
            break
        starts.append(end)
    for signature in (x for x in _STARTS if re.match(x, head, re.DOTALL)):
        for at in range(0, size, _SCAN):
            for match in re.finditer(signature, _read(file, at, _SCAN + 12), re.DOTALL):
                if at + match.start() > starts[-1] + _SHORTEST_PART:
                    starts.append(at + match.start())
    return starts


def _wav(file: BinaryIO, size: int) -> Header:
    bytes_a_second = 0
    for name, at, length in _chunks(file, 12, "little"):
        if name == b"fmt ":
            if _read(file, at, 2) in _TELEPHONE_CODECS:
                return Header(misread=True)
            bytes_a_second = int.from_bytes(_read(file, at + 8, 4), "little")
        if name == b"data":
            if not bytes_a_second or not 0 < length < _UNKNOWN_SIZE:
                return Header(open_ended=not length or at + length < size)
            # Tags may follow the samples, with or without a byte of padding.
            after = _read(file, at + length, 9).removeprefix(b"\0" * (length % 2))
            fits = int.from_bytes(after[4:8], "little") <= size - at - length
            is_chunk = re.match(rb"[\w ]{4}", after) and fits
            is_end = len(after) < 8 or is_chunk or after[:3] in (b"ID3", b"TAG")
            return Header(length / bytes_a_second, not is_end)
    return Header()


def _chunks(
    file: BinaryIO, at: int, order: Literal["little", "big"]
) -> Iterator[tuple[bytes, int, int]]:
    """Yields each chunk's name, body offset and length: RIFF's if little-endian, else MP4's."""
    for _ in range(_MOST_CHUNKS):
        if len(head := _read(file, at, 8)) < 8:
            return
        name, size = (head[:4], head[4:]) if order == "little" else (head[4:], head[:4])
        length = int.from_bytes(size, order) - (0 if order == "little" else 8)
        if length < 0:
            return
        yield name, at + 8, length
        at += 8 + length + (length % 2 if order == "little" else 0)


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)
