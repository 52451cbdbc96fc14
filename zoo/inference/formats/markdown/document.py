"""A Markdown file: finds its passages of prose, and puts each back between the bytes around it."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from markdown_it.token import Token

from zoo._core.errors import ZooError
from zoo.inference.formats.base import Context, Parts, Piece, Warn, decode_text
from zoo.inference.formats.markdown import anchors, inlines, raw_html, syntax
from zoo.inference.formats.markdown.passages import Edit, Html, Passage, edited, title_slot
from zoo.inference.formats.markdown.prose import Page, Prose
from zoo.inference.formats.reflow import split_lines

MAX_BYTES = 20_000_000  # The parser's tokens take some hundred times a file's size in memory.
MAX_IMAGE_NESTING = 10

# YAML or TOML. Without a key at its start, `---` is a rule that happens to open the file.
_FRONT_MATTER = re.compile(
    r"""---[ \t]*\n(?:[ \t]*(?:\#.*)?\n)*+(?:\{|["']?[\w$@][\w .:/-]*?["']?:\s)
        (?s:.*?)^(?:---|\.\.\.)[ \t]*$
      | \+\+\+[ \t]*\n(?s:.*?)^\+\+\+[ \t]*$""",
    re.MULTILINE | re.VERBOSE,
)


class _Block(NamedTuple):
    """A passage, with its offsets in the file.

    Attributes:
        row: the index of its first line.
        token: the one that it was read from.
        is_cell: it is in a table, where `|` has a backslash even within code.
    """

    start: int
    end: int
    row: int
    passage: Passage
    token: Token
    is_cell: bool = False


class Markdown:
    def __init__(self, content: bytes, context: Context) -> None:
        if len(content) > MAX_BYTES:
            raise ZooError(f"{context.name}: over {MAX_BYTES // 10**6} MB of Markdown; split it")
        self._text, self._bom = decode_text(content, context.name)
        self._lines, self._endings = split_lines(self._text)
        source = re.sub(r"\r\n?", "\n", self._text)
        self._front_matter = match[0] if (match := _FRONT_MATTER.match(source)) else ""
        blanks = "\n" * self._front_matter.count("\n")
        environment: dict[str, Any] = {"references": {}}
        self._tokens = syntax.parser().parse(
            blanks + source[len(self._front_matter) :], environment
        )
        self._page = Page(context, environment["references"])
        for token in self._tokens:
            # The parser would skip, in silence, whatever is deeper.
            if token.level >= syntax.MAX_NESTING - 2 and token.map:
                raise ZooError(
                    f"{context.name}:{token.map[0] + 1}: quotes and lists are nested too deeply; "
                    f"the limit is about {syntax.MAX_NESTING} quotes, or half as many lists"
                )
            if token.map and _nests_images_too_deeply(token):
                raise ZooError(
                    f"{context.name}:{token.map[0] + 1}: images are nested in each other's "
                    f"descriptions over {MAX_IMAGE_NESTING} deep"
                )
        self._headings = [
            token
            for before, token in itertools.pairwise(self._tokens)
            if before.type == "heading_open"
        ]
        # The latest translations of each block, and their text: `render` is called many times.
        self._written: dict[int, tuple[list[Parts | None], str, list[tuple[int, str]]]] = {}

    @functools.cached_property
    def pieces(self) -> Sequence[Piece]:
        return [piece for block in self._blocks for piece in block.passage.pieces]

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        remaining = iter(translations)
        changed: dict[int, str] = {}  # by the `id` of the block's token
        for block in self._blocks:
            share = list(itertools.islice(remaining, len(block.passage.pieces)))
            if (text := self._write(block, share, warn)) != block.passage.source:
                changed[id(block.token)] = text
        if changed:
            self._warn_of_other_pages(warn)
        heading_anchors = self._anchors(changed)
        changes = []
        for block in self._blocks:
            key = id(block.token)
            if key in changed or key in heading_anchors:
                text = heading_anchors.get(key, "") + changed.get(key, block.passage.source)
                changes.append(Edit(block.start, block.end, self._placed(text, block)))
        return self._bom + edited(self._text, changes).encode()

    def structure(self) -> object:
        found: list[object] = [self._front_matter]
        headings = set(map(id, self._headings))
        for token in self._tokens:
            if token.type == "inline":
                children: Sequence[Token] = token.children or []
                children = anchors.without_anchors(children) if id(token) in headings else children
                found.append(inlines.identities(children))
            elif token.type == "html_block":
                found.append(raw_html.structure(token.content))
            elif token.type == "definition":
                found.append((token.meta["id"], token.meta["url"], bool(token.meta["title"])))
            else:
                found.append((token.type, token.tag, token.markup, token.info, token.content))
                found.append((token.attrs, token.hidden, token.meta))
        ids = anchors.HeadingIds([heading.children or [] for heading in self._headings])
        found.append([(fragment, ids.target(fragment)) for fragment in self._fragments])
        return found

    @functools.cached_property
    def _fragments(self) -> list[str]:
        return anchors.fragments(self._tokens)

    @functools.cached_property
    def _offsets(self) -> list[int]:
        """Where each line starts."""
        pairs = zip(self._lines, self._endings, strict=True)
        return [0, *itertools.accumulate(len(line) + len(ending) for line, ending in pairs)]

    @functools.cached_property
    def _blocks(self) -> list[_Block]:
        return [block for block in self._find_blocks() if block.passage.pieces]

    def _find_blocks(self) -> Iterator[_Block]:
        excluded = raw_html.excluded_blocks(self._tokens)
        column = 0  # where the row's previous cell ended
        for index, token in enumerate(self._tokens):
            if token.type == "tr_open":
                column = 0
            if index in excluded or not token.map:
                continue
            row, parent = token.map[0], self._tokens[index - 1]
            if token.type == "html_block":
                source = token.content.strip(" \t\n")
                yield self._block(Html(source, row + 1, self._page.context), row, token)
            elif token.type == "definition":
                # `[//]: # (text)` is the idiom for a comment.
                if token.meta["title"] and token.meta["url"] not in ("", "#"):
                    yield self._title(token, *token.map)
            elif token.type != "inline" or not token.content:
                continue
            elif parent.type in ("th_open", "td_open"):
                block = self._cell(token, row, column)
                column = block.end - self._offsets[row]
                yield block
            else:
                follows_sign = parent.type == "directive" or parent.markup.startswith("#")
                place: Literal["line", "block"] = "line" if follows_sign else "block"
                yield self._block(Prose(token, row + 1, self._page, place), row, token)

    def _block(self, passage: Passage, row: int, token: Token) -> _Block:
        """The parser gives lines but no columns. It takes only the margins off a block's lines."""
        lines = passage.source.split("\n")
        first, last = lines[0], lines[-1].lstrip(" \t")
        last_row = row + len(lines) - 1
        start = self._offsets[row] + self._lines[row].rindex(first)
        end = self._offsets[last_row] + self._lines[last_row].rindex(last) + len(last)
        return _Block(start, end, row, passage, token)

    def _cell(self, token: Token, row: int, column: int) -> _Block:
        source = token.content.replace("|", "\\|")
        column = self._lines[row].index(source, column)
        starts_line = "|" not in self._lines[row][:column]
        prose = Prose(token, row + 1, self._page, "block" if starts_line else "line")
        start = self._offsets[row] + column
        return _Block(start, start + len(source), row, prose, token, is_cell=True)

    def _title(self, token: Token, row: int, stop: int) -> _Block:
        """The title in a link reference definition."""
        margin = re.compile(r"[ \t>]*")
        others = (margin.sub("", line, count=1) for line in self._lines[row + 1 : stop])
        source = "\n".join([self._lines[row], *others])
        slot = title_slot(source, len(source), row + 1)
        return self._block(slot.passage, row + source.count("\n", 0, slot.start), token)

    def _write(self, block: _Block, translations: list[Parts | None], warn: Warn) -> str:
        if all(translation is None for translation in translations):
            return block.passage.source
        if block.start not in self._written or self._written[block.start][0] != translations:
            found: list[tuple[int, str]] = []
            text = block.passage.write(translations, lambda *warning: found.append(warning))
            self._written[block.start] = translations, text, found
        _, text, warnings = self._written[block.start]
        for line, message in warnings:
            warn(line, message)
        return text

    def _placed(self, text: str, block: _Block) -> str:
        """Gives each line but the first the margin of the quotes and lists that it is in."""
        if block.is_cell:
            return text.replace("|", "\\|")
        margins: dict[str, str] = {}
        for row, line in enumerate(block.passage.source.split("\n")[1:], block.row + 1):
            words = line.lstrip(" \t")
            # The parser may have turned a part of a tab into spaces.
            kept = line if line in self._lines[row] else words
            margins[line] = self._lines[row][: self._lines[row].rindex(kept)]
        first_margin = self._text[self._offsets[block.row] : block.start]
        usual = next(
            (margin for line, margin in margins.items() if line.strip()),
            re.sub(r"[^>\t]", " ", first_margin),
        )
        first, *others = text.split("\n")
        lines = [first, *(margins.get(line, usual) + line for line in others)]
        return (self._endings[block.row] or "\n").join(lines)

    def _anchors(self, changed: dict[int, str]) -> dict[int, str]:
        """The anchors that headings need so that links still find them, by their tokens' `id`s."""
        if not self._fragments:
            return {}
        environment = {"references": self._page.references}
        translated = [
            syntax.parser().parseInline(changed[id(x)], environment)[0] if id(x) in changed else x
            for x in self._headings
        ]
        old = anchors.HeadingIds([heading.children or [] for heading in self._headings])
        new = anchors.HeadingIds([heading.children or [] for heading in translated])
        needed: dict[int, str] = {}
        for fragment in self._fragments:
            index = old.target(fragment)
            if index is None or old.explicit.get(fragment) == index:
                continue
            if old.slugs[index] != new.slugs[index]:
                key = id(self._headings[index])
                needed[key] = needed.get(key, "") + anchors.anchor(fragment)
        return needed

    def _warn_of_other_pages(self, warn: Warn) -> None:
        links = [x for x in anchors.addresses(self._tokens) if anchors.is_within_other_page(x[1])]
        if links:
            line, address = links[0]
            more = f", and {len(links) - 1} more like it," if links[1:] else ""
            warn(
                line,
                f"the link to {address}{more} will miss its heading if that page is translated "
                "too; give the heading an id of its own",
            )


def _nests_images_too_deeply(block: Token) -> bool:
    level = block.children or []
    for _ in range(MAX_IMAGE_NESTING + 1):
        level = [child for token in level for child in token.children or []]
    return bool(level)
