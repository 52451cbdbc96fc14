"""Recordings with their transcripts: a manifest, or a folder laid out as LibriSpeech is."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.data import splitting
from zoo.data.audio import duration
from zoo.data.lines import read_lines
from zoo.data.tables import read_table
from zoo.errors import ZooError

# Our names, then those of Common Voice, NeMo and others.
_AUDIO = ("audio", "path", "audio_filepath", "audio_path", "file", "filename", "file_name", "wav")
_TEXT = ("text", "sentence", "transcript", "transcription")
_SPEAKER = ("speaker", "client_id", "speaker_id")
_OFFSET = re.compile(r'"offset"\s*:\s*[0.]*[1-9]')
_MANY_SPEAKERS = 20


class Clip(NamedTuple):
    place: str  # the file and line that list it
    path: Path
    text: str
    speaker: str
    seconds: float


def read_clips(source: str | Path, columns: Sequence[str] | None = None) -> list[Clip]:
    """Reads the list and each file's header, but no audio."""
    source = Path(source).expanduser()
    clips = []
    for place, path, text, speaker in (
        _librispeech(source) if source.is_dir() else _manifest(source, columns)
    ):
        try:
            clips.append(Clip(place, path, text, speaker, duration(path)))
        except ZooError as error:
            raise ZooError(f"{place}: {error}") from None
    if not clips:
        raise ZooError(f"{source}: lists no clips; give a manifest, or a LibriSpeech folder")
    return clips


def hold_out(clips: Sequence[Clip], seed: int) -> tuple[list[Clip], list[Clip]]:
    """Splits off about a twentieth, at most 1000 clips: whole speakers, where there are many."""
    by_speaker = len({clip.speaker for clip in clips}) >= _MANY_SPEAKERS
    groups = [clip.speaker if by_speaker else clip.place for clip in clips]
    return splitting.hold_out(clips, groups, seed, clips[0].place)


def _manifest(path: Path, columns: Sequence[str] | None) -> Iterator[tuple[str, Path, str, str]]:
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names: AUDIO,TEXT")
    wanted = (_AUDIO, _TEXT) if columns is None else [[name] for name in columns]
    rows = read_table(path, wanted, header_required=columns is not None)
    speakers = {}
    with contextlib.suppress(ZooError):  # The column is optional.
        speakers = {line: cells[0] for line, cells in read_table(path, [_SPEAKER], True)}
    for number, line in enumerate(read_lines(path), start=1):
        if _OFFSET.search(line):
            raise ZooError(f"{path}:{number}: offsets are not supported; cut the audio into clips")
    for number, (name, text) in rows:
        audio = path.parent / Path(name.strip().replace("\\", "/")).expanduser()
        in_clips = path.parent / "clips" / audio.name  # where Common Voice keeps them
        found = in_clips if not audio.exists() and in_clips.exists() else audio
        yield f"{path}:{number}", found, text.strip(), speakers.get(number, "").strip()


def _librispeech(folder: Path) -> Iterator[tuple[str, Path, str, str]]:
    for listing in sorted(folder.rglob("*.trans.txt")):
        for number, line in enumerate(read_lines(listing), start=1):
            if line.strip():
                name, *text = line.split(maxsplit=1)
                audio = listing.parent / f"{name}.flac"
                yield f"{listing}:{number}", audio, "".join(text).strip(), name.partition("-")[0]
