"""The marked letter of a menu item or a button, as in `&File` (Qt, Windows) and `_File` (GTK)."""

from collections.abc import Iterable
from typing import NamedTuple

import regex

_MARKED_WORD = regex.compile(
    r"(?<![^\s(\"/-])(?P<head>\p{L}*+)(?P<marker>[&_~])(?P<tail>\p{L}++)"
    r"(?=$|[\s,:!?\u2026)\"'-]|\.(?!\w))"
)
# A word that may take the marker, or a tag or placeholder to pass over.
_PLACE = regex.compile(
    r"<[^<>]*+>|\{[^{}]*+\}|%\(\w*+\)\w"
    r"|(?<![^\s(\"'\p{Pi}\u201e])(?P<word>\p{L}++)(?![\w@/=]|[.:]\S*\w)"
)
_LONGEST_LABEL = 120


class Accelerator(NamedTuple):
    marker: str
    letter: str

    def put_into(self, label: str) -> str:
        """Marks the same letter, if possible at the start of a word, or else the first letter."""
        if self.marker == "&":
            label = regex.sub(r"&(?!#?\w+;)", "&&", label)
        words = [found for found in _PLACE.finditer(label) if found["word"]]
        places = [at for word in words for at in range(*word.span()) if label[at].isascii()]
        if not places:  # Chinese and Japanese programs add the key in brackets.
            end = len(label.rstrip(" \n.:\u2026"))
            return f"{label[:end]}({self.marker}{self.letter.upper()}){label[end:]}"
        same = [at for at in places if label[at].lower() == self.letter.lower()]
        starts = {word.start() for word in words}
        at = min(same or places, key=lambda at: (at not in starts, label[at] != self.letter, at))
        return label[:at] + self.marker + label[at:]


def markers_of(labels: Iterable[str]) -> set[str]:
    """The markers that a catalogue plainly uses, as in `&File` or `E_xit`."""
    candidates = filter(None, map(_marked_word, labels))
    return {
        found["marker"]
        for found in candidates
        if len(found["head"]) < 2 and (found["head"] + found["tail"]).istitle()
    }


def without_accelerator(label: str, markers: set[str]) -> tuple[str, Accelerator | None]:
    found = _marked_word(label)
    if not found or found["marker"] not in markers | {"&"}:
        return label, None
    head, marker, tail = found["head"], found["marker"], found["tail"]
    is_snake_case = marker == "_" and len(head) > 1 and not (head + tail).istitle()
    if is_snake_case or (head and tail[0].isupper()):  # The latter is such as R&D.
        return label, None
    plain = label[: found.start("marker")] + label[found.end("marker") :]
    return plain.replace("&&", "&") if marker == "&" else plain, Accelerator(marker, tail[0])


def _marked_word(label: str) -> regex.Match | None:
    if len(label) > _LONGEST_LABEL:
        return None
    found = list(_MARKED_WORD.finditer(label))
    return found[0] if len(found) == 1 else None
