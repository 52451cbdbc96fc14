"""What in HTML is prose, and the structure that translating it must not change."""

import collections
from collections.abc import Collection, Mapping
from xml.etree.ElementTree import Element

import html5lib

from zoo._core.errors import ZooError
from zoo.inference.formats.html_source import BLOCKS, names
from zoo.inference.formats.rich_text import ORDINAL_ENDINGS

# Their content is code, data or notation. A `<textarea>` holds a form's value.
CODE = names("code kbd math samp tt var")
VERBATIM = CODE | names("""
    iframe listing noembed noframes plaintext pre rp rt script style svg textarea xmp
""")
LANGUAGE_ATTRIBUTES = ("lang", "xml:lang")
_PROSE_ATTRIBUTES = names("""
    alt aria-description aria-label aria-placeholder aria-roledescription aria-valuetext
    placeholder title
""")
_PROSE_METADATA = names("""
    description og:description og:image:alt og:title twitter:description twitter:image:alt
    twitter:title
""")


def may_translate(attributes: Mapping[str, str], inherited: bool) -> bool:
    """Whether the page's author allows an element to be translated."""
    if "notranslate" in attributes.get("class", "").split():
        return False
    setting = attributes.get("translate", "inherit").lower()
    return {"no": False, "yes": True, "": True}.get(setting, inherited)


def prose_attributes(element: str, attributes: Mapping[str, str]) -> list[str]:
    """The names of those of an element's attributes that people read."""
    if element == "style" or "stylesheet" in attributes.get("rel", "").lower():
        return []  # Their title identifies a set of style sheets.
    prose = set(_PROSE_ATTRIBUTES)
    subject = attributes.get("name") or attributes.get("property", "")
    if element == "meta" and subject.lower() in _PROSE_METADATA:
        prose.add("content")
    if element in ("optgroup", "option", "track"):
        prose.add("label")
    is_button = attributes.get("type", "").lower() in ("button", "reset", "submit")
    if element == "input" and is_button and "name" not in attributes:  # With one, it is form data.
        prose.add("value")
    return [name for name in attributes if name in prose]


def page_structure(text: str, name: str, unclosed: Collection[str]) -> object:
    """The tree that a browser builds, less its prose.

    Blocks are listed in order. The inline elements of each block are only counted, since a
    translation may change their order.

    Args:
        unclosed: names of elements that lack an end tag somewhere. A browser carries such a
            `<code>` on through all later paragraphs, which are prose none the less.
    """
    try:
        root = html5lib.parse(text, namespaceHTMLElements=False)
    except AssertionError:
        raise ZooError(f"{name}:1: its tags are too badly nested to be parsed") from None
    blocks: list[object] = []
    inlines = collections.Counter[object]()
    # Each element, with the number of its block, whether it may be translated and is verbatim.
    stack = [(root, 0, True, False)]
    while stack:
        element, block, allowed, is_verbatim = stack.pop()
        if not isinstance(element.tag, str):
            inlines[block, "comment", element.text] += 1
            continue
        tag = element.tag.rpartition("}")[2]
        is_block = tag in BLOCKS and not is_verbatim
        allowed = may_translate(element.attrib, allowed)
        is_verbatim = is_verbatim or (tag in VERBATIM and not (tag in CODE and tag in unclosed))
        texts = (element.text, *(child.tail for child in element))
        content = texts if is_verbatim or not allowed else _is_empty(element, is_block)
        signature = (block, tag, _fixed_attributes(tag, element), content)
        if is_block:
            blocks.append(signature)
            block = len(blocks)
        elif not _is_spelling(tag, element):
            inlines[signature] += 1
        stack += [(child, block, allowed, is_verbatim) for child in reversed(element)]
    return blocks, inlines


def _is_spelling(tag: str, element: Element) -> bool:
    """Whether it belongs to how a word of the source language is written, and goes with it."""
    return tag == "wbr" or (tag == "sup" and element.text in ORDINAL_ENDINGS)


def _fixed_attributes(tag: str, element: Element) -> tuple[tuple[str, str], ...]:
    changing = (*prose_attributes(tag, element.attrib), *LANGUAGE_ATTRIBUTES)
    return tuple((name, "" if name in changing else value) for name, value in element.items())


def _is_empty(element: Element, is_block: bool) -> bool:
    """Whether it is a link or a block with nothing to show. No translation may empty one."""
    has_content = len(element) > 0 or bool((element.text or "").strip())
    return (is_block or "href" in element.attrib) and not has_content
