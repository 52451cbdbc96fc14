"""JSON: string values are translated in place. Comments, as in JSONC, are allowed and kept."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from zoo.inference.formats import strings
from zoo.inference.formats.base import Context, Parts, Piece, Warn
from zoo.inference.formats.splicing import Edit, TextFile

# The standard library parses the file, but does not say where its strings are. An unclosed string
# or comment matches too, or else each later quote would be searched from again.
_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]++|\\.)*+"?)|(?P<comment>//[^\r\n]*+|/\*.*?\*/)|/\*.*|[\[\]{}]',
    re.DOTALL,
)
_COLON = re.compile(r"\s*+:")
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")


class _String(NamedTuple):
    start: int
    end: int
    value: str


class Json:
    def __init__(self, content: bytes, context: Context) -> None:
        self._file = file = TextFile(content, context.name)
        text = self._without_comments()
        try:
            # Pairs keep duplicate keys, and numbers stay as they are written.
            self._tree = json.loads(
                text,
                object_pairs_hook=tuple,
                parse_int=str.encode,
                parse_float=str.encode,
                parse_constant=str.encode,
            )
        except json.JSONDecodeError as error:
            problem = error.msg.removesuffix(" at").removesuffix(" starting")
            raise file.error(file.line_at(error.pos), f"not valid JSON: {problem}") from None
        self._strings = list(_prose(text))
        self._escapes_all = text.isascii() and bool(re.search(r"\\u(?!00[0-7])", text))
        self.pieces = [
            Piece(file.line_at(string.start), strings.parts_of(string.value), has_markup=True)
            for string in self._strings
        ]

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        edits = []
        for string, parts in zip(self._strings, translations, strict=True):
            if parts is not None and (value := strings.text_of(parts)) != string.value:
                edits.append(Edit(string.start, string.end, self._quoted(value, string)))
        return self._file.edited(edits)

    def structure(self) -> object:
        return _shape(self._tree)

    def _without_comments(self) -> str:
        """The text with spaces in place of its comments. It also checks the depth of nesting."""
        depth = 0

        def blank(token: re.Match) -> str:
            nonlocal depth
            if token[0] in ("[", "{"):
                depth += 1
            elif token[0] in ("]", "}"):
                depth -= 1
            if depth > strings.MAX_DEPTH:
                line = self._file.line_at(token.start())
                raise self._file.error(line, f"nested over {strings.MAX_DEPTH} levels deep")
            return " " * len(token[0]) if token["comment"] else token[0]

        return _TOKEN.sub(blank, self._file.text)

    def _quoted(self, value: str, source: _String) -> str:
        r"""Escapes what the source escaped, since `\u003c` or `\/` may guard a page's script."""
        escapes = _ESCAPE.findall(self._file.text, source.start, source.end)
        known = {json.loads(f'"{escape}"'): escape for escape in escapes}
        for sign in set(value) - known.keys():
            known[sign] = json.dumps(sign, ensure_ascii=self._escapes_all)[1:-1]
        return '"' + "".join(known[sign] for sign in value) + '"'


def _prose(text: str) -> Iterator[_String]:
    """The string values of valid JSON that are prose."""
    keys: list[str] = []  # the current key of each open object
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            keys.append("")
        elif token[0] == "}":
            keys.pop()
        elif token["string"]:
            value = json.loads(token[0])
            if _COLON.match(text, token.end()):
                keys[-1] = value
            elif strings.is_prose(value, keys):
                yield _String(token.start(), token.end(), value)


def _shape(node: Any) -> object:
    """A parsed value without the text of its strings."""
    if isinstance(node, tuple):
        return tuple([(key, _shape(value)) for key, value in node])
    if isinstance(node, list):
        return [_shape(item) for item in node]
    return str if isinstance(node, str) else node


parse = Json
