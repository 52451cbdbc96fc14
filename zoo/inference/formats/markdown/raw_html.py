"""What HTML's tags mean for the Markdown that stands between them."""

import re
from collections.abc import Sequence

from markdown_it.common.html_blocks import block_names
from markdown_it.token import Token

from zoo.inference.formats import html
from zoo.inference.formats.base import Context
from zoo.inference.formats.html_rules import VERBATIM

_TAG = re.compile(r"""<(?P<slash>/?)(?P<name>[a-zA-Z][\w-]*+)(?:"[^"]*+"|'[^']*+'|[^<>])*+>""")
_NO_TRANSLATE = re.compile(
    r"""\stranslate\s*=\s*["']?no\b|\sclass\s*=\s*(?:["'][^"']*)?\bnotranslate\b""", re.IGNORECASE
)
_PROSE_ATTRIBUTE = re.compile(
    r"\s(?:alt|title|placeholder|aria-\w+|value|label)\s*=", re.IGNORECASE
)
_WALLS = {*block_names, "br"}


def tag_name(source: str) -> str:
    """In small letters, or nothing for a comment or the like."""
    return tag["name"].lower() if (tag := _TAG.match(source)) else ""


def is_wall(source: str) -> bool:
    """A comment is one too, since at the start of a line it would turn that line into HTML."""
    return not tag_name(source) or tag_name(source) in _WALLS


def holds_no_prose(opening_tag: str) -> bool:
    return tag_name(opening_tag) in VERBATIM or bool(_NO_TRANSLATE.search(opening_tag))


def has_prose_attribute(source: str) -> bool:
    return bool(tag_name(source) and _PROSE_ATTRIBUTE.search(source))


def structure(source: str) -> object:
    return html.parse(source.encode("utf-8-sig"), Context("HTML", "html")).structure()


def inline_pairs(tokens: Sequence[Token]) -> dict[int, int]:
    """For each link, emphasis and element, the index of its first token and that of its last. Tags
    that cross another pair are left out."""
    pairs: dict[int, int] = {}
    # For each link or emphasis that is open: its index, and the tags that are open within it.
    levels: list[tuple[int, list[tuple[str, int]]]] = [(-1, [])]
    for index, token in enumerate(tokens):
        tags = levels[-1][1]
        if token.nesting > 0:
            levels.append((index, []))
        elif token.nesting < 0:
            pairs[levels.pop()[0]] = index
        elif token.type == "html_inline" and (name := tag_name(token.content)):
            if not token.content.startswith("</"):
                tags.append((name, index))
            elif any(name == other for other, _ in tags[-100:]):
                while tags[-1][0] != name:
                    tags.pop()
                pairs[tags.pop()[1]] = index
    return pairs


def excluded_blocks(tokens: Sequence[Token]) -> set[int]:
    """The blocks within an element, such as `<div translate="no">`, that an earlier block opened
    and a later one closes."""
    excluded: set[int] = set()
    opened: dict[str, list[tuple[int, bool]]] = {}
    for index, token in enumerate(tokens):
        is_html = token.type == "html_block"
        sources = [x.content for x in token.children or [token] if x.type.startswith("html_")]
        source = "".join(x for x in sources if not x.lstrip().startswith("<!--"))
        for tag in _TAG.finditer(source):
            elements = opened.setdefault(tag["name"].lower(), [])
            if not tag["slash"]:
                elements.append((index, is_html and holds_no_prose(tag[0])))
            elif elements:
                first, is_excluded = elements.pop()
                if is_excluded:
                    excluded.update(range(first + 1, index if is_html else index + 1))
    return excluded
