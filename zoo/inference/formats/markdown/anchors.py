"""Keeps links such as `(#usage)` working when their heading is translated.

The heading gets `<a id="usage"></a>`, and the link stays. Rewriting the link would not do, since
renderers differ in the id that they make of a heading such as "Übersicht".
"""

import collections
import html
import re
import unicodedata
import urllib.parse
from collections.abc import Iterator, Sequence

from markdown_it.token import Token

_LEADING_ANCHOR = re.compile(r'<a id="[^"]*">')
_HREF = re.compile(r"""\shref\s*=\s*["']?([^\s"'>]+)""", re.IGNORECASE)
_ID = re.compile(r"""\s(?:id|name)\s*=\s*["']?([^\s"'>]+)|\{:? ?#([^\s}]+)""", re.IGNORECASE)
_OTHER_PAGE = re.compile(r"[^:#]+\.(?:md|markdown)#.+", re.IGNORECASE)


def anchor(fragment: str) -> str:
    return f'<a id="{html.escape(fragment)}"></a>'


def without_anchors(heading: Sequence[Token]) -> Sequence[Token]:
    """A heading's tokens, less the empty anchors that it starts with."""
    start = 0
    while [token.type for token in heading[start : start + 2]] == ["html_inline"] * 2:
        opening, closing = heading[start : start + 2]
        if not _LEADING_ANCHOR.fullmatch(opening.content) or closing.content != "</a>":
            break
        start += 2
    return heading[start:]


def addresses(tokens: Sequence[Token]) -> Iterator[tuple[int, str]]:
    """Where each link of a file leads, with the line of its block."""
    for block in tokens:
        line = block.map[0] + 1 if block.map else 0
        for token in block.children or [block]:
            if token.type == "link_open":
                yield line, str(token.attrs["href"])
            elif token.type in ("html_block", "html_inline"):
                yield from ((line, html.unescape(x)) for x in _HREF.findall(token.content))


def is_within_other_page(address: str) -> bool:
    return bool(_OTHER_PAGE.fullmatch(address))


def fragments(tokens: Sequence[Token]) -> list[str]:
    """The ids that the file's links to itself name."""
    found = (address[1:] for _, address in addresses(tokens) if address.startswith("#"))
    return sorted({urllib.parse.unquote(fragment) for fragment in found if fragment})


class HeadingIds:
    """The ids that a file's headings have, given as the tokens of each.

    Attributes:
        slugs: the id that GitHub makes of each heading's text.
    """

    def __init__(self, headings: Sequence[Sequence[Token]]) -> None:
        self.slugs: list[str] = []
        self.explicit: dict[str, int] = {}
        self._exact: dict[str, int] = {}
        self._rough: dict[str, int] = {}
        counts: collections.Counter[str] = collections.Counter()
        for index, heading in enumerate(headings):
            slug = re.sub(r"[^\w -]", "", _text(heading).lower()).replace(" ", "-")
            self.slugs.append(f"{slug}-{counts[slug]}" if counts[slug] else slug)
            counts[slug] += 1
            self._exact.setdefault(self.slugs[-1], index)
            self._rough.setdefault(_letters(self.slugs[-1]), index)
            for token in heading:
                if token.type in ("html_inline", "kept"):
                    for found in _ID.finditer(token.content):
                        name = html.unescape(found[1] or found[2])
                        self.explicit.setdefault(name, index)
                        self._exact.setdefault(name, index)

    def target(self, fragment: str) -> int | None:
        """The heading that a link leads to. Other renderers make ids that differ from GitHub's
        in their punctuation and accents."""
        return self._exact.get(fragment, self._rough.get(_letters(fragment)))


def _text(heading: Sequence[Token]) -> str:
    shown = ("text", "text_special", "code_inline", "url", "math_inline")
    return "".join(
        " " if token.type == "softbreak" else token.content
        for token in heading
        if token.type in (*shown, "softbreak") or (token.type == "kept" and token.info != "wall")
    ).strip()


def _letters(slug: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", slug.lower())))
