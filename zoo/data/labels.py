"""The names of labels, and the ways in which one of them can be spelt."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError


class Label(NamedTuple):
    name: str
    line: int


def spellings(path: str | Path, labels: Iterable[Label]) -> dict[str, str]:
    """Each label's one name. `1` and `1.0` are one label, as are an accent's two encodings.

    Spellings that differ by case or spaces may or may not be meant as one, so they are refused.
    """
    first: dict[str, Label] = {}
    names: dict[str, str] = {}
    for label in (label for label in labels if label.name not in names):
        place = f"{path}:{label.line}"
        if not label.name.strip() or not " ".join(label.name.split()).isprintable():
            raise ZooError(f"{place}: the label is empty or unprintable; mend or remove that row")
        known = first.setdefault(_gist(label.name), label)
        if _meant(known.name) != _meant(label.name):
            raise ZooError(
                f"{place}: the label {label.name!r:.40} differs from {known.name!r:.40} on line "
                f"{known.line} only by case or spaces; spell them alike"
            )
        names[label.name] = " ".join(label.name.split())
    shortest = {_meant(x): x for x in sorted(names.values(), key=lambda x: (-len(x), x))}
    return {spelt: shortest[_meant(name)] for spelt, name in names.items()}


def label_names(path: str | Path, labels: Iterable[Label]) -> list[str]:
    """The different labels, sorted."""
    return sorted(set(spellings(path, labels).values()))


def known_as(path: str | Path, labels: Iterable[Label], names: Sequence[str]) -> dict[str, str]:
    """Which of a model's `names` each label is. Refuses one that is none of them."""
    meant, found = {_meant(x): x for x in names}, {x: x for x in names}
    for name, line in (label for label in labels if label.name not in found):
        if _meant(name) not in meant:
            alike = [x for x in names if _gist(x) == _gist(name)]
            hint = f"they spell it {alike[0]!r}" if alike else f"they have {', '.join(names):.200}"
            raise ZooError(
                f"{path}:{line}: the label {name!r:.40} is not in the training data; {hint}"
            )
        found[name] = meant[_meant(name)]
    return found


def _meant(name: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", name))


def _gist(name: str) -> str:
    return _meant("".join(name.split())).casefold()
