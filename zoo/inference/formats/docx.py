"""Word documents: the body with its tables and text boxes, headers, footers and notes."""

import collections
from collections.abc import Iterator, Sequence
from typing import Self

from zoo.inference.formats.base import Context, Inline, Parts, Piece, Warn
from zoo.inference.formats.docx_package import Element, Package
from zoo.inference.formats.docx_paragraph import RANGES, STALE, Paragraph, attribute, child, name_of
from zoo.inference.formats.rich_text import has_prose, merged

# Parts, by the kind of relationship that leads to them.
_TRANSLATED = ("header", "footer", "footnotes", "endnotes")
_NOT_TRANSLATED = {
    "aFChunk": "imported content is not translated; open the file in Word and save it first",
    "chart": "charts are not translated",
    "comments": "comments are not translated",
    "diagramData": "SmartArt is not translated",
    "oleObject": "embedded files are not translated",
    "package": "embedded files are not translated",
}
_ALT_TEXT = "descr"  # the attribute of a picture's `docPr`
_REWRITTEN = ("noBreakHyphen", "r", "t", *STALE)


class _Place(int):
    """Stands for a line's number, which a Word file lacks: it sorts as one, and prints as words."""

    label: str

    def __new__(cls, order: int, label: str) -> Self:
        place = super().__new__(cls, order)
        place.label = label
        return place

    def __str__(self) -> str:
        return f" {self.label}"


class _AltText:
    """A picture's description, read and written as a `Paragraph` is."""

    def __init__(self, element: Element) -> None:
        self._element = element
        self.parts: list[str | Inline] = [element.get(_ALT_TEXT, "")]
        self.notes: list[str] = []

    def write(self, parts: Parts, language: str | None) -> None:
        text = "".join(map(str, parts))
        self._element.set(_ALT_TEXT, "".join(x if x >= " " or x == "\n" else " " for x in text))


class Docx:
    def __init__(self, content: bytes, context: Context) -> None:
        self._content = content
        self._language = context.target_language
        self._package = package = Package(content, context.name)
        main = next((part for kind, part in package.related("") if kind == "officeDocument"), None)
        if main is None or name_of(body := package.xml(main)) != "document":
            raise package.damaged("it has no main document")
        related = sorted(set(package.related(main)))
        self._roots = {main: body}
        self._roots |= {part: package.xml(part) for kind, part in related if kind in _TRANSLATED}
        self._warnings = [
            (_Place(0, part), _NOT_TRANSLATED[kind])
            for kind, part in related
            if kind in _NOT_TRANSLATED and (kind != "comments" or self._has_comments(part))
        ]
        self.pieces: list[Piece] = []
        self._addresses: list[tuple[str, int]] = []  # each piece's part, and its index there
        order = 0
        for part, root in self._roots.items():
            for index, (element, label) in enumerate(_units(root)):
                order += 1
                unit = _read(element)
                label += "" if part == main else f" of {part}"
                place = _Place(order, label + _first_words(unit.parts))
                self._warnings += [(place, note) for note in unit.notes]
                if has_prose(unit.parts):
                    self.pieces.append(Piece(place, unit.parts))
                    self._addresses.append((part, index))
                    if _is_bound(element):
                        message = "Word will fill it in again from the document's properties"
                        self._warnings.append((place, message))

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        for place, message in self._warnings:
            warn(place, message)
        changed: dict[str, Element] = {}
        elements: dict[str, list[Element]] = {}
        each = zip(self.pieces, self._addresses, translations, strict=True)
        for piece, (part, index), parts in each:
            if parts is None or merged(parts) == piece.parts:
                continue
            if part not in changed:  # Writing takes a tree apart, so each rendering has its own.
                changed[part] = self._package.xml(part)
                elements[part] = [element for element, _ in _units(changed[part])]
            unit = _read(elements[part][index])
            unit.notes.clear()
            own = dict(zip(piece.parts, unit.parts, strict=True))
            unit.write([x if isinstance(x, str) else own[x] for x in merged(parts)], self._language)
            for note in unit.notes:
                warn(piece.line, note)
        return self._package.written(changed) if changed else self._content

    def structure(self) -> object:
        others = {name: x for name, x in self._package.parts.items() if name not in self._roots}
        return others, [(_skeleton(root), _reversed_ranges(root)) for root in self._roots.values()]

    def _has_comments(self, part: str) -> bool:
        return part in self._package.parts and len(self._package.xml(part)) > 0


def _units(root: Element) -> Iterator[tuple[Element, str]]:
    """Yields each paragraph and picture of a part, and what a message calls it."""
    counts = collections.Counter[str]()
    for element in root.iter("{*}p", "{*}docPr"):
        kind = "picture" if str(element.tag).endswith("docPr") else "paragraph"
        if kind == "picture" or name_of(element):
            counts[kind] += 1
            yield element, f"{kind} {counts[kind]}"


def _read(element: Element) -> Paragraph | _AltText:
    return Paragraph(element) if name_of(element) == "p" else _AltText(element)


def _first_words(parts: Parts) -> str:
    """Word does not number paragraphs, so a message also gives words to search for."""
    words = "".join(part for part in parts if isinstance(part, str))[:40].split()[:5]
    return f' ("{" ".join(words)}")' if words else ""


def _is_bound(paragraph: Element) -> bool:
    """Whether its text is in a content control that mirrors data from another part."""
    controls = [*paragraph.iterancestors("{*}sdt"), *paragraph.iterchildren("{*}sdt")]
    return any(child(child(control, "sdtPr"), "dataBinding") is not None for control in controls)


def _skeleton(element: Element) -> object:
    """The tree without its prose. What a paragraph holds is only counted, since a translation may
    change its order."""
    if name_of(element) != "p":
        return _signature(element), [_skeleton(each) for each in element]
    contents = collections.Counter[object]()
    stack = [element]
    while stack:
        each = stack.pop()
        name = name_of(each)
        if name not in _REWRITTEN:
            contents[_signature(each)] += 1
        stack += [x for x in each if name != "r" or name_of(x) != "rPr"]
    return contents


def _signature(element: Element) -> object:
    values = tuple(item for item in element.items() if item[0] != _ALT_TEXT)
    return element.tag, values, (element.text or "").strip()


def _reversed_ranges(root: Element) -> set[tuple[str, str]]:
    """The bookmarks, comments and other ranges that end before they start."""
    ended, found = set(), set()
    for element in root.iter(*(f"{{*}}{name}" for pair in RANGES.items() for name in pair)):
        name = name_of(element)
        key = (RANGES.get(name, name), attribute(element, "id"))
        if name not in RANGES:
            ended.add(key)
        elif key in ended:
            found.add(key)
    return found


parse = Docx
