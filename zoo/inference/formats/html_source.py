"""Reads HTML into a tree that keeps every character of its source.

An HTML5 tree builder does not say where a node came from, so the standard library's tokenizer cuts
the source into tokens, and each node records which of them it covers.
"""

import dataclasses
import html
import itertools
import re
from collections.abc import Iterator, Mapping
from html.parser import HTMLParser
from typing import Literal, NamedTuple, TypeAlias

import webencodings

from zoo._core.errors import ZooError
from zoo.inference.formats.base import decode_text

MAX_DEPTH = 256
SPACE = " \t\r\n\f"  # HTML's own white space, of which a no-break space is no part
_CHARSET_WITHIN = 16_384  # bytes from the file's start


def names(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Elements that no sentence runs into or out of.
BLOCKS = names("""
    address article aside audio blockquote body canvas caption center col colgroup datalist dd
    details dialog dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3 h4
    h5 h6 head header hgroup hr html iframe legend li listing main menu nav noembed noframes
    noscript object ol optgroup option p plaintext pre search section select summary table tbody td
    template textarea tfoot th thead title tr ul video xmp
""")
_VOID = names("area base br col embed frame hr img input link meta param source track wbr")
_CLOSES_PARAGRAPH = BLOCKS - names("""
    audio canvas datalist iframe noscript object optgroup option select template textarea title
    video
""")
_SCOPE = names("button caption object table td template th")
_LIST_SCOPE = BLOCKS - names("address div p")
_TABLE_SCOPE = names("table template")
_CELLS = names("caption colgroup td th")
# The end tags that may be left out. For a start tag: the elements that it ends, and the elements
# beyond which it does not look for them.
_IMPLIED_ENDS = {
    "a": (names("a"), BLOCKS),
    "body": (names("head"), _SCOPE),
    "li": (names("li"), _LIST_SCOPE),
    "option": (names("option"), names("select")),
    "optgroup": (names("option optgroup"), names("select")),
    "tr": (_CELLS | {"tr"}, _TABLE_SCOPE),
    **dict.fromkeys(("dd", "dt"), (names("dd dt"), _LIST_SCOPE)),
    **dict.fromkeys(("rp", "rt"), (names("rp rt"), names("ruby"))),
    **dict.fromkeys(("td", "th"), (_CELLS, _TABLE_SCOPE)),
    **dict.fromkeys(
        ("tbody", "tfoot", "thead"), (_CELLS | names("tbody tfoot thead tr"), _TABLE_SCOPE)
    ),
}
_TAG_NAME = re.compile(r"<[^\s/>]+")
_UNFINISHED_TAG = re.compile(r"<[A-Za-z/!?]")
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/>=]*)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""", re.ASCII)
# Pages are often the sources of a site generator, with front matter and template tags.
_FRONT_MATTER = re.compile(r"---\r?\n(?:.*\n)*?---\r?\n")
_TEMPLATE_TAG = re.compile(r"(\{\{[^{}]*+\}\}\}?|\{%[^{]*?%\}|\{#[^{#]*+#\}|</>)")

# A "value" is a template's expression. A "statement", such as `{% if x %}`, must keep its place.
Kind: TypeAlias = Literal["start", "empty", "end", "text", "space", "value", "statement", "other"]


class Token(NamedTuple):
    kind: Kind
    name: str  # of a tag, in lower case
    source: str
    line: int


class Attribute(NamedTuple):
    """An attribute's value, and its span in the start tag, which includes any quotes."""

    value: str
    start: int
    end: int


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    """An element or a single token. It covers the source's tokens `[start, end)`."""

    token: Token
    start: int
    end: int
    attributes: Mapping[str, Attribute] = dataclasses.field(default_factory=dict)
    children: list["Node"] = dataclasses.field(default_factory=list)
    has_end_tag: bool = False

    @property
    def name(self) -> str:
        """The element's name, or nothing if this is no element."""
        return self.token.name if self.token.kind in ("start", "empty") else ""

    @property
    def values(self) -> dict[str, str]:
        return {name: attribute.value for name, attribute in self.attributes.items()}


def decode(content: bytes, name: str) -> tuple[str, bytes, str]:
    """Returns a page's text, its BOM or nothing, and the encoding in which to write it again."""
    start = content[:_CHARSET_WITHIN].decode("latin-1")
    has_bom = start.startswith(("\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"))
    tokens = [] if has_bom else tokenize(start, name)
    label, line = next(_declared_charsets(tokens), ("", 1))
    # Browsers read a page that could declare UTF-16 in ASCII letters as UTF-8.
    if not label or label.lower().startswith(("utf-8", "utf8", "utf-16")):
        text, bom = decode_text(content, name)
        is_page = any(token.name in ("html", "head", "body") for token in tokens)
        # A browser guesses the encoding of a page that declares none, so ASCII must stay ASCII.
        return text, bom, "ascii" if is_page and not label and text.isascii() else "utf-8"
    remedy = 'save it as UTF-8, with <meta charset="utf-8">'
    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        raise ZooError(f"{name}:{line}: unknown charset {label!r}; {remedy}")
    if not content.isascii() and content.decode(errors="ignore").encode() == content:
        raise ZooError(f"{name}:{line}: declares the charset {label} but holds UTF-8; {remedy}")
    codec = encoding.codec_info.name
    text = content.decode(codec, "replace")
    if "\0" in text or text.encode(codec, "replace") != content:
        raise ZooError(f"{name}:{line}: is not in its declared charset {label}; {remedy}")
    return text, b"", codec


def tokenize(text: str, name: str) -> list[Token]:
    """Returns tokens whose sources, joined, are `text`."""
    front_matter = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    tokenizer = _Tokenizer(text[len(front_matter) :])
    try:
        spans = tokenizer.spans()
    except (AssertionError, ValueError):  # as for `<![x[`, or a reference of thousands of digits
        raise ZooError(f"{name}:{tokenizer.getpos()[0]}: malformed HTML") from None
    tokens = []
    line = 1
    for kind, tag, source in [("statement", "", front_matter), *spans]:
        for each_kind, each_source in _split_text(source) if kind == "text" else [(kind, source)]:
            if each_source:
                tokens.append(Token(each_kind, tag, each_source, line))
                line += each_source.count("\n")
    return tokens


def build_tree(tokens: list[Token], name: str) -> list[Node]:
    """Returns the top nodes. An end tag with no start tag is a node of its own."""
    root = Node(Token("other", "", "", 1), 0, len(tokens))
    stack = [root]

    def close(depth: int, end: int) -> None:
        while len(stack) > depth:
            stack.pop().end = end

    def close_implied(ended: frozenset[str], scope: frozenset[str], end: int) -> None:
        for depth in range(len(stack) - 1, 0, -1):
            if stack[depth].name in ended:
                close(depth, end)
            elif stack[depth].name in scope:
                break

    for index, token in enumerate(tokens):
        if token.kind == "end":
            depths = range(len(stack) - 1, 0, -1)
            if depth := next((x for x in depths if stack[x].name == token.name), 0):
                close(depth + 1, index)
                stack[depth].has_end_tag = True
                close(depth, index + 1)
                continue
        node = Node(token, index, index + 1)
        if node.name:
            node.attributes = _attributes(token.source)
        if node.name in _CLOSES_PARAGRAPH:
            close_implied(names("p"), _SCOPE, index)
        if node.name in _IMPLIED_ENDS:
            close_implied(*_IMPLIED_ENDS[node.name], index)
        stack[-1].children.append(node)
        if token.kind == "start":
            if len(stack) > MAX_DEPTH:
                raise ZooError(
                    f"{name}:{token.line}: elements are nested over {MAX_DEPTH} deep; "
                    "look for a missing end tag"
                )
            stack.append(node)
    close(1, len(tokens))
    return root.children


class _Tokenizer(HTMLParser):
    # Releases of Python differ in which elements they read as raw text.
    CDATA_CONTENT_ELEMENTS = (  # type: ignore[assignment,misc]
        *("iframe", "noembed", "noframes", "script", "style", "textarea", "title", "xmp"),
    )

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._starts: list[tuple[Kind, str, int]] = [("other", "", 0)]

    def spans(self) -> list[tuple[Kind, str, str]]:
        """Each token's kind, tag name and source."""
        self.feed(self._text)
        if _UNFINISHED_TAG.match(self.rawdata):  # What is left over runs to the end of the text.
            self._note("statement")
        else:
            self.close()
        ends = [start for _, _, start in self._starts[1:]] + [len(self._text)]
        return [
            (kind, tag, self._text[start:end])
            for (kind, tag, start), end in zip(self._starts, ends, strict=True)
        ]

    def _note(self, kind: Kind, tag: str = "") -> None:
        line, column = self.getpos()
        if not kind == self._starts[-1][0] == "text":  # A lone "<" comes as a text of its own.
            self._starts.append((kind, tag, self._line_starts[line - 1] + column))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._note("empty" if tag in _VOID else "start", tag)

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self._note("empty", tag)

    def handle_endtag(self, tag: str) -> None:
        self._note("end", tag)

    def handle_data(self, data: str) -> None:
        self._note("text")

    def handle_pi(self, data: str) -> None:
        self._note("value" if data.startswith(("=", "php echo")) else "statement")

    def handle_comment(self, data: str) -> None:
        self._note("other")

    handle_decl = unknown_decl = handle_comment  # type: ignore[assignment]


def _split_text(source: str) -> Iterator[tuple[Kind, str]]:
    """Sets template tags, and the white space around each stretch of text, apart."""
    for is_tag, part in zip(itertools.cycle((False, True)), _TEMPLATE_TAG.split(source)):
        if is_tag:
            yield "value" if part.startswith("{{") else "statement", part
        else:
            before, text, after = part.partition(part.strip(SPACE) or " ")
            yield "space", before
            yield "text" if text != " " else "space", text
            yield "space", after


def _attributes(tag: str) -> dict[str, Attribute]:
    attributes: dict[str, Attribute] = {}
    name = _TAG_NAME.match(tag)
    for match in _ATTRIBUTE.finditer(tag, name.end() if name else 0):
        value = match[2] or ""
        value = value[1:-1] if value.startswith(('"', "'")) else value
        # Of two attributes with one name, browsers take the first.
        attributes.setdefault(match[1].lower(), Attribute(html.unescape(value), *match.span(2)))
    return attributes


def _declared_charsets(tokens: list[Token]) -> Iterator[tuple[str, int]]:
    """Yields each declared charset and its line. Browsers prefer `<meta>` to `<?xml ?>`."""
    for token in tokens:
        if token.name == "meta":
            values = {name: x.value.strip() for name, x in _attributes(token.source).items()}
            in_content = re.search(r"(?i)charset\s*=\s*['\"]?([\w:.-]+)", values.get("content", ""))
            if values.get("charset") and "{" not in values["charset"]:  # as in {{ charset }}
                yield values["charset"], token.line
            elif in_content and values.get("http-equiv", "").lower() == "content-type":
                yield in_content[1], token.line
    if tokens and (match := re.match(r"<\?xml[^>]*encoding=['\"]([\w:.-]+)", tokens[0].source)):
        yield match[1], 1
