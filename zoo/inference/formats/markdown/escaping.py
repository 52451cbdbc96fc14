"""Writes plain text so that Markdown reads it as plain text."""

import enum
import re
from collections.abc import Sequence

from markdown_it.token import Token

# Python-Markdown knows no backslash before these.
_ENTITIES = {"<": "&lt;", "&": "&amp;", "$": "&#36;", "~": "&#126;", "=": "&#61;", "?": "&#63;"}
_ENTITIES |= {":": "&#58;", "/": "&#47;"}
_ALWAYS_RISKY = "\\`*_[]<$~"
_OFTEN_RISKY = _ALWAYS_RISKY + "&{"
_BLOCK_START = re.compile(
    r"\d{1,9}(?P<number>[.)])(?=\s|$)|(?:#+|[-+*:~])(?=\s|$)|[>|]|[-=_* ]+$"
    r"|```|~~~|:::|///|!!!|\?\?\?|===|\$\$"
)


class Escapes(enum.Enum):
    """How much is escaped. Less is better, since a site's generator may give a meaning of its own
    to text such as `^[note]` or `{name}`."""

    AS_IN_SOURCE = enum.auto()
    RISKY = enum.auto()
    ALL = enum.auto()


class Escaper:
    """Escapes the translation of the text that is among `tokens`."""

    def __init__(self, tokens: Sequence[Token], escapes: Escapes) -> None:
        bare = set("".join(token.content for token in tokens if token.type == "text"))
        signs = {
            Escapes.AS_IN_SOURCE: set(_ALWAYS_RISKY) - bare,
            Escapes.RISKY: set(_OFTEN_RISKY),
            Escapes.ALL: set(_OFTEN_RISKY + "!#:>}"),
        }[escapes]
        self._table = {ord(sign): _escaped(sign) for sign in signs}
        if escapes is Escapes.ALL:
            self._table[ord("[")] = "&#91;"  # since MathJax reads a formula from `\[` on
        for token in tokens:
            sign = token.content
            if token.type != "text_special" or len(sign) > 1 or sign in " \t\r\n|":
                continue
            # A full stop, for one, is escaped only for the place where it stands.
            is_general = token.info == "entity" or sign in _OFTEN_RISKY
            is_free = escapes is not Escapes.ALL or sign not in signs
            if is_general and is_free and sign not in bare and token.markup != sign:
                self._table[ord(sign)] = token.markup

    def __call__(self, text: str) -> str:
        return text.translate(self._table)


def at_line_start(text: str) -> str:
    """Keeps escaped text from starting a heading, a list or another block."""
    if not (match := _BLOCK_START.match(text)):
        return text
    at = match.start("number") if match["number"] else 0
    return text[:at] + _escaped(text[at]) + text[at + 1 :]


def _escaped(sign: str) -> str:
    return _ENTITIES.get(sign, "\\" + sign)
