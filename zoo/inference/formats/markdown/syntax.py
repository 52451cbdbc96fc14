"""Sets markdown-it up to read Markdown with its usual extensions, and to say where tokens stand.

A file does not say which renderer it is for. So an extension's syntax is only told apart from
prose and kept, which is right for a renderer that has the extension and for one that lacks it.
"""

import functools
import re
from collections.abc import Callable
from typing import TypeAlias

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkLabel
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.ruler import RuleOptionsType
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath.index import math_block_dollar, math_inline_dollar
from mdit_py_plugins.footnote import footnote_plugin

MAX_NESTING = 100  # A list takes two levels, and a quote takes one.
_MOST_FORMULA_LINES = 300  # which bounds the search for the end of each `$$` that has none

InlineRule: TypeAlias = Callable[[StateInline, bool], bool]

# Syntax within a paragraph that is kept as it stands, by the kind of `Inline` that it becomes.
_KEPT = re.compile(
    r"""
    (?P<wall>
        \A\[[ xX]\](?=\s) | \A\[![\w-]+\][+-]?              # a task's box; an alert
      | \{:?[ ]?[\#.][^\W\d][^{}\n]{0,200}\}(?=[ ]*$)       # attributes at the end of a line
      | ^\{:[^{}\n]{1,200}\} | \A\[TOC\]\Z | ^--8<--.*
      | \A\*\[[^\[\]\n]{1,100}\]:                           # an abbreviation's definition
    ) | (?P<point>
        (?<![\w:]):(?:[a-z][a-z\d_+-]{0,60}|[+-]1):(?![^\W_])  # an emoji's name
      | (?<=[)\]*`])\{(?::|[ ]?[\#.]|[ ]?[\w-]+=)[^{}\n]{1,200}\}  # attributes
    ) | (?P<word>
        \{\{(?s:(?!\{\{).){1,1000}?\}\}\}? | \{%(?s:(?!\{%).){1,1000}?%\}  # a template's tag
      | !?\[\[[^\[\]\n]{1,200}\]\](?![(\[])                 # a wiki's link
      | \[[`\w]+(?:\.[`\w]+)*\]\[\]                         # a link to an API's name
      | \{[a-z:-]{1,30}\}`[^`]{1,300}`                      # a role of MyST
      | \\\((?=[^()]{0,300}[\\^_=][^)]|\w\\\))(?s:.){1,1000}?\\\)   # MathJax
      | \\\[(?=[^\[\]]{0,300}(?:[\^=]|\\[a-z]))(?s:.){1,2000}?\\\]
    )""",
    re.VERBOSE | re.MULTILINE,
)
_SCHEME = re.compile(r"(?<![a-z\d])(?:https?|ftp)\Z")
_REST_OF_URL = re.compile(r"://(?:[^\s<>()\[\]`]|\([^\s<>()]*\))+(?<![.,;:!?'\"*_~\\\u201d\u00bb])")
# A link that only the site's generator can resolve: its target is a template or an API's name.
_GENERATED_LINK = re.compile(
    r"!?\[(?P<text>[^\[\]]{1,999})\]"
    r"(?:\([^()\n]{0,200}\{[{%][^()\n]{1,500}\)|\[\w+(?:\.\w+)+\](?!\[))"
)
# A container's first or last line, and the first line of an admonition or a tab.
_CONTAINER = re.compile(
    r"(?::{3,}|/{3,}(?= |$)) *(?P<name>\{[^{}]*\}|[\w.-]*)"
    r"(?:\[(?P<label>.*)\].*|(?: ++\|)? ++(?P<title>(?!.*\w=)[^\s{:](?:.*[^ :])?)[ :]*|.*)"
)
_ADMONITION = re.compile(
    r"""(?:!!!|\?\?\?\+?|===[+!]*(?= +["']))"""
    r"""(?:[ \w-]*["'](?P<label>.*)["']| ?[\w-]+(?: +(?!inline\b)(?P<title>\S.*)| inline.*)?)"""
)
_HOLDS_CODE = re.compile(r"\{?(?:math|mermaid|toctree|code(?:-block|-cell)?|eval-rst|raw)\}?")
_OPTION = re.compile(r":[\w-]+:(?: |$)")
_CODE_TEMPLATE = re.compile(r"\{(?:%|\{[<%])-? *highlight\b")
_CODE_TEMPLATE_END = re.compile(r"(?:%-? *end|[<%] */ *)highlight\b")


class _Parser(MarkdownIt):
    """Takes each address as it stands, since it renders nothing. markdown-it would read an image
    with an SVG `data:` address as prose."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url


@functools.cache
def parser() -> MarkdownIt:
    """Each inline token that is not text or emphasis has its `meta["span"]` in the source. The last
    token of a link or an image also has `meta["label_end"]`, where its text's `]` stands."""
    options = {"maxNesting": MAX_NESTING, "inline_definitions": True}
    markdown = _Parser("commonmark", options).enable(["table", "strikethrough"])
    markdown.disable("text_join")  # which would forget how a character was escaped
    markdown.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    markdown.use(deflist_plugin).use(amsmath_plugin)

    interrupts: RuleOptionsType = {"alt": ["paragraph", "reference", "blockquote", "list"]}
    for block_rule in (_math_block, _container, _admonition, _code_template):
        markdown.block.ruler.before("table", block_rule.__name__, block_rule, interrupts)

    ruler = markdown.inline.ruler
    ruler.before("escape", "math", _math)
    ruler.before("escape", "kept", _kept)
    ruler.after("footnote_ref", "kept_brackets", functools.partial(_kept, starts="[!"))
    ruler.after("kept_brackets", "generated_link", _generated_link)
    ruler.push("url", _url)
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name not in ("text", "entity", "emphasis", "strikethrough", "url"):
            ruler.at(name, _with_span(rule))
    return markdown


def _with_span(rule: InlineRule) -> InlineRule:
    def located(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if len(state.tokens) > count:
            token = state.tokens[-1]
            token.meta["span"] = start, state.pos
            if token.type in ("link_close", "image") and token.markup != "autolink":
                token.meta["label_end"] = parseLinkLabel(state, state.src.index("[", start))
        return True

    return located


def _kept(state: StateInline, silent: bool, starts: str = "{:\\*-") -> bool:
    """What starts with a bracket is tried later than the rest, so that a real link comes first."""
    if state.src[state.pos] not in starts:
        return False
    if not (match := _KEPT.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("kept", "", 0).content = match[0]
        state.tokens[-1].info = str(match.lastgroup)
    state.pos = match.end()
    return True


def _url(state: StateInline, silent: bool) -> bool:
    """A bare address. Its scheme has already been read as text when the parser stops at `:`."""
    if silent or not state.src.startswith("://", state.pos):
        return False
    scheme = _SCHEME.search(state.pending[-6:])
    if not scheme or not (rest := _REST_OF_URL.match(state.src, state.pos, state.posMax)):
        return False
    state.pending = state.pending.removesuffix(scheme[0])
    token = state.push("url", "", 0)
    token.content = scheme[0] + rest[0]
    token.meta["span"] = state.pos - len(scheme[0]), rest.end()
    state.pos = rest.end()
    return True


def _generated_link(state: StateInline, silent: bool) -> bool:
    if silent or not (match := _GENERATED_LINK.match(state.src, state.pos, state.posMax)):
        return False
    limit = state.posMax
    token = state.push("link_open", "a", 1)
    token.markup = state.src[state.pos : match.start("text")]
    token.attrs = {"href": state.src[match.end("text") : match.end()]}
    state.pos, state.posMax = match.span("text")
    state.md.inline.tokenize(state)
    state.push("link_close", "a", -1).markup = "generated"
    state.pos, state.posMax = match.end(), limit
    return True


_dollars = math_inline_dollar(allow_space=False, allow_digits=False, allow_double=True)
_spaced_dollars = math_inline_dollar(allow_double=True)


def _math(state: StateInline, silent: bool) -> bool:
    """Pandoc's rule tells `$x$` from prices. Beyond it, maths cannot end within a code span or a
    link, nor at the start of a variable's name as in `$HOME or "$USER"`."""
    start = state.pos
    if state.src[start] != "$":
        return False
    rule = _spaced_dollars if state.src.startswith("$$", start) else _dollars
    if not rule(state, True):
        return False
    end, state.pos = state.pos, start
    formula = state.src[start:end].strip("$")
    cuts_code = "`" in formula and not re.fullmatch(r"`[^`]*`", formula)
    cuts_name = " " in formula and state.src[end : end + 1].isalpha()
    return not (cuts_code or cuts_name or end > state.posMax) and rule(state, silent)


_display_math: RuleFuncBlockType = math_block_dollar(allow_blank_lines=False)
_display_math_with_gaps: RuleFuncBlockType = math_block_dollar(allow_blank_lines=True)


def _math_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """May interrupt a paragraph, or a formula's line that starts with `-` would start a list. The
    plugin's rule has no silent mode, so what it did is undone."""
    if not (line := _line(state, start)).startswith("$$"):
        return False
    end = min(end, start + _MOST_FORMULA_LINES)
    if not silent:
        return (_display_math_with_gaps if line == "$$" else _display_math)(
            state, start, end, False
        )
    count, row = len(state.tokens), state.line
    is_math = _display_math(state, start, end, False)
    del state.tokens[count:]
    state.line = row
    return is_math


def _container(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A `:::` or `///` line is a block of its own, since dialects differ in how such lines pair."""
    if state.is_code_block(start) or not (match := _CONTAINER.fullmatch(_line(state, start))):
        return False
    if not silent:
        rows = range(start + 1, end)
        if _HOLDS_CODE.fullmatch(match["name"]):
            stop = next((row for row in rows if _CONTAINER.match(_line(state, row))), start + 1)
        else:
            stop = next((row for row in rows if not _OPTION.match(_line(state, row))), end)
        _push_directive(state, match, start, stop)
    return True


def _admonition(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """MkDocs's `!!! note` and `=== "Tab"`, whose indented body is not code. The plugin for these
    knows no tabs, and ends the body at two blank lines."""
    if state.is_code_block(start) or not (match := _ADMONITION.fullmatch(_line(state, start))):
        return False
    if silent:
        return True
    _push_directive(state, match, start, start + 1)
    indent = state.blkIndent + 4
    rows = range(start + 1, end)
    stop = next((x for x in rows if not state.isEmpty(x) and state.sCount[x] < indent), end)
    outer = state.blkIndent, state.lineMax
    state.blkIndent, state.lineMax = indent, stop
    state.push("admonition_open", "div", 1)
    state.md.block.tokenize(state, start + 1, stop)
    state.push("admonition_close", "div", -1)
    state.blkIndent, state.lineMax = outer
    state.line = stop
    return True


def _push_directive(state: StateBlock, match: re.Match[str], start: int, stop: int) -> None:
    group = "label" if match["label"] else "title"
    token = state.push("directive", "", 0)
    token.markup = match[0][: match.start(group)] if match[group] else match[0]
    token.content = state.getLines(start + 1, stop, state.blkIndent, False)
    if match[group]:
        title = state.push("inline", "", 0)
        title.content, title.map, title.children = match[group].strip(), [start, start + 1], []
    state.line = stop


def _code_template(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Code between the `highlight` tags of Jekyll or Hugo."""
    if not _CODE_TEMPLATE.match(_line(state, start)):
        return False
    # Lines that were searched in vain are not searched again, which would take quadratic time.
    rows = range(max(start, state.env.get("searched_for_highlight", 0)), end)
    last = next((row for row in rows if _CODE_TEMPLATE_END.search(_line(state, row))), None)
    if last is None:
        state.env["searched_for_highlight"] = max(rows.start, end)
    if last is not None and not silent:
        token = state.push("code_block", "code", 0)
        token.content = state.getLines(start, last + 1, state.blkIndent, False)
        state.line = last + 1
    return last is not None


def _line(state: StateBlock, row: int) -> str:
    return state.src[state.bMarks[row] + state.tShift[row] : state.eMarks[row]].rstrip()
