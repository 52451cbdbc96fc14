"""A paragraph, heading, table cell or image description, and the writing of its translation."""

import collections
import enum
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from markdown_it.token import Token

from zoo._core.errors import ZooError
from zoo.inference.formats.base import Context, Inline, Parts, Piece, Warn
from zoo.inference.formats.markdown import syntax
from zoo.inference.formats.markdown.escaping import Escaper, Escapes, at_line_start
from zoo.inference.formats.markdown.inlines import TAGS, InlineReader, Markup, merged, outline
from zoo.inference.formats.markdown.passages import Edit, edited, edits
from zoo.inference.formats.reflow import fill, wrap_width

_GAP = "\0"  # stands for a space at which a line may be broken. No file or translation holds one.
_NARROWEST = 30  # Shorter lines were not broken for want of room, and give no width.
# A word that would, or in some dialect might, start a block if it started a line.
_NO_START = re.compile(
    r"\d+[.)]$|[-+*_=:~#]+$|[#>|<]|```|~~~|:::|///|!!!|\?\?\?|\$\$|\{[{%:#.]|\[.*\]:|\\begin|--8"
)


class Page(NamedTuple):
    """What all passages of a file share: its context, and its link reference definitions."""

    context: Context
    references: dict[str, object]


class _Emphasis(enum.Enum):
    """`_` does not work within a word, nor `*` between punctuation and a letter. Tags always do."""

    AS_IN_SOURCE = enum.auto()
    STARS = enum.auto()
    TAGS = enum.auto()


class Prose:
    """A passage of inline Markdown.

    Args:
        place: a `"block"` starts a line, and may have several. A `"line"` follows some sign on its
            line, as a heading does. A `"label"` stands between brackets.
    """

    def __init__(
        self, token: Token, line: int, page: Page, place: Literal["block", "line", "label"]
    ) -> None:
        self.source = token.content
        self._tokens = token.children or []
        self._page, self._place = page, place
        reader = InlineReader(
            self.source,
            self._tokens,
            line,
            page.context,
            lambda image, line: Prose(image, line, page, "label"),
        )
        self._is_wrapped = reader.is_wrapped and place == "block"
        parts = reader.parts
        # The walls at either end, such as a task's box, are no concern of the translator's.
        self._before = list(itertools.takewhile(_is_wall_or_space, parts))
        rest = parts[len(self._before) :]
        self._after = list(itertools.takewhile(_is_wall_or_space, reversed(rest)))[::-1]
        self._inlines = [part for part in parts if isinstance(part, Inline) and part.value.slots]
        self.pieces = [Piece(line, rest[: len(rest) - len(self._after)])]
        for inline in self._inlines:
            self.pieces += [piece for slot in inline.value.slots for piece in slot.passage.pieces]

    def write(self, translations: Sequence[Parts | None], warn: Warn) -> str:
        remaining = iter(translations)
        translation = next(remaining)
        changes = {inline: edits(inline.value.slots, remaining, warn) for inline in self._inlines}
        if translation is None or list(translation) == self.pieces[0].parts:
            return edited(self.source, itertools.chain(*changes.values()))
        parts = _spaces_outside([*self._before, *translation, *self._after])
        meant = "".join(x.value.outline if isinstance(x, Inline) else x for x in parts)
        # Whether a sign is markup depends on the whole paragraph, so the parser is asked.
        for emphasis, escapes in itertools.product(_Emphasis, Escapes):
            text = self._wrapped(self._written(parts, changes, emphasis, escapes))
            if self._reads_as(text, meant):
                return text
        raise ZooError("its translation cannot be written as Markdown")

    def _written(
        self,
        parts: Parts,
        changes: Mapping[Inline, list[Edit]],
        emphasis: _Emphasis,
        escapes: Escapes,
    ) -> str:
        escape = Escaper(self._tokens, escapes)
        written: list[str] = []
        link_starts: list[int] = []
        for previous, part in zip(["", *parts], parts, strict=False):
            if isinstance(part, str):
                starts_line = not written or "\n" in written[-1].rstrip(" \t")[-1:]
                text = escape(part.lstrip(" ") if starts_line else part)
                if starts_line and self._place == "block":
                    text = at_line_start(text)
                if _is_url(previous) and re.match(r"[.,;:!?)'\"*_~\\]*+[^\s\u201d\u00bb]", text):
                    text = " " + text  # which would otherwise become part of the address
                written.append(text.replace(" ", _GAP))
                continue
            markup: Markup = part.value
            text = edited(markup.source, changes.get(part, ()), markup.start)
            if markup.type == "url" and isinstance(previous, str) and previous[-1:].isalnum():
                text = _GAP + text
            elif markup.type in TAGS and emphasis is _Emphasis.TAGS:
                text = TAGS[markup.type]
            elif markup.type in TAGS and emphasis is _Emphasis.STARS:
                text = text.replace("_", "*")
            elif markup.type == "link_open" and part.kind == "open":
                link_starts.append(len(written) + 1)
            elif markup.type == "link_close":
                link_text = "".join(written[link_starts.pop() :]).replace(_GAP, " ")
                is_same = link_text == markup.label and escapes is Escapes.AS_IN_SOURCE
                text = f"][{markup.label}]" if markup.label and not is_same else text
            written.append(text)
        return re.sub(rf"{_GAP}(?=(?: +|\\)?\n)", "", "".join(written).strip(_GAP))

    def _wrapped(self, text: str) -> str:
        if not self._is_wrapped:
            return text.replace(_GAP, " ")
        lines = self.source.split("\n")
        width = max(_NARROWEST, wrap_width(lines))
        indent = lines[1].removesuffix(lines[1].lstrip(" \t"))
        wrapped = []
        for line in text.split("\n"):
            words = [(" ", word) for word in line.split(_GAP) if word]
            wrapped += fill(words, width, "", indent, _NO_START)
        return "\n".join(wrapped)

    def _reads_as(self, text: str, meant: str) -> bool:
        # The parser would add a definition that it finds to the references.
        environment = {"references": collections.ChainMap({}, self._page.references)}
        framed = {"block": text, "line": f"# {text}", "label": f"![{text}]()"}[self._place]
        if self._place == "label":
            blocks = syntax.parser().parseInline(framed, environment)
        else:
            blocks = syntax.parser().parse(framed, environment)
            expected = "paragraph_open" if self._place == "block" else "heading_open"
            if len(blocks) != 3 or blocks[0].type != expected:
                return False
            blocks = blocks[1:]
        tokens = blocks[0].children or []
        if self._place == "label":
            if [token.type for token in tokens] != ["image"]:
                return False
            tokens = tokens[0].children or []
        return "".join(outline(tokens, range(len(tokens))).split()) == "".join(meant.split())


def _is_wall_or_space(part: str | Inline) -> bool:
    return not part.strip(" ") if isinstance(part, str) else part.kind == "wall"


def _is_opening(part: str | Inline) -> bool:
    return isinstance(part, Inline) and part.kind == "open"


def _is_url(part: str | Inline) -> bool:
    return isinstance(part, Inline) and part.value.type == "url"


def _spaces_outside(parts: Parts) -> list[str | Inline]:
    """Moves spaces out of the ends of pairs, since `* dog *` is not emphasis."""
    items: list[str | Inline] = []
    for part in parts:
        if isinstance(part, str):
            text = re.sub(r"[ \0\t\r\n]+", " ", part)
            if space := text.removesuffix(text.lstrip()):
                at = len(items)
                while at and _is_opening(items[at - 1]):
                    at -= 1
                items.insert(at, space)
            word = text.strip()
            items += [x for x in (word, text[len(space) + len(word) :]) if x]
        elif part.kind == "close" and isinstance(items[-1], str) and items[-1].isspace():
            items.insert(-1, part)
        else:
            items.append(part)
    return [re.sub(" +", " ", x) if isinstance(x, str) else x for x in merged(items)]
