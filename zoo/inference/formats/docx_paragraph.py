"""Reads a Word paragraph's runs as prose with inline elements, and writes a translation as runs.

Word has no nested formatting: each run lists all its own properties. So the commonest properties
are taken as the plain text, and each stretch with others is a pair of `Inline`s.
"""

import collections
import copy
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from lxml import etree

from zoo._core.errors import ZooError
from zoo.inference.formats.base import Inline, Parts
from zoo.inference.formats.docx_package import Element
from zoo.inference.formats.rich_text import ORDINAL_ENDINGS, has_prose, merged, takes_script

NAMESPACES = (
    "{http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "{http://purl.oclc.org/ooxml/wordprocessingml/main",  # of a "strict" document
)
# Records of how Word laid out, hyphenated and spell-checked the source language's words.
STALE = ("lastRenderedPageBreak", "proofErr", "softHyphen")
RANGES = {
    "bookmarkStart": "bookmarkEnd",
    "commentRangeStart": "commentRangeEnd",
    "moveFromRangeStart": "moveFromRangeEnd",
    "moveToRangeStart": "moveToRangeEnd",
    "permStart": "permEnd",
}
_CONTAINERS = ("bdo", "customXml", "dir", "fldSimple", "hyperlink", "ins", "moveTo", "smartTag")
_PROPERTIES = ("customXmlPr", "fldData", "pPr", "rPr", "smartTagPr")
_WALLS = ("br", "cr", "delInstrText", "fldChar", "instrText", "ptab", "tab")
_CONTROLS_OF_DATA = ("checkbox", "citation", "comboBox", "date", "dropDownList")
_AFTER_LANGUAGE = ("eastAsianLayout", "specVanish", "oMath", "rPrChange", "")  # in the schema
# The styles that Word, LibreOffice and pandoc give to code.
_CODE_STYLE = re.compile(
    r"(?i)(?:html|source|inline)?code(?:block|char)?|html(?:keyboard|preformatted|typewriter)"
    r"|macrotext|preformattedtext|sourcetext|verbatimchar"
)
_MAX_NESTING = 20  # Ranges that are nested deeper are kept as two separate marks.
_NO_BREAK_HYPHEN = "\u2011"
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


class _Item(NamedTuple):
    """A child of a `run`, or else of the paragraph or of a container such as a link."""

    element: Element
    run: Element | None = None

    @property
    def properties(self) -> Element | None:
        return None if self.run is None else child(self.run, "rPr")


class _Text(NamedTuple):
    text: str
    properties: Element | None


class _Markup(NamedTuple):
    """The value of an `Inline`: the `items` to write in its place. The rest describes an "open".

    Attributes:
        properties: those of the runs up to the "close".
        container: the element that takes those runs, unless they stand beside the items.
    """

    items: Sequence[_Item] = ()
    properties: Element | None = None
    container: Element | None = None
    is_link: bool = False


def name_of(element: Element) -> str:
    """An element's name in Word's own namespace. It is empty for an element of any other."""
    namespace, _, name = str(element.tag).rpartition("}")
    return name if namespace in NAMESPACES else ""


def child(element: Element | None, name: str) -> Element | None:
    return None if element is None else next(element.iterchildren(f"{{*}}{name}"), None)


def attribute(element: Element | None, name: str) -> str:
    return "" if element is None else element.get(_beside(element, name), "")


class Paragraph:
    """One `w:p` element. The paragraphs of a text box within it are no part of its text.

    Attributes:
        parts: its text and inline elements; none if it is code.
        notes: warnings about what a translation does not reach, or has lost.
    """

    def __init__(self, element: Element) -> None:
        self._element = element
        self.notes: list[str] = []
        self.parts: list[str | Inline] = []
        self._properties: Element | None = None
        if not _CODE_STYLE.fullmatch(attribute(child(child(element, "pPr"), "pStyle"), "val")):
            self._properties, parts = self._read(_items(element), depth=0)
            self.parts = _with_whole_words(parts)

    def write(self, parts: Parts, language: str | None) -> None:
        """Replaces the paragraph's content by `parts`, whose `Inline`s must be its own."""
        _empty(self._element)
        parents = [self._element]
        properties = [self._properties]
        for part in parts:
            if isinstance(part, str):
                _add_text(parents[-1], part, properties[-1], language)
                continue
            if part.kind == "close":
                parents.pop()
                properties.pop()
            markup = part.value
            for item in markup.items:
                _add_item(parents[-1], item)
            if part.kind == "open":
                if markup.container is not None:
                    _empty(markup.container)
                parents.append(parents[-1] if markup.container is None else markup.container)
                properties.append(markup.properties)
        for emptied in set(_pairs_with_words(self.parts)) - set(_pairs_with_words(parts)):
            if emptied.value.is_link:
                raise ZooError("a link would have no text")
            self.notes.append("some formatting found no words to go on, and is lost")

    def _read(self, items: list[_Item], depth: int) -> tuple[Element | None, list[str | Inline]]:
        """Returns the properties of most of the text of sibling `items`, and their parts."""
        ends = _span_ends(items)
        found: list[_Text | Parts] = []
        index = 0
        while index < len(items):
            item = items[index]
            is_field = name_of(item.element) == "fldChar"
            last = ends.get(index, index) if is_field or depth < _MAX_NESTING else index
            if last == index:
                found.append(self._single(item, depth))
            elif is_field:
                found.append(self._field(items[index : last + 1], depth))
            else:
                found.append(self._enclosed(items[index : last + 1], 1, depth))
            index = last + 1
        return _formatted(found)

    def _single(self, item: _Item, depth: int) -> _Text | Parts:
        name = name_of(item.element)
        if name in ("t", "noBreakHyphen"):
            if _is_hidden(item):
                self.notes.append("its hidden text is not translated")
                return [Inline("point", _Markup([item]))]
            return _text(item)
        if name in _WALLS:
            kind: Literal["point", "wall"] = "point" if _is_within_sentence(item) else "wall"
            return [Inline(kind, _Markup([item]))]
        container = item.element if name in _CONTAINERS else None
        if name == "sdt":
            settings = child(item.element, "sdtPr")
            if all(child(settings, control) is None for control in _CONTROLS_OF_DATA):
                container = child(item.element, "sdtContent")
        is_link = name == "hyperlink" or _is_link_field(attribute(item.element, "instr"))
        if name in ("del", "moveFrom"):
            self.notes.append("its tracked deletions are not translated")
            return [Inline("point", _Markup([item]))]
        if container is None or (name == "fldSimple" and not is_link):
            return self._untranslated([item])
        properties, inner = self._read(_items(container), depth + 1)
        if not has_prose(inner):
            return [_whole([item])]
        opening = Inline("open", _Markup([item], properties, container, is_link))
        return [opening, *inner, Inline("close", _Markup())]

    def _field(self, items: list[_Item], depth: int) -> Parts:
        """A whole field. Word computes what it shows, unless it is a link."""
        stages = [attribute(item.element, "fldCharType") for item in items]
        shown_from = stages.index("separate") + 1 if "separate" in stages else 0
        code = "".join(item.element.text or "" for item in items[:shown_from])
        if _is_link_field(code) and "begin" not in stages[1:shown_from] and depth < _MAX_NESTING:
            return self._enclosed(items, shown_from, depth, is_link=True)
        return self._untranslated(items)

    def _enclosed(self, items: list[_Item], start: int, depth: int, is_link: bool = False) -> Parts:
        """The `items` before `start`, and the last, are marks around the others."""
        properties, inner = self._read(items[start:-1], depth + 1)
        if not has_prose(inner):
            return [_whole(items)]
        opening = Inline("open", _Markup(items[:start], properties, is_link=is_link))
        return [opening, *inner, Inline("close", _Markup(items[-1:]))]

    def _untranslated(self, items: list[_Item]) -> Parts:
        is_formula = "}oMath" in str(items[0].element.tag)
        if not is_formula and re.search(r"[^\W\d] [^\W\d]", shown := _shown(items)):
            self.notes.append(f"the field or control that shows {shown[:40]!r} is not translated")
        return [_whole(items)]


def _items(parent: Element) -> list[_Item]:
    items = []
    for element in parent:
        if name_of(element) == "r":
            items += [_Item(content, element) for content in element]
        else:
            items.append(_Item(element))
    return [item for item in items if name_of(item.element) not in STALE + _PROPERTIES]


def _span_ends(items: list[_Item]) -> dict[int, int]:
    """For each field or range that both starts and ends among `items`, those two indices."""
    ends = {}
    fields: list[int] = []
    ranges: dict[tuple[str, str], int] = {}
    for index, item in enumerate(items):
        name = name_of(item.element)
        if name == "fldChar":
            stage = attribute(item.element, "fldCharType")
            if stage == "begin":
                fields.append(index)
            elif stage == "end" and fields:
                ends[fields.pop()] = index
        elif fields or name == "t":  # A range that cut into a field would take it apart.
            continue
        elif name in RANGES:
            ranges[RANGES[name], attribute(item.element, "id")] = index
        elif (key := (name, attribute(item.element, "id"))) in ranges:
            ends[ranges.pop(key)] = index
    return ends


def _text(item: _Item) -> _Text | Parts:
    """A text, unless its formatting shows that it is no prose."""
    text = (item.element.text or "") if name_of(item.element) == "t" else _NO_BREAK_HYPHEN
    properties = item.properties
    if _CODE_STYLE.fullmatch(attribute(child(properties, "rStyle"), "val")):
        return [Inline("word", _Markup([item]))]
    if len(text) > 2 and text.isspace() and child(properties, "u") is not None:
        return [Inline("point", _Markup([item]))]  # a blank to fill in
    position = attribute(child(properties, "vertAlign"), "val")
    if item.run is not None and position.endswith("script") and len(text.split()) == 1:
        previous = next(item.run.itersiblings("{*}r", preceding=True), None)
        before = "" if previous is None else _shown([_Item(previous)])
        if before[-1:].isdigit() and text.strip() in ORDINAL_ENDINGS:
            return _Text(text, child(previous, "rPr"))
        return [Inline("word" if takes_script(before) else "point", _Markup([item]))]
    return _Text(text.replace("\xad", ""), properties)


def _is_hidden(item: _Item) -> bool:
    setting = child(item.properties, "vanish")
    return setting is not None and attribute(setting, "val") not in ("0", "false", "off")


def _is_within_sentence(item: _Item) -> bool:
    """Whether it is a line break before a small letter."""
    if name_of(item.element) != "br" or item.run is None:
        return False
    following = next(itertools.chain(item.element.itersiblings(), item.run.itersiblings()), None)
    return following is not None and _shown([_Item(following)]).lstrip()[:1].islower()


def _whole(items: list[_Item]) -> Inline:
    """One `Inline` for items that hold no prose."""
    if str(items[0].element.tag).endswith("}oMathPara"):
        return Inline("wall", _Markup(items))
    is_word = any(map(str.isalnum, _shown(items)))
    return Inline("word" if is_word else "point", _Markup(items))


def _shown(items: list[_Item]) -> str:
    """The text that items show in their own paragraph, and so not that of a text box."""
    return "".join(
        text.text or ""
        for item in items
        for text in item.element.iter("{*}t")
        if _paragraph_of(text) is _paragraph_of(item.element)
    )


def _paragraph_of(element: Element) -> Element | None:
    return next(element.iterancestors("{*}p"), None)


def _is_link_field(code: str) -> bool:
    return code.upper().split()[:1] == ["HYPERLINK"]


def _look(properties: Element | None) -> tuple[object, ...]:
    """What a reader sees of a run's properties. Runs that look alike are merged."""
    look = []
    for element in () if properties is None else properties.iterdescendants():
        values = sorted(x for x in element.items() if not x[0].endswith("}hint"))
        name = name_of(element)
        if name not in ("lang", "noProof") and (values or name != "rFonts"):
            look.append((element.tag, *values))
    return tuple(look)


def _formatted(found: list[_Text | Parts]) -> tuple[Element | None, list[str | Inline]]:
    """Returns the commonest properties, and parts with a pair around text that has others."""
    texts = {i: x for i, x in enumerate(found) if isinstance(x, _Text) and x.text.strip()}
    looks = {i: _look(text.properties) for i, text in texts.items()}
    sizes = collections.Counter[tuple[object, ...]]()
    for index, text in texts.items():
        sizes[looks[index]] += len(text.text)
    # Words that the model adds get the plain look, so one with no properties is best if it is used.
    plain = () if () in sizes or not sizes else sizes.most_common(1)[0][0]
    openings, closings = {}, set()
    for look, group in itertools.groupby(looks, looks.__getitem__):
        indices = list(group)
        if look != plain:
            openings[indices[0]] = _Markup(properties=texts[indices[0]].properties)
            closings.add(indices[-1])
    parts: list[str | Inline] = []
    for index, each in enumerate(found):
        if index in openings:
            parts.append(Inline("open", openings[index]))
        parts += [each.text] if isinstance(each, _Text) else each
        if index in closings:
            parts.append(Inline("close", _Markup()))
    candidates = [text for index, text in texts.items() if looks[index] == plain]
    candidates = candidates or [each for each in found if isinstance(each, _Text)]
    return candidates[0].properties if candidates else None, parts


def _with_whole_words(parts: Parts) -> list[str | Inline]:
    """Joins adjacent texts. An unseen mark within a word, such as the bookmark that Word leaves
    at the last edit, is moved to that word's end."""
    result: list[str | Inline] = []
    waiting: list[Inline] = []
    for part in merged(parts):
        is_in_word = bool(result) and isinstance(result[-1], str) and result[-1][-1:].isalpha()
        if isinstance(part, str):
            rest = re.sub(r"^\w*", "", part) if waiting else part
            result.append(part.removesuffix(rest) if rest else part)
            if rest:
                result += [*waiting, rest]
                waiting = []
        elif is_in_word and part.kind == "point" and all(x.run is None for x in part.value.items):
            waiting.append(part)
        else:
            result += [*waiting, part]
            waiting = []
    return merged([*result, *waiting])


def _pairs_with_words(parts: Parts) -> Iterator[Inline]:
    """Yields the "open" of each pair that has a letter, a digit or a "word" within it."""
    opened: list[tuple[Inline, int]] = []
    words = 0
    for part in parts:
        if isinstance(part, str):
            words += any(map(str.isalnum, part))
        elif part.kind == "word":
            words += 1
        elif part.kind == "open":
            opened.append((part, words))
        elif part.kind == "close":
            opening, words_before = opened.pop()
            if words > words_before:
                yield opening


def _beside(element: Element, name: str) -> str:
    """`name` in the element's namespace."""
    return f"{str(element.tag).partition('}')[0]}}}{name}"


def _empty(parent: Element) -> None:
    for element in list(parent):
        if name_of(element) not in _PROPERTIES:
            parent.remove(element)


def _add_run(parent: Element, properties: Element | None) -> Element:
    run = etree.SubElement(parent, _beside(parent, "r"))
    if properties is not None:
        run.append(copy.deepcopy(properties))
    return run


def _add_item(parent: Element, item: _Item) -> None:
    (parent if item.run is None else _add_run(parent, item.properties)).append(item.element)


def _add_text(parent: Element, text: str, properties: Element | None, language: str | None) -> None:
    run = _add_run(parent, properties)
    if language:
        _set_language(run, language)
    for index, stretch in enumerate(re.sub(r"[\r\n]+", " ", text).split(_NO_BREAK_HYPHEN)):
        if index:
            etree.SubElement(run, _beside(run, "noBreakHyphen"))
        try:
            etree.SubElement(run, _beside(run, "t"), {_XML_SPACE: "preserve"}).text = stretch
        except ValueError:
            raise ZooError("the translation has a character that XML forbids") from None


def _set_language(run: Element, language: str) -> None:
    """Without this, Word would underline every word as a spelling mistake."""
    properties = child(run, "rPr")
    if properties is None:
        properties = etree.SubElement(run, _beside(run, "rPr"))
    setting = child(properties, "lang")
    if setting is None:
        later = (i for i, x in enumerate(properties) if name_of(x) in _AFTER_LANGUAGE)
        place = next(later, len(properties))
        setting = etree.SubElement(properties, _beside(run, "lang"))
        properties.insert(place, setting)
    setting.set(_beside(run, "val"), language)
