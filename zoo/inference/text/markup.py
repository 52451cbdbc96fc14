"""Finds markup in a text, and hides each piece, a `Mark`, behind one private-use character."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple, Self, TypeAlias

import regex

from zoo._core.errors import ZooError
from zoo._core.words import LETTER, UNIT
from zoo.inference.text import icu

_FIRST, _LAST = 0xF0000, 0x10FFFD  # Unicode's two planes for private use
HIDDEN = f"[{chr(_FIRST)}-{chr(_LAST)}]"

_BLOCKS = (
    "address|article|aside|blockquote|body|br|button|caption|dd|details|div|dl|dt|figcaption|"
    "figure|footer|form|h[1-6]|head|header|hr|html|legend|li|link|main|meta|nav|ol|option|p|"
    "section|select|summary|table|tbody|td|textarea|tfoot|th|thead|title|tr|ul"
)
_INLINE = "a|abbr|b|c|cite|del|em|font|i|ins|label|mark|q|s|small|span|strong|sub|sup|u|v"
_ATTRIBUTES = r"""(?:\s+[^\s<>="'/]+(?:\s*=\s*(?:"[^"]*+"|'[^']*+'|[^\s"'<>]+))?){0,99}+\s*"""
_ADDRESS = (  # It ends at a mark, which is a private-use character.
    r"""(?:[^\s<>()\[\]"`\p{Co}]|\([^\s<>()\p{Co}]*+\))+(?<![.,;:!?'*_~\p{Pf}\u3000-\u303f])"""
)
_TARGET = r"\((?:[^()]|\([^()]*+\)){0,4000}+\)|\[[^\[\]]*+\]"  # of a Markdown link
_SCRIPT = r"<su[bp]\b[^<>]*+>(?:(?!</su[bp]>)(?:<[^<>]*+>|[^\s<])){0,40}+</su[bp]>"
_EMOJI = r"\p{Extended_Pictographic}\p{Regional_Indicator}"
_FILE_TYPES = (
    "cfg|css|csv|docx?|html?|ini|jpe?g|js|json|md|pdf|png|py|sh|toml|txt|xlsx?|xml|ya?ml|zip"
)
_PLACEHOLDERS = [
    r"[$#%]?\{\{[^{}]*+\}\}\}?|\{%[^{}]*%\}|\$\{[^{}]*+\}|[#%]?\{(?!\\)[^{}]{0,60}+\}",
    r"%%|(?<!\d)%(?:\(\w++\)|\d\$)?[-+#0]?\d*+(?:\.\d+)?[lzh]{0,2}(?:[dfs]|[iuxegcr@](?!\w\w))",
    r"(?<![\w%])(?:%[a-z_]\w*+%|%\d\b|\$[a-z_]\w*+|@\w++)",
]
_NAMES = [  # addresses, files, paths, flags and identifiers
    r"<\w++[:@][^\s<>/@.]*+[/@.][^\s<>]++>",
    rf"\b(?:[a-z]{{2,9}}://|www\.|mailto:|[a-z]:\\){_ADDRESS}",
    r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+",
    rf"(?<![\w.-])(?:[\w-]++\.)+(?-i:com|org|net|edu|gov|io)\b(?:/{_ADDRESS})?",
    rf"(?<![\w./-])(?:[\w-]++[./])+(?<=\.)(?-i:{_FILE_TYPES})\b|\\[a-z]{{2,}}+",
    rf"(?<![^\s(])(?:~|\.\.?)?/[\w.-]++/{_ADDRESS}|(?<!\S)--[a-z][\w-]*+(?<!--)",
    r"\b[^\W_]++(?:_[^\W_]++)+(?:\.\w++)*(?:\(\))?",
]
_EMOJI_RUNS = [
    rf"[{_EMOJI}][{_EMOJI}\p{{Emoji_Modifier}}\ufe0f\u200d\U000e0020-\U000e007f]*+",
    r"[\d#*]\ufe0f?\u20e3",
]
# A line may have a million characters, and each pattern is tried at each. So none may start with a
# lookbehind of unbounded length, and a search for a closing sign stops at the next opening one.
_PATTERNS = {
    "wall": [
        # Fenced code and front matter, in a text of several lines.
        r"^ *(?P<fence>```++|~~~++)[^`\n]*+\n(?:.*+\n){0,2000}? *(?P=fence)",
        r"\A(?P<matter>---|\+\+\+)\r?\n(?:.*+\n){0,200}?(?P=matter)",
        r"<(?P<raw>pre|script|style)\b[^<>]*+>(?s:(?!</?(?P=raw)\b).)*+</(?P=raw)>",
        rf"</?(?:{_BLOCKS}){_ATTRIBUTES}/?>|<[!?](?!--)[^<>]*+>",
        r"(?<=\S)\\n|\\[nrt](?!(?-i:\p{Ll}))",
        r"\t(?:(?!(?-i:\p{Ll}))|(?=[^\t\n]*+\t)|(?<=\t[^\t\n]*+\t))",
        r"^ *\[[^\]\n^]++\]: +\S++(?: +[\"'(].*)?$|^:::+ *\w*|\[!\w++\]",
        r"^[ \t]*+(?:(?:#{1,6}|[-*+\u2022]|\d{1,3}[.)])[ \t]+(?:\[[ x]\] )?|(?:> ?)++(?=\D))+",
    ],
    "word": [
        r"(?<!`)(?P<ticks>`++).{1,2000}?(?<!`)(?P=ticks)(?!`)",
        r"<(?P<code>code|kbd|samp|tt|var)\b[^<>]*+>(?:(?!</?(?P=code)\b).)*+</(?P=code)>",
        rf"(?<=(?-i:[\d\p{{Lu}}])|\b\w\w?){_SCRIPT}|(?<=\d)(?:&#?\w{{2,10}};)++(?!\p{{L}})",
        *_PLACEHOLDERS,
        *_NAMES,
    ],
    "point": [
        r"<!--(?s:(?!<!--|-->).)*+-->|<[\d:]+\.\d{3}>|\{\\[^{}]*+\}|\[\^\w++\]|&#?\w{2,10};",
        rf"{_SCRIPT}|<(?:img|input|wbr)\b[^<>]*+>|<[a-z][\w:.-]*+{_ATTRIBUTES}/>",
        *_EMOJI_RUNS,
    ],
    "tag": [rf"<(?P<slash>/?)(?P<name>[a-z][\w:-]*+|\d++)[\w.-]*+{_ATTRIBUTES}>"],
    "link": [rf"(?P<opening>!?\[)(?P<label>(?:[^\[\]]|\[[^\[\]]*+\]){{1,999}}+)\](?:{_TARGET})"],
}
# What may stand within a sentence whose file's own parser has taken out the markup.
_WITHIN_PARSED = regex.compile(
    f"(?P<word>{'|'.join(_PLACEHOLDERS + _NAMES)})|(?P<point>{'|'.join(_EMOJI_RUNS)})",
    regex.IGNORECASE,
)
_ANY = regex.compile(
    "|".join(f"(?P<{kind}>{'|'.join(each)})" for kind, each in _PATTERNS.items()),
    regex.IGNORECASE | regex.MULTILINE,
)
_EMPHASIS = regex.compile(
    r"(?<![*\\])(\*{1,3}|~~|(?<!\w)_{1,3})(?![\s*_])(.{1,500}?)(?<![\s\\])\1(?!(?<=_)\w)"
)
# A tokenizer would silently normalise 10² to 102.
_RAISED = regex.compile(r"[\p{dt=Super}\p{dt=Sub}\p{dt=Fraction}]")
# A quick test: a text with no match has no markup.
_SUSPECT = re.compile(
    rf"[^\w\s.,!?'\"();]|[_\t\n\x80-{chr(_LAST)}]|\w\.\w\w|^\s*\d+[.)]", re.MULTILINE
)
# Adjacent elements, as in a menu, are separate sentences.
_NEXT_ELEMENT = regex.compile(r"<a\b|(?:<\w[^<>]*+>)++[\p{Lu}\d]")
_ANY_WORD = chr(_FIRST)
_WORD_RUN = regex.compile(
    rf"(?<!{LETTER}){LETTER}*+{_ANY_WORD}{LETTER}*+(?: *+{_ANY_WORD}{LETTER}*+)*+"
)
_LOOK_ALIKES = {
    **dict.fromkeys("\u2018\u2019\u201a\u02bc\u00b4", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"'),
    **dict.fromkeys("\u2010\u2011\u2013\u2014", "-"),
    "\u00ad": "",
}
_PAIRS = ("()", "[]", "{}", "\u201c\u201d", "\u00ab\u00bb")

Kind: TypeAlias = Literal["word", "term", "point", "open", "close", "wall"]


class Mark(NamedTuple):
    """A piece of the source that must appear in the translation as `text`.

    A `word` (such as a URL) and a glossary's `term` are part of the sentence's grammar; a `point`
    (such as an emoji) is not. `open` and `close` enclose words. No sentence crosses a `wall`.
    """

    text: str
    kind: Kind
    name: str = ""  # what pairs an `open` with its `close`, or a term's source text


class ParsedText(str):
    """Prose from a parsed file. Each of the private characters in `marks` stands for markup.

    Unless it `has_markup`, what looks like HTML or Markdown in it is plain text.
    """

    marks: Mapping[str, Mark]
    has_markup: bool

    def __new__(cls, text: str, marks: Mapping[str, Mark], has_markup: bool) -> Self:
        parsed = super().__new__(cls, text)
        parsed.marks, parsed.has_markup = marks, has_markup
        return parsed


class Marks(dict[str, Mark]):
    """One text's marks, by hiding character. `can_encode` asks the tokenizer about a text.

    Attributes:
        has_icu: the text is an ICU message, in which braces and apostrophes are syntax.
        has_malformed_icu: part of that message could not be read, and is hidden whole.
    """

    def __init__(self, can_encode: Callable[[str], bool] = bool) -> None:
        self._spells = can_encode
        self._hidden: dict[Mark, str] = {}
        self.has_icu = False
        self.has_malformed_icu = False

    def add(self, text: str, kind: Kind, name: str = "") -> str:
        if (mark := Mark(self.show(text), kind, name)) not in self._hidden:
            if _FIRST + len(self) > _LAST:
                raise ZooError(f"has over {len(self):,} different tags and placeholders")
            self._hidden[mark] = chr(_FIRST + len(self))
            self[self._hidden[mark]] = mark
        return self._hidden[mark]

    def show(self, hidden: str) -> str:
        return re.sub(HIDDEN, lambda x: self[x[0]].text, hidden) if self else hidden

    def hide(self, text: str) -> str:
        """Hides format placeholders, HTML, Markdown, code, addresses and emoji."""
        if not _SUSPECT.search(text):
            return text
        # The text's own private characters are hidden too, or they would pass for marks.
        private = {x: self.add("", "point", x) for x in dict.fromkeys(re.findall(HIDDEN, text))}
        known = text.marks if isinstance(text, ParsedText) else {}
        self.update({hidden: known.get(x, Mark(x, "point")) for x, hidden in private.items()})
        has_markup = not isinstance(text, ParsedText) or text.has_markup
        text = self._icu_syntax(text.translate(str.maketrans(private)))
        if not has_markup:
            return _WITHIN_PARSED.sub(
                lambda match: self.add(match[0], "word" if match["word"] else "point"), text
            )
        text = re.sub(r"&#?\w{2,10};", _letter_for_entity, text)
        closed = {name.lower() for name in re.findall(r"</([\w:-]+)", text)}
        hidden = self._markup(text, closed)
        if "|" in hidden:  # a table's row
            row = r"(?m)^ *\|.*"
            hidden = re.sub(row, lambda x: x[0].replace("|", self.add("|", "wall")), hidden)
        return self._emphasis(hidden)

    def hide_unspellable(self, hidden: str, in_capitals: bool = False) -> str:
        """Hides what the model cannot encode. Also merges each word mark with the letters that it
        touches, and with word marks that only spaces separate from it. A text `in_capitals` will
        reach the model in small letters, so those are what the model must know."""
        if in_capitals:
            spells = self._spells
            self._spells = lambda text: spells(text) or spells(text.lower())
        if _RAISED.search(hidden) or not self._spells(re.sub(rf"{HIDDEN}|\r?\n", " ", hidden)):
            # Line breaks stay: they separate sentences, and never reach the model.
            odd_space = r"(?!\r?\n)[^\S ]"
            hidden = re.sub(odd_space, lambda x: x[0] if self._spells(x[0]) else " ", hidden)
            hidden = re.sub(rf"(?:(?!{HIDDEN})\S)+", lambda x: self._spelt(x[0]), hidden)
        words = {ord(x): _ANY_WORD for x, mark in self.items() if mark.kind == "word"}
        if not words:
            return hidden
        # The search runs on a copy in which all word marks are alike, since a character class of
        # thousands of them would be slow.
        shadow = hidden.translate({ord(_ANY_WORD): "?"} | words)
        runs = (run.span() for run in _WORD_RUN.finditer(shadow))
        return self._hide_spans(hidden, ((start, end, "word") for start, end in runs))

    def _icu_syntax(self, text: str) -> str:
        """Hides all of an ICU message but its prose."""
        syntax = icu.syntax(text)
        self.has_icu = bool(syntax)
        self.has_malformed_icu = any(span.kind == "malformed" for span in syntax)
        return self._hide_spans(
            text,
            ((start, end, "word" if kind == "word" else "wall") for start, end, kind in syntax),
        )

    def _hide_spans(self, text: str, spans: Iterable[tuple[int, int, Kind]]) -> str:
        parts, done = [], 0
        for start, end, kind in spans:
            parts += [text[done:start], self.add(text[start:end], kind)]
            done = end
        return "".join(parts) + text[done:]

    def _markup(self, text: str, closed: set[str]) -> str:
        def hide(match: regex.Match) -> str:
            if match["link"]:
                opening, rest = match["opening"], text[match.end("label") : match.end()]
                label = self._markup(match["label"], closed)
                return self.add(opening, "open", "[") + label + self.add(rest, "close", "[")
            if match["tag"]:
                name = match["name"].lower()
                if name in closed or re.fullmatch(_INLINE, name) or "=" in match[0]:
                    is_apart = match["slash"] and _NEXT_ELEMENT.match(text, match.end())
                    wall = self.add("", "wall") if is_apart else ""
                    return self.add(match[0], "close" if match["slash"] else "open", name) + wall
                # A model that can spell the likes of <sep> may have been trained on them.
                return match[0] if self._spells(match[0]) else self.add(match[0], "word")
            kinds: tuple[Kind, ...] = ("wall", "point", "word")
            return self.add(match[0], next(kind for kind in kinds if match[kind]))

        return _ANY.sub(hide, text)

    def _emphasis(self, text: str) -> str:
        def hide(match: regex.Match) -> str:
            sign, inner = match[1], self._emphasis(match[2])
            return self.add(sign, "open", sign) + inner + self.add(sign, "close", sign)

        return _EMPHASIS.sub(hide, text)

    def _spelt(self, chunk: str) -> str:
        """Returns a chunk between spaces, with only what the model cannot encode hidden."""
        if self._spells(chunk) and not _RAISED.search(chunk):
            return chunk
        chunk = chunk if self._spells(chunk) else unicodedata.normalize("NFC", chunk)
        chunk = "".join(map(self._look_alike, chunk))

        def hide(unit: regex.Match) -> str:
            if self._spells(text := unit[0]) and not _RAISED.search(text):
                return text
            if pair := next((pair for pair in _PAIRS if text in pair), None):
                return self.add(text, "open" if text == pair[0] else "close", pair)
            return self.add(text, "word" if regex.match(r"[\w\p{No}]", text) else "point")

        return UNIT.sub(hide, chunk)

    def _look_alike(self, sign: str) -> str:
        plain = _LOOK_ALIKES.get(sign, sign)
        if plain == sign or self._spells(sign) or not self._spells(plain):
            return sign
        return "''" if plain == "'" and self.has_icu else plain


def _letter_for_entity(entity: re.Match) -> str:
    """Unescapes an entity for a letter or an apostrophe, since the model must see words whole."""
    meant = html.unescape(entity[0])
    start, end = entity.span()
    before, after = entity.string[start - 1 : start], entity.string[end : end + 1]
    is_apostrophe = meant in "'\u2019" and before.isalpha() and after.isalpha()
    return meant if meant.isalpha() or is_apostrophe else entity[0]
