"""What the formats with styled text, HTML and Word, have in common."""

import itertools
from collections.abc import Iterable

import regex

from zoo.inference.formats.base import Inline

# Word processors raise these after a number. They are English, so they must reach the model as
# plain text, and are not raised again.
ORDINAL_ENDINGS = ("st", "nd", "rd", "th")
_SYMBOL = regex.compile(r"(?:[\d\p{Lu}]|\b\w\w?)$")


def merged(parts: Iterable[str | Inline]) -> list[str | Inline]:
    """Joins adjacent texts, and leaves out empty ones."""
    result: list[str | Inline] = []
    for is_text, group in itertools.groupby(filter(None, parts), lambda x: isinstance(x, str)):
        members = list(group)
        result += ["".join(map(str, members))] if is_text else members
    return result


def has_prose(parts: Iterable[str | Inline]) -> bool:
    return any(isinstance(part, str) and any(map(str.isalpha, part)) for part in parts)


def takes_script(before: str) -> bool:
    """Whether raised or lowered text after `before` is part of its last word, as in H2O and m2.
    After a longer word or after punctuation it is a note's mark."""
    return bool(_SYMBOL.search(before[-3:]))
