"""Independent lines: line N of the output answers line N of the input."""

import re
from collections.abc import Sequence

from zoo.inference.formats.base import Context, Parts, Piece, Warn, decode_text


class Lines:
    def __init__(self, content: bytes, context: Context) -> None:
        text, self._bom = decode_text(content, context.name)
        self._lines = text.split("\n")
        self.pieces = [Piece(i, [line], has_markup=True) for i, line in enumerate(self._lines, 1)]

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        lines = [
            line if parts is None else re.sub(r" ?\n\s*", " ", "".join(map(str, parts)))
            for line, parts in zip(self._lines, translations, strict=True)
        ]
        return self._bom + "\n".join(lines).encode()

    def structure(self) -> object:
        return len(self._lines)


parse = Lines
