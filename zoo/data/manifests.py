"""Reads speech data sets: a manifest of clips and transcripts, or a LibriSpeech folder."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo.data import splitting
from zoo.data.audio.read import duration
from zoo.data.lines import read_lines
from zoo.data.tables import optional_column, read_table

# Column names: ours first, then those used by Common Voice, NeMo and others.
_AUDIO = ("audio", "path", "audio_filepath", "audio_path", "file", "filename", "file_name", "wav")
_TEXT = ("text", "sentence", "transcript", "transcription")
_SPEAKER = ("speaker", "client_id", "speaker_id")
_OFFSET = re.compile(r'"offset"\s*:\s*[0.]*[1-9]')
_MANY_SPEAKERS = 20


class Clip(NamedTuple):
    """A recording with its transcript.

    Attributes:
        place: the file and line that list it.
        path, seconds: its audio file, and how long that lasts.
        text, speaker: what is said, and by whom if that is known.

    Example:
        See `zoo.data.read_clips`.
    """

    place: str
    path: Path
    text: str
    speaker: str
    seconds: float


def read_clips(source: str | Path, columns: Sequence[str] | None = None) -> list[Clip]:
    """Returns a `Clip` for each recording, with the duration that its file's header gives.

    Args:
        source: a TSV, CSV or JSONL manifest, or a LibriSpeech folder.
        columns: the names of its audio and text columns.

    Example:
        >>> from zoo import data
        >>> clip = data.read_clips("clips.tsv", columns=["audio", "text"])[0]
        >>> clip.path.name, clip.text, clip.seconds
        ('talk.wav', 'yes', 1.0)
    """
    source = Path(source).expanduser()
    clips = []
    rows = _librispeech(source) if source.is_dir() else _manifest(source, columns)
    for place, path, text, speaker in rows:
        try:
            clips.append(Clip(place, path, text, speaker, duration(path)))
        except ZooError as error:
            raise ZooError(f"{place}: {error}") from None
    if not clips:
        raise ZooError(f"{source}: lists no clips; give a manifest, or a LibriSpeech folder")
    return clips


def hold_out(
    clips: Sequence[Clip], seed: int, by_row: bool = False
) -> tuple[list[Clip], list[Clip]]:
    """Splits off about 5% (up to about 1000 clips) for validation, by speaker if there are many."""
    if len({clip.speaker for clip in clips}) >= _MANY_SPEAKERS:
        groups = [clip.speaker for clip in clips]
    else:
        groups = [clip.place if by_row else str(clip.path.resolve()) for clip in clips]
    return splitting.hold_out(clips, groups, seed, clips[0].place, by_row)


def _manifest(path: Path, columns: Sequence[str] | None) -> Iterator[tuple[str, Path, str, str]]:
    if columns is not None and len(columns) != 2:
        raise ZooError("--columns takes two names: AUDIO,TEXT")
    wanted = (_AUDIO, _TEXT) if columns is None else [[name] for name in columns]
    rows = read_table(path, wanted, header_required=columns is not None)
    speakers = optional_column(path, _SPEAKER, wanted)
    for number, line in enumerate(read_lines(path), start=1):
        if _OFFSET.search(line):
            raise ZooError(f"{path}:{number}: offsets are not supported; cut the audio into clips")
    for number, (name, text) in rows:
        audio = path.parent / Path(name.strip().replace("\\", "/")).expanduser()
        in_clips = path.parent / "clips" / audio.name  # where Common Voice keeps them
        if not audio.exists() and in_clips.exists():
            audio = in_clips
        yield f"{path}:{number}", audio, text.strip(), speakers.get(number, "").strip()


def _librispeech(folder: Path) -> Iterator[tuple[str, Path, str, str]]:
    for listing in sorted(folder.rglob("*.trans.txt")):
        for number, line in enumerate(read_lines(listing), start=1):
            if line.strip():
                name, *text = line.split(maxsplit=1)
                audio = listing.parent / f"{name}.flac"
                yield f"{listing}:{number}", audio, "".join(text).strip(), name.partition("-")[0]
