"""HTML pages and fragments. Only the tokens of translated prose are written anew."""

import collections
import html
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from zoo.inference.formats import html_rules, html_source
from zoo.inference.formats.base import Context, Inline, Parts, Piece, Warn
from zoo.inference.formats.html_rules import CODE, LANGUAGE_ATTRIBUTES, VERBATIM
from zoo.inference.formats.html_source import BLOCKS, SPACE, Node
from zoo.inference.formats.rich_text import ORDINAL_ENDINGS, has_prose, merged, takes_script

_GAP = re.compile(f"[{SPACE}]+")
_REFERENCE = re.compile(r"&#?\w+;")
_CONTROLS = ("a", "button", "label")


class _Run(NamedTuple):
    """Where a piece of running text stands: the tokens `[start, end)`. `sources` are those of its
    text, and the value of each of its `Inline`s is a slice of the tokens."""

    start: int
    end: int
    sources: list[str]


class _Value(NamedTuple):
    """Where a piece that is an attribute's value stands."""

    element: Node
    attribute: str


class Html:
    def __init__(self, content: bytes, context: Context) -> None:
        self._context = context
        self._text, self._bom, self._encoding = html_source.decode(content, context.name)
        self._tokens = html_source.tokenize(self._text, context.name)
        self._languages = {context.source_language}  # those that the page is taken to be in
        self._language_tags: list[_Value] = []
        self._warnings: list[tuple[int, str]] = []
        self._unclosed: set[str] = set()
        self._kept: set[Node] = set()  # nodes whose own text is not to be translated
        self._with_prose: set[Node] = set()
        self._dividing: set[Node] = set()  # nodes that no sentence runs over
        self._found: list[tuple[int, Piece, _Run | _Value]] = []

        nodes = html_source.build_tree(self._tokens, context.name)
        for node in nodes:
            self._survey(node, allowed=True, is_foreign=False)
        self._find_runs(nodes)
        self._found.sort(key=lambda found: found[0])
        self.pieces = [piece for _, piece, _ in self._found]

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        changes = [
            (place, parts)
            for (_, piece, place), parts in zip(self._found, translations, strict=True)
            if parts is not None and _collapsed(parts) != _collapsed(piece.parts)
        ]
        values = [(x, "".join(map(str, parts))) for x, parts in changes if isinstance(x, _Value)]
        if changes and self._context.target_language:
            values += [(place, self._context.target_language) for place in self._language_tags]
        sources = [token.source for token in self._tokens]
        # Attributes go first, since a run may move their tags, and each tag's from right to left.
        values.sort(key=lambda x: -x[0].element.attributes[x[0].attribute].start)
        for place, value in values:
            sources[place.element.start] = _with_value(sources[place.element.start], place, value)
        for run, parts in changes:
            if isinstance(run, _Run):
                written = _written(_collapsed(parts), run, sources)
                sources[run.start : run.end] = [written] + [""] * (run.end - run.start - 1)
        for line, message in self._warnings:
            warn(line, message)
        return self._bom + "".join(sources).encode(self._encoding, "xmlcharrefreplace")

    def structure(self) -> object:
        return html_rules.page_structure(self._text, self._context.name, self._unclosed)

    def _survey(self, node: Node, allowed: bool, is_foreign: bool) -> None:
        """Notes what holds prose and what divides it, and finds the prose in attributes."""
        if node.name:
            allowed = html_rules.may_translate(node.values, allowed)
            if allowed:
                is_foreign = self._note_language(node, is_foreign)
            if allowed and not is_foreign:
                self._find_values(node)
            if node.token.kind == "start" and not node.has_end_tag:
                self._unclosed.add(node.name)
        if not allowed or is_foreign or node.name in VERBATIM:
            self._kept.add(node)
        elif node.token.kind == "text" and has_prose([html.unescape(node.token.source)]):
            self._with_prose.add(node)
        if node.name not in VERBATIM:
            for child in node.children:
                self._survey(child, allowed, is_foreign)
        if not self._with_prose.isdisjoint(node.children):
            self._with_prose.add(node)
        if (
            node.token.name in BLOCKS
            or node.token.kind == "statement"
            or not self._dividing.isdisjoint(node.children)
            or (node in self._kept and node in self._with_prose)
        ):
            self._dividing.add(node)
        if node.name == "option" and node in self._with_prose and "value" not in node.attributes:
            message = "this <option> has no value, so its form will send the translated text"
            self._warnings.append((node.token.line, message))

    def _note_language(self, element: Node, is_foreign: bool) -> bool:
        """Returns whether the element is in another language than the page, as a quotation may
        be. The page's own tag is often a template's default, so that stops nothing."""
        for attribute in LANGUAGE_ATTRIBUTES:
            tag = element.values.get(attribute, "").strip()
            if not (match := re.fullmatch(r"([A-Za-z]{2,3})(?:[-_][\w-]+)?", tag)):
                continue
            language = match[1].lower()
            is_foreign = language not in self._languages
            if is_foreign and element.name in ("html", "body"):
                source = self._context.source_language
                message = f"the page is marked as {tag}, but was read as {source}"
                self._warnings.append((element.token.line, message))
                self._languages.add(language)
                is_foreign = False
            if element.name in VERBATIM:
                continue
            if is_foreign:
                message = f"<{element.name}> is marked as {tag}, so it was left as it is"
                self._warnings.append((element.token.line, message))
            else:
                self._language_tags.append(_Value(element, attribute))
        return is_foreign

    def _find_values(self, element: Node) -> None:
        for name in html_rules.prose_attributes(element.name, element.values):
            value, start, _ = element.attributes[name]
            line = element.token.line + element.token.source.count("\n", 0, start)
            if value.count("{{") != value.count("}}") or "{%" in value or "<?" in value:
                self._warnings.append((line, f"{name} holds a template's code, so it was left"))
            elif has_prose([value]):
                piece = Piece(line, [value.replace("\xad", "")])
                self._found.append((element.start, piece, _Value(element, name)))

    def _find_runs(self, nodes: list[Node]) -> None:
        for divides, group in itertools.groupby(self._flat(nodes), self._dividing.__contains__):
            if divides:
                for node in group:
                    if node in self._with_prose and node in self._kept:
                        for child in node.children:  # What lies between them must not move.
                            self._find_runs([child])
                    elif node in self._with_prose:
                        self._find_runs(node.children)
                continue
            for run in self._separate(list(group)):
                run = self._trimmed(run)
                if len(run) == 1 and run[0].children:
                    self._find_runs(run[0].children)
                elif run:
                    sources: list[str] = []
                    piece = Piece(run[0].token.line, _collapsed(self._parts(run, sources)))
                    place = _Run(run[0].start, run[-1].end, sources)
                    self._found.append((place.start, piece, place))

    def _flat(self, nodes: list[Node]) -> Iterator[Node]:
        """Replaces each inline element that has no end tag by its start tag and its children."""
        for node in nodes:
            is_inline = node.name not in BLOCKS and node not in self._kept
            if node.children and is_inline and not node.has_end_tag:
                yield Node(node.token, node.start, node.start + 1)
                yield from self._flat(node.children)
            else:
                yield node

    def _separate(self, nodes: list[Node]) -> Iterator[list[Node]]:
        """Cuts between neighbours that are no sentence, such as the links of a menu."""
        prose = [i for i, node in enumerate(nodes) if node in self._with_prose]
        only_elements = all(nodes[i].name for i in prose)
        start = 0
        for left, right in itertools.pairwise(prose):
            if not (nodes[left].name and nodes[right].name):
                continue
            between = self._text_of(nodes[left + 1 : right])
            before, after = self._text_of([nodes[left]]), self._text_of([nodes[right]])
            if self._is_control(nodes[left]) and self._is_control(nodes[right]):
                is_apart = only_elements or (after.lstrip()[:1].isupper() and "," not in between)
            else:  # A style sheet must be what parts "Home" from "About" in "HomeAbout".
                is_apart = not between and before[-1:].islower() and after[:1].isupper()
            if is_apart:
                yield nodes[start : left + 1]
                start = right
        yield nodes[start:]

    def _is_control(self, node: Node) -> bool:
        """Whether all its prose is one link, button, label or custom element."""
        while node.name not in _CONTROLS and "-" not in node.name:
            inner = [child for child in node.children if child in self._with_prose]
            if len(inner) != 1:
                return False
            node = inner[0]
        return True

    def _trimmed(self, nodes: list[Node]) -> list[Node]:
        """Leaves out what shows no text at either end. Nothing is left if there is no prose."""
        if self._with_prose.isdisjoint(nodes):
            return []
        shown = [i for i, x in enumerate(nodes) if x.token.kind == "text" or self._is_worded(x)]
        return nodes[shown[0] : shown[-1] + 1]

    def _is_worded(self, node: Node) -> bool:
        if node.name in CODE or node.token.kind == "value":
            return True
        return any(map(str.isalnum, self._text_of([node])))

    def _parts(self, nodes: list[Node], sources: list[str]) -> Iterator[str | Inline]:
        """Yields the parts of `nodes`, and adds the source of each text to `sources`."""
        for node in self._flat(nodes):
            if node.token.kind in ("text", "space"):
                sources.append(node.token.source)
                yield html.unescape(node.token.source).replace("\xad", "")
            elif node.name == "wbr" and not node.attributes:
                continue
            elif self._is_ordinal_ending(node):
                yield self._text_of([node])
            elif kind := self._inline_kind(node):
                yield Inline(kind, slice(node.start, node.end))
            else:
                yield Inline("open", slice(node.start, node.start + 1))
                yield from self._parts(node.children, sources)
                yield Inline("close", slice(node.end - 1, node.end))

    def _is_ordinal_ending(self, node: Node) -> bool:
        is_bare = node.name == "sup" and not node.attributes and node.end - node.start == 3
        follows_digit = self._tokens[node.start - 1].source[-1].isdigit()
        return is_bare and follows_digit and self._text_of([node]) in ORDINAL_ENDINGS

    def _inline_kind(self, node: Node) -> Literal["word", "point", "wall"] | None:
        """How a node stands in its sentence, or None if its tags go around prose."""
        if node.name == "br":
            following = self._tokens[node.end : node.end + 3]
            text = next((token.source for token in following if token.kind == "text"), "")
            return "point" if text[:1].islower() else "wall"
        if node.name in ("sub", "sup") and " " not in self._text_of([node]).strip():
            before = self._tokens[node.start - 1]
            is_joined = before.kind == "text" and takes_script(before.source)
            return "word" if is_joined else "point"
        if node in self._with_prose:
            return None
        return "word" if self._is_worded(node) else "point"

    def _text_of(self, nodes: Iterable[Node]) -> str:
        """The text that the nodes show within their line."""
        texts = []
        stack = list(nodes)[::-1]
        while stack:
            node = stack.pop()
            if node.token.kind in ("text", "space", "value"):
                texts.append(html.unescape(node.token.source))
            elif node.name in CODE or node.name not in VERBATIM:
                stack += reversed(node.children)
        return "".join(texts)


def _collapsed(parts: Iterable[str | Inline]) -> list[str | Inline]:
    """Joins adjacent texts, and collapses their white space as a browser does."""
    return [_GAP.sub(" ", part) if isinstance(part, str) else part for part in merged(parts)]


def _written(parts: Parts, run: _Run, sources: Sequence[str]) -> str:
    """A translation's source, with the original's line breaks at about the same places."""
    escapes = _escapes("".join(run.sources))
    old_gaps = [gap for source in run.sources for gap in _GAP.findall(source)]
    count = sum(part.count(" ") for part in parts if isinstance(part, str))
    breaks = {i * count // len(old_gaps): x for i, x in enumerate(old_gaps) if x.strip(" \t")}
    gaps = collections.deque(breaks.get(i, " ") for i in range(count))
    return "".join(
        re.sub(" ", lambda _: gaps.popleft(), part.translate(escapes))
        if isinstance(part, str)
        else "".join(sources[part.value])
        for part in parts
    )


def _with_value(tag: str, place: _Value, value: str) -> str:
    _, start, end = place.element.attributes[place.attribute]
    quote = "'" if tag[start] == "'" else '"'
    escapes = _escapes(tag[start:end]) | {ord(quote): html.escape(quote)}
    return f"{tag[:start]}{quote}{value.translate(escapes)}{quote}{tag[end:]}"


def _escapes(source: str) -> dict[int, str]:
    """A table for `str.translate` that escapes markup, and spells signs as `source` did."""
    escapes = {ord(sign): html.escape(sign) for sign in "&<>"}
    for reference in _REFERENCE.findall(source):
        sign = html.unescape(reference)
        if len(sign) == 1 and sign != " " and not (sign.isascii() and sign.isalnum()):
            escapes[ord(sign)] = reference
    return escapes


parse = Html
