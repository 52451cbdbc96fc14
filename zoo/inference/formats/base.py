"""What a file format provides: pieces of prose, and a way to put their translations back."""

import codecs
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from zoo._core.errors import ZooError
from zoo.inference.subtitles import Layout


@dataclasses.dataclass(frozen=True, eq=False)
class Inline:
    """Something within prose that is not prose. The same object comes back in the translation.

    Attributes:
        kind: a `"word"`, such as a code span, has a place in the sentence's grammar; a `"point"`,
            such as a footnote's mark, has none. An `"open"` and a `"close"`, such as a link's, go
            around words. No sentence runs over a `"wall"`.
        value: whatever the format needs to write it again.
    """

    kind: Literal["word", "point", "open", "close", "wall"]
    value: Any = None


# Plain text, with nothing escaped, between `Inline`s. Each "close" ends the latest "open".
Parts: TypeAlias = Sequence[str | Inline]


class Piece(NamedTuple):
    """A stretch of prose, such as a paragraph or a string value.

    Attributes:
        line: where it starts in the file, for messages.
        parts: its text. Placeholders such as `%s` and addresses are found in that, and kept.
        has_markup: its text may also hold HTML or Markdown that the format did not parse.
    """

    line: int
    parts: Parts
    has_markup: bool = False


class Context(NamedTuple):
    """What a parser knows besides the file's bytes.

    Attributes:
        name, format: the file's, for messages and for a module that reads several formats.
        source_language, target_language: ISO 639-1 codes, or None where the model does not say.
        layout: the limits of a subtitle cue.
    """

    name: str
    format: str
    source_language: str = "en"
    target_language: str | None = None
    layout: Layout = Layout()


Warn: TypeAlias = Callable[[int, str], None]  # takes a line's number and a message


class ParsedFile(Protocol):
    """A parsed file. Its `parse` raises `ZooError`, with the file and line, for one that is bad."""

    @property
    def pieces(self) -> Sequence[Piece]:
        """All its prose, in order."""

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        """The file with a translation, escaped as need be, in place of each piece. A piece with
        None stays as it is. It may be called many times, and may raise `ZooError` for a
        translation that it cannot write."""

    def structure(self) -> object:
        """All that translating must not change. The output is parsed, and must have the same."""


def decode_text(content: bytes, name: str) -> tuple[str, bytes]:
    """A UTF-8 file's text, and its BOM or nothing. Line endings are left as they are."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ZooError(f"{name}:1: not UTF-8 text but UTF-16 or UTF-32; save it as UTF-8")
    bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    body = content[len(bom) :]
    try:
        text = body.decode()
        bad = body.find(b"\0")
    except UnicodeDecodeError as error:
        bad = error.start
    if bad >= 0:
        line = body.count(b"\n", 0, bad) + 1
        raise ZooError(f"{name}:{line}: not UTF-8 text, or holds a NUL; save it as UTF-8")
    return text, bom
