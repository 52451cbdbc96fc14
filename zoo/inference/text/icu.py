"""Tells the syntax of an ICU message, such as `{n, plural, one {# file} other {# files}}`, from
its prose, and keeps what a model writes from becoming syntax.

This scans and does not parse, since the parsers on PyPI neither give each piece's offsets nor take
a message that stands among other markup. It keeps a stack, so messages may nest to any depth.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex

_NAME = r"\{\s*+[\w.-]++\s*+,\s*+"
_CHOICES = rf"{_NAME}(?P<type>plural|selectordinal|select)\s*+,(?:\s*+offset\s*+:\s*+\d++)?"
_FORMATTED = (
    rf"{_NAME}(?:number|date|time|spellout|ordinal|duration|choice)\s*+"
    r"(?:,(?:[^{}]|\{[^{}]*+\})*+)?\}"
)
_ARGUMENT = regex.compile(f"{_CHOICES}|{_FORMATTED}")
_IN_PROSE = regex.compile(
    rf"(?P<choices>{_CHOICES})|(?P<word>{_FORMATTED}|'[{{}}](?:[^']|'')*+'|'#'|(?<!&)#)"
    r"|''|`[^`{}]*+(?:\{[^`]*+)?`|[{}]"  # A message in a code span is not one to translate.
)
_NEXT_CHOICE = regex.compile(r"\s*+(?:[^\s{}]++\s*+\{|\})")
_SMALL_LETTER = regex.compile(r"\p{Ll}")


class Syntax(NamedTuple):
    """A span that is not prose. A `word` is an argument, a `#` or quoted text; a `wall` lies
    between choices; `malformed` is all that follows a choice which cannot be read."""

    start: int
    end: int
    kind: Literal["word", "wall", "malformed"]


def syntax(text: str) -> list[Syntax]:
    """Returns the syntax in `text`, in order, or nothing if it has no argument with a type."""
    if not _ARGUMENT.search(text):
        return []
    spans = list(_scan(text))
    return spans if any(_ARGUMENT.match(text, span.start) for span in spans) else []


def _scan(text: str) -> Iterator[Syntax]:
    is_choice: list[bool] = []  # for each open brace: False if it opens a plain `{name}`
    position = 0
    while found := _IN_PROSE.search(text, position):
        start, position = found.span()
        if found["word"]:
            yield Syntax(start, position, "word")
        elif found[0] == "{":
            is_choice.append(False)
        elif found["choices"] or (found[0] == "}" and is_choice and is_choice.pop()):
            following = _NEXT_CHOICE.match(text, position)
            if not following:
                yield Syntax(start, len(text), "malformed" if text[position:].strip() else "wall")
                return
            position = following.end()
            if following[0].endswith("{"):
                is_choice.append(True)
            yield Syntax(start, position, "wall")


def unescaped(prose: str) -> str:
    return prose.replace("''", "'")


def escaped(unit: regex.Match, doubles_all: bool) -> str:
    """Returns a word or sign that the model wrote, as the prose of a message.

    The model never reads braces or `#`, so any that it writes are spurious. An apostrophe before
    an argument would quote it, so it is doubled unless a small letter follows.
    """
    if unit[0] in "{}#":
        return ""
    if unit[0] == "'" and (doubles_all or not _SMALL_LETTER.match(unit.string, unit.end())):
        return "''"
    return unit[0]
