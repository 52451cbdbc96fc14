"""Translates a parsed file's pieces of prose, and puts back only those that keep its structure."""

import contextlib
import gzip
import itertools
import re
import sys
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo.inference import formats
from zoo.inference.formats.base import Context, Inline, ParsedFile, Parts, Piece
from zoo.inference.text.markup import HIDDEN, Mark, ParsedText
from zoo.inference.text.search import Translation

MAX_FILE_BYTES = 64_000_000
MAX_HARMFUL_PIECES = 100  # To find each one, the whole file is parsed several times.
_FIRST_SIGN, _SIGNS = 0x100000, 0xFFFE  # Each `Inline` travels as a private character of plane 16.

# Translates texts, and gives each one's hypotheses, or the error that kept it from the model.
Translate = Callable[[list[str]], Iterable[list[Translation] | ZooError]]


class TranslatedFile(NamedTuple):
    """A file's translation, from `Translator.translate_file`.

    Attributes:
        content: the whole new file.
        warnings: what may be missing or wrong, each with its file and line.
        untranslated: a message for each piece that could not be put back safely, and so stays in
            the source language.

    Example:
        >>> import zoo
        >>> translator = zoo.load("multi30k-en-de")
        >>> translator.translate_file(b'{"dog": "A dog runs."}', format="json").content
        b'{"dog": "Ein Hund rennt."}'
    """

    content: bytes
    warnings: list[str]
    untranslated: list[str]


def read_file(path: str | Path) -> bytes:
    """The bytes of a file, which may be gzipped. `-` is standard input."""
    try:
        if str(path) == "-":
            return sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        opener = gzip.open if _is_gzip(path) else open
        with opener(Path(path).expanduser(), "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ZooError(f"{path}: damaged gzip file ({error}); download or pack it again") from None
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}") from None


def write_file(path: str | Path, content: bytes) -> None:
    """Writes it atomically, and gzipped if its name says so."""
    write_atomically(Path(path).expanduser(), gzip.compress(content) if _is_gzip(path) else content)


def parse(content: bytes, context: Context) -> ParsedFile:
    if len(content) > MAX_FILE_BYTES:
        raise ZooError(f"{context.name}: over {MAX_FILE_BYTES // 10**6} MB; split the file")
    return formats.parser(context.format)(content, context)


def translate_file(content: bytes, context: Context, translate: Translate) -> TranslatedFile:
    parsed = parse(content, context)
    pieces = parsed.pieces
    warnings: list[tuple[int, str]] = []
    failures: dict[int, str] = {}  # by the piece's index
    translations: dict[int, Parts] = {}

    sources = {index: _Source(piece) for index, piece in enumerate(pieces)}
    sources = {index: source for index, source in sources.items() if source.text}
    results = translate([source.text for source in sources.values()])
    for (index, source), result in zip(sources.items(), results, strict=True):
        if isinstance(result, ZooError):
            failures[index] = re.sub(r"^line \d+", "it", str(result))
        elif (parts := source.parts_of(result[0].text)) is None:
            failures[index] = "its markup did not come through the translation"
        else:
            translations[index] = parts
            warnings += [(pieces[index].line, warning) for warning in result[0].warnings]

    failures |= _unwritable(parsed, translations)
    writable = {index: parts for index, parts in translations.items() if index not in failures}
    failures |= _harmful(parsed, context, writable)
    safe = {index: parts for index, parts in writable.items() if index not in failures}
    output = parsed.render(
        [safe.get(index) for index in range(len(pieces))],
        lambda line, message: warnings.append((line, message)),
    )
    return TranslatedFile(
        output,
        [f"{context.name}:{line}: {message}" for line, message in sorted(set(warnings))],
        [
            f"{context.name}:{pieces[index].line}: left untranslated, since {reason}"
            for index, reason in sorted(failures.items())
        ],
    )


def _render(parsed: ParsedFile, translations: dict[int, Parts]) -> bytes:
    each = [translations.get(index) for index in range(len(parsed.pieces))]
    return parsed.render(each, lambda *_: None)


def _halves(translations: dict[int, Parts]) -> tuple[dict[int, Parts], dict[int, Parts]]:
    items = list(translations.items())
    return dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])


def _unwritable(parsed: ParsedFile, translations: dict[int, Parts]) -> dict[int, str]:
    """The translations that the format refuses to write, with its reasons, found by bisection."""
    try:
        _render(parsed, translations)
    except ZooError as error:
        if len(translations) <= 1:
            return dict.fromkeys(translations, str(error))
        first, second = _halves(translations)
        return _unwritable(parsed, first) | _unwritable(parsed, second)
    return {}


def _harmful(
    parsed: ParsedFile, context: Context, translations: dict[int, Parts]
) -> dict[int, str]:
    """The translations with which the file would parse to another structure. Nearly always there
    are none, which takes one check. Otherwise bisection finds them."""
    structure = parsed.structure()
    safe: dict[int, Parts] = {}
    failures: dict[int, str] = {}

    def add(more: dict[int, Parts]) -> None:
        if len(failures) >= MAX_HARMFUL_PIECES:
            reason = f"{MAX_HARMFUL_PIECES} earlier translations would change the file's structure"
            failures.update(dict.fromkeys(more, reason))
            return
        with contextlib.suppress(ZooError):
            if parse(_render(parsed, safe | more), context).structure() == structure:
                safe.update(more)
                return
        if len(more) <= 1:
            reason = "its translation would change the file's structure"
            failures.update(dict.fromkeys(more, reason))
            return
        for half in _halves(more):
            add(half)

    add(translations)
    return failures


class _Source:
    """A piece as the `text` that the translator takes, with a private character for each `Inline`.
    The text is empty if there is nothing to translate."""

    def __init__(self, piece: Piece) -> None:
        plain = "".join(part for part in piece.parts if isinstance(part, str))
        taken = set(re.findall(HIDDEN, plain))
        signs = (x for x in map(chr, range(_FIRST_SIGN, _FIRST_SIGN + _SIGNS)) if x not in taken)
        self._inlines: dict[str, Inline] = {}
        self._opener_of: dict[str, str] = {}  # for each "close"
        marks: dict[str, Mark] = {}
        written: list[str] = []
        opened: list[str] = []
        for part in piece.parts:
            if isinstance(part, str):
                written.append(part)
                continue
            if not (sign := next(signs, "")):
                raise ZooError(f"line {piece.line} has over {_SIGNS:,} tags in one paragraph")
            self._inlines[sign] = part
            if part.kind == "open":
                opened.append(sign)
            elif part.kind == "close":
                self._opener_of[sign] = opened.pop()
            marks[sign] = Mark(sign, part.kind, self._opener_of.get(sign, sign))
            written.append(sign)
        whole = "".join(written)
        core = whole.strip() if any(map(str.isalpha, plain)) else ""
        self._before = whole[: len(whole) - len(whole.lstrip())]
        self._after = whole[len(whole.rstrip()) :]
        self.text = ParsedText(core, marks, piece.has_markup)

    def parts_of(self, translation: str) -> Parts | None:
        """None unless each `Inline` is there once, and each pair is still properly nested."""
        signs = [x for x in re.findall(HIDDEN, translation) if x in self._inlines]
        if sorted(signs) != sorted(self._inlines):
            return None
        opened: list[str] = []
        for sign in signs:
            if self._inlines[sign].kind == "open":
                opened.append(sign)
            elif sign in self._opener_of and (not opened or opened.pop() != self._opener_of[sign]):
                return None
        parts: list[str | Inline] = []
        text = self._before + translation.strip() + self._after
        for is_sign, run in itertools.groupby(text, self._inlines.__contains__):
            characters = "".join(run)
            parts += [self._inlines[sign] for sign in characters] if is_sign else [characters]
        return parts


def _is_gzip(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".gz"
