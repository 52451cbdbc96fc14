"""Chooses one of a file's audio tracks, by number, by language or by the file's own mark."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from zoo._core.errors import ZooError

# A number that counts the audio tracks from 1, a language code, or None for the file's default.
Track: TypeAlias = int | str | None


def choose_track(media: Any, wanted: Track, warn: Callable[[str], None]) -> Any:
    """Returns an audio stream of the PyAV container `media`. Warns if `wanted` fits several."""
    streams = media.streams.audio
    if not streams:
        raise ZooError("holds no audio")
    languages = [stream.language for stream in streams]
    indices = matching_tracks(languages, wanted)
    chosen = next((i for i in indices if _is_default(streams[i])), indices[0])
    if len(indices) > 1:
        warn(
            f"only audio track {chosen + 1} is read; "
            f"--track chooses among {_listed(languages, indices)}"
        )
    return streams[chosen]


def matching_tracks(languages: Sequence[str | None], wanted: Track) -> list[int]:
    """Returns the indices of the tracks that fit `wanted`, given each track's language tag."""
    indices = list(range(len(languages)))
    if wanted is None:
        return indices
    if str(wanted).isdigit():
        found = [i for i in indices if str(i + 1) == str(wanted)]
    else:
        code = _language_code(str(wanted))
        found = [i for i, tag in enumerate(languages) if tag and _language_code(tag) == code]
    if not found:
        raise ZooError(f"has no audio track {wanted!r}; it has {_listed(languages, indices)}")
    return found


def _is_default(stream: Any) -> bool:
    if hasattr(stream, "disposition"):
        return bool(stream.disposition & type(stream.disposition).default)
    # PyAV 14.0 does not show the mark. FFmpeg's own choice goes by it, and then by the bit rate.
    return stream.index == stream.container.streams.best("audio").index


def _language_code(tag: str) -> str:
    """Returns one code for all of a language's tags: `fr` for `fra`, `fre` and `fr-CA`."""
    from babel.core import get_global  # slow to import

    code = re.split("[-_]", tag.strip().lower())[0]
    return get_global("language_aliases").get(code, code)


def _listed(languages: Sequence[str | None], indices: Sequence[int]) -> str:
    # A tag is the file's own text, so only its letters reach the terminal.
    tags = [re.sub(r"[^\w-]", "", language or "")[:20] for language in languages]
    return ", ".join(f"{i + 1} ({tags[i]})" if tags[i] else str(i + 1) for i in indices)
