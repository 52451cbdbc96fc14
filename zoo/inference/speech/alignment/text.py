"""Splits the user's text into words, and marks where sentences start and what is seldom spoken."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import regex

from zoo._core.errors import ZooError
from zoo._core.words import SENTENCE_END, WORD, join

_CLOCK = r"\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?"
_NAME = r"[\p{Lu}\p{Lo}][\w.'\u2019-]{0,20}(?: [\w.'\u2019-]{1,20}){0,3}"
# A line may start with a time, a speaker's label, or both: "[0:12] Dr. Lee:", or "Ann Lee  0:12".
_LABEL = regex.compile(
    rf"[\s*>-]*+(?:[\[(]?{_CLOCK}[\])]?[\s*]*+)?"
    rf"(?:{_NAME}(?:\s[\[(]{_CLOCK}[\])])?\**(?::(?!\d)|\uff1a)\**|{_NAME}\s+{_CLOCK}\s*$)?"
)
_NOTE = regex.compile(r"[\[(\uff08\u3010][^\[\]()\uff09\u3011]{1,60}[\])\uff09\u3011]\p{P}*")
_ABBREVIATION = regex.compile(r"\p{Lu}\p{L}{0,2}\.")
_CUE_TIMES = regex.compile(r"\d[.,]\d+ +--> +\d")


class TextWord(NamedTuple):
    """A word of the user's text.

    Attributes:
        line: counts from 1.
        space: the white space before it, or None if it starts its line.
        opens: it starts a sentence, a paragraph or a speaker's turn.
        optional: it is in a label such as "Ann:", or in a note such as "[laughs]".
    """

    text: str
    line: int
    space: str | None
    opens: bool
    optional: bool


def text_words(text: str, name: str) -> list[TextWord]:
    """Returns the words of `text`. `name` is what errors call it."""
    words: list[TextWord] = []
    for number, line in enumerate(regex.split(r"\r\n?|\n", text.removeprefix("\ufeff")), start=1):
        if _CUE_TIMES.search(line):
            raise ZooError(f"{name}:{number}: this is a subtitle's timing; align takes plain text")
        label = _LABEL.match(line)[0].rstrip()  # The dash of a dialogue counts as one.
        optional = set(range(len(label)))
        optional.update(*(range(*note.span()) for note in _NOTE.finditer(line)))
        end = 0
        for word in WORD.finditer(line):
            space = line[end : word.start()] if end else None
            starts_turn = bool(label) and not end
            opens = not words or starts_turn or _follows_an_end(words[-1], word[0], number)
            is_optional = word.start() in optional and word.end() - 1 in optional
            words.append(TextWord(word[0], number, space, opens, is_optional))
            end = word.end()
    if not any(character.isalnum() for character in text):
        raise ZooError(f"{name} has no words to align")
    return words


def written(words: Sequence[TextWord]) -> str:
    """Returns these words as the user wrote them, but on one line."""
    return join(
        "".join((word.space or "") + word.text for word in on_line).lstrip()
        for _, on_line in itertools.groupby(words, lambda word: word.line)
    )


def _follows_an_end(before: TextWord, word: str, line: int) -> bool:
    """Whether `word` comes after a blank line, or after the end of a sentence."""
    if line > before.line + 1:
        return True
    continues = word[0].islower() or before.optional or _ABBREVIATION.fullmatch(before.text)
    return bool(SENTENCE_END.search(before.text)) and not continues
