"""Reads a paragraph's tokens as plain text between `Inline`s."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, cast

from markdown_it.token import Token

from zoo._core.words import one_line, space_between
from zoo.inference.formats.base import Context, Inline
from zoo.inference.formats.markdown import raw_html
from zoo.inference.formats.markdown.passages import Html, Passage, Slot, title_slot
from zoo.inference.formats.reflow import ends_sentence

TEXT = ("text", "text_special", "softbreak")
# The HTML that means the same as a token, and may be written in its place.
TAGS = {
    "em_open": "<em>",
    "em_close": "</em>",
    "strong_open": "<strong>",
    "strong_close": "</strong>",
    "s_open": "<del>",
    "s_close": "</del>",
    "hardbreak": "<br>",
}
# A line that is an alert's title, a template's tag, attributes or an abbreviation's definition.
_OWN_LINE = re.compile(r"\s*(?:\[!\w+\].*|\{[{%:].*\}\s*|\*\[.*\]:.*|--8<--.*)")
_LONG_LINE = 40
_LINE_BREAK = re.compile(r"[ \t]*\n[ \t]*")


class Markup(NamedTuple):
    """The value of an `Inline`.

    Attributes:
        type: that of its first token.
        source: how it is written.
        outline: what `outline` gives for its tokens.
        start, slots: its offset in the paragraph, and the passages within it.
        label: the reference that a link takes from its own text, as `[the guide]` does.
    """

    type: str
    source: str
    outline: str = ""
    start: int = 0
    slots: Sequence[Slot] = ()
    label: str = ""


def identity(tokens: Sequence[Token], index: int) -> str:
    """All about a token of markup that its translation must keep."""
    token = tokens[index]
    if token.type in TAGS:
        return TAGS[token.type]
    if token.type == "link_open":
        is_empty = tokens[index + 1].type == "link_close"
        return repr(("link", token.attrs["href"], "title" in token.attrs, is_empty))
    if token.type == "image":
        description = "".join(identities(token.children or []))
        return repr(("image", token.attrs["src"], "title" in token.attrs)) + description
    if token.type == "html_inline":
        has_prose = raw_html.has_prose_attribute(token.content)
        return repr(raw_html.structure(token.content)) if has_prose else one_line(token.content)
    return repr((token.type, one_line(token.content), token.meta.get("label")))


def identities(tokens: Sequence[Token]) -> list[str]:
    """They are sorted, since a translation may change their order."""
    return sorted(identity(tokens, i) for i, token in enumerate(tokens) if token.type not in TEXT)


def outline(tokens: Sequence[Token], indices: range) -> str:
    """What a reader gets from the tokens: their text, and the identity of their markup."""
    return "".join(
        tokens[i].content if tokens[i].type in TEXT else f"\0{identity(tokens, i)}\0"
        for i in indices
    )


def merged(parts: Iterable[str | Inline]) -> list[str | Inline]:
    """Joins each run of texts into one."""
    runs = (list(run) for _, run in itertools.groupby(parts, type))
    joined = (["".join(map(str, run))] if isinstance(run[0], str) else run for run in runs)
    return list(itertools.chain.from_iterable(joined))


class InlineReader:
    """Reads `tokens`, which `source` was parsed to. `describe` makes a passage of an image's text.

    Attributes:
        parts: the prose.
        is_wrapped: whether lines were joined.
    """

    def __init__(
        self,
        source: str,
        tokens: Sequence[Token],
        line: int,
        context: Context,
        describe: Callable[[Token, int], Passage],
    ) -> None:
        self._source, self._tokens, self._line = source, tokens, line
        self._context, self._describe = context, describe
        self._lines = source.split("\n")
        self._line_ends = list(itertools.accumulate(len(text) + 1 for text in self._lines))
        self._has_line_for_each_sentence = all(
            ends_sentence(before.rstrip(" *_")) and not after.lstrip()[:1].islower()
            for before, after in itertools.pairwise(self._lines)
        )
        self._closers = raw_html.inline_pairs(tokens)
        self._openers = {closer: opener for opener, closer in self._closers.items()}
        self.is_wrapped = False
        self.parts = merged(self._read())

    def _read(self) -> Iterator[str | Inline]:
        index = 0
        while index < len(self._tokens):
            token = self._tokens[index]
            last = index
            if token.type == "softbreak":
                yield self._soft_break(token)
            elif token.type == "hardbreak":
                yield from self._hard_break(index)
            elif token.type in TEXT:
                if token.content:
                    yield re.sub(r"[\t\r\n]", " ", token.content)
            elif index in self._closers and self._is_one_word(token):
                last = self._closers[index]
                end = self._tokens[last].meta["span"][1]
                start = token.meta.get("span", self._tokens[last].meta["span"])[0]
                whole = outline(self._tokens, range(index, last + 1))
                yield Inline("word", Markup(token.type, self._source[start:end], whole))
            else:
                yield Inline(self._kind(index), self._markup(index))
            index = last + 1

    def _is_one_word(self, opener: Token) -> bool:
        if opener.type == "html_inline":
            return raw_html.holds_no_prose(opener.content)
        return opener.markup == "autolink"

    def _soft_break(self, token: Token) -> str | Inline:
        start, end = token.meta["span"]
        row = bisect.bisect(self._line_ends, start)
        before, after = self._lines[row : row + 2]
        if self._has_line_for_each_sentence or any(map(_OWN_LINE.fullmatch, (before, after))):
            return Inline("wall", Markup(token.type, self._source[start:end]))
        self.is_wrapped = True
        return space_between(before.rstrip(), after.lstrip())

    def _hard_break(self, index: int) -> list[str | Inline]:
        """It ends a sentence, as in an address, unless a long line goes on with a small letter."""
        row = bisect.bisect(self._line_ends, self._tokens[index].meta["span"][0])
        before, after = self._lines[row : row + 2]
        is_open = len(before) > _LONG_LINE and not ends_sentence(before.removesuffix("\\"))
        if is_open and after.lstrip()[:1].islower():
            return [" ", Inline("point", self._markup(index))]
        return [Inline("wall", self._markup(index))]

    def _kind(self, index: int) -> Literal["word", "point", "open", "close", "wall"]:
        token = self._tokens[index]
        if token.type == "html_inline" and raw_html.is_wall(token.content):
            return "wall"
        if index in self._closers:
            return "open"
        if index in self._openers:
            return "close"
        if token.type == "kept":
            return cast(Literal["word", "point", "wall"], token.info)
        return "point" if token.type in ("footnote_ref", "html_inline", "image") else "word"

    def _markup(self, index: int) -> Markup:
        token = self._tokens[index]
        markup = Markup(token.type, token.markup, outline(self._tokens, range(index, index + 1)))
        if token.type == "link_open":
            return markup._replace(source=token.markup or "[")
        if "span" not in token.meta:  # emphasis
            return markup
        start, end = token.meta["span"]
        line = self._line + bisect.bisect(self._line_ends, start)
        markup = markup._replace(source=self._source[start:end], start=start)
        if token.type in ("link_close", "image"):
            return self._link(index, markup, line)
        if token.type == "hardbreak" and markup.source.startswith("\n"):
            return markup._replace(source="  " + markup.source)
        if token.type == "code_inline":
            return markup._replace(source=re.sub(r"\n[ \t]*", " ", markup.source))
        if token.type == "html_inline" and raw_html.has_prose_attribute(token.content):
            tag = Html(markup.source, line, self._context)
            return markup._replace(slots=[Slot(start, end, tag)])
        return markup

    def _link(self, index: int, markup: Markup, line: int) -> Markup:
        """An image, or the end of a link from its `]` on."""
        token = self._tokens[index]
        start, end = token.meta["span"]
        text_start, text_end = self._source.index("[", start) + 1, token.meta["label_end"]
        tail = self._source[text_end:end]
        label = self._source[text_start:text_end] if tail in ("]", "][]") else ""
        label = _LINE_BREAK.sub(" ", label)
        opener = token if token.type == "image" else self._tokens[self._openers[index]]
        slots = []
        if tail.startswith("](") and "title" in opener.attrs:
            slots.append(title_slot(self._source, end - 1, line))
        if token.type == "link_close":
            return markup._replace(source=tail, start=text_end, slots=slots, label=label)
        description = self._describe(token, line)
        if label:
            return markup._replace(slots=[Slot(text_start, end, description, f"][{label}]")])
        return markup._replace(slots=[Slot(text_start, text_end, description), *slots])
