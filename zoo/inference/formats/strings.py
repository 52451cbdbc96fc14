"""The strings of a message catalogue or a data file: which are prose, and their placeholders."""

from collections.abc import Sequence

import regex

from zoo._core.errors import ZooError
from zoo.inference.formats.base import Inline, Parts

MAX_DEPTH = 200  # of the collections in a JSON or YAML file

PRINTF = regex.compile(
    r"%%|%(?P<label>\(\w++\)|\d++\$)?[-+#0']*+(?:\d++|\*(?:\d++\$)?)?(?:\.(?:\d++|\*(?:\d++\$)?))?"
    r"(?:hh|ll|[hlLqjzt])?(?:[A-Za-z@]|<PRI\w++>)"
)
# The translator finds these itself, and can tell from them whether a number is meant.
_SIMPLE_PRINTF = regex.compile(r"%%|%(?:\(\w+\)|\d\$)?[sd]")
# A terminal's colour code, a control character, or half of a surrogate pair.
_CONTROL = r"\x1b\[[\d;]*+[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\p{Cs}]"
_KEPT = regex.compile(
    # An address is matched only so that its percent escapes are not taken for placeholders.
    rf"(?P<address>://\S++)|(?P<control>{_CONTROL})"
    rf"|(?P<printf>(?<!\d){PRINTF.pattern})"
    # In a command's help, spaces part an option from what it does.
    r"|(?P<column>(?=  )(?<=(?:^|\n) {1,8}-[^\n]{0,40}\S) ++)"
    # The placeholders of i18next, Vue, browser extensions, Ruby, Laravel and Qt.
    r"|\$t\([^()]*+\)|@(?:\.\w++)?:\w++(?:\.\w++)*+|\$\w++\$|%<\w++>[\d.]*+[a-z]"
    r"|(?<![^\s(\"']):[a-z][a-z_]++(?!:)|%L\d++"
)

# Keys whose value is a program's word and not a reader's, unless it is capitalised like a label.
_NAMING_KEY = regex.compile(
    r"^[$@]|(?:^|[\W_]|(?<=\p{Ll})(?=\p{Lu}))(?i:id|uuid|key|slug|ref|type|kind|format|mode|method"
    r"|name|icon|image|colou?r|background|theme|variant|layout|align|dir|direction|lang|language"
    r"|locale|code|currency|encoding|charset|version|licen[cs]e|path|file|url|href|src|host"
    r"|protocol|enum|tag|branch|shell)s?$"
)
# Keys whose value is code even if it has several words.
_CODE_KEY = regex.compile(r"(?i:cmd|commands?|run|scripts?|args|class(?:_?name)?|style|css)")
_NOT_WORDS = regex.compile(
    r"\{\{[^{}]*+\}\}|\{[\w.:!]*+\}|</?\w[^<>]*+>|&#?\w++;|%\(\w++\)\w|%[-\d$.]*+\w"
    r"|\b(?:rgb|hsl|hwb|var|calc|url)a?\([^()]*+\)"
    rf"|{_CONTROL}"
)
_LETTERS = r"(?:\p{Lu}?[\p{Ll}\p{M}]++|\p{Lu}++)"  # not camelCase
_WORD = regex.compile(
    r"[\p{Ps}\p{Pi}\"'*\u00bf\u00a1]*+"
    rf"(?P<word>{_LETTERS}(?:[-'\u2019/]{_LETTERS}){{0,20}}+)(?:\(s\))?"
    r"[\p{Pe}\p{Pf}\p{Terminal_Punctuation}\"'*\u2026]*+"
)
_CASELESS = regex.compile(r"\p{Lo}")  # Chinese and Arabic, among others
_ADDRESS = regex.compile(r"(?:\w++://|\.{0,2}/)\S*+|[!-~]+\.[a-z\d]{2,4}")
_LONGEST_LITERAL = 1000  # characters; these patterns backtrack
_LITERAL = regex.compile(
    r"true|false|null|(?:\d[\d:./TZ+-]*+ ?)++(?:UTC|GMT|[AP]M)?"  # dates and times
    r"|(?:(?:YY++|yy++|MM++|DD++|dd++|HH|hh|mm|ss|Do|[MDdHhaAZz])\b[-\s/.,:]*+){2,}+"
    r"|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun), \d\d? \w{3} \d{4} [\d:]++ \S++"
    r"|[\d.]++(?:px|r?em) (?:solid|dashed|dotted) \S++"
    r"|[a-z][\w.-]*+ ++[<>=~^!]*+ ?\d++\.[\d*]\S*+(?: \w++(?<=\d))?"  # a package and its version
    r"|\^\S*\$|[\w.]++ [=!]= .*+"  # a regular expression, and a condition
)


def is_prose(value: str, keys: Sequence[str]) -> bool:
    """Whether a string may be meant for a reader. `keys` lead to it, the nearest last."""
    value = value.strip()
    if len(value) <= _LONGEST_LITERAL and (_LITERAL.fullmatch(value) or _ADDRESS.fullmatch(value)):
        return False
    if _CASELESS.search(value):
        return True
    # Braces are dropped so that the words in the choices of an ICU message count.
    chunks = regex.sub(r"[{}|\u2013\u2014]", " ", _NOT_WORDS.sub(" ", value)).split()
    words = [found for chunk in chunks if (found := _WORD.fullmatch(chunk))]
    if not any(len(found["word"]) > 1 for found in words):
        return False
    is_label = value[0].isupper() and not value.isupper()
    if not is_label and any(_CODE_KEY.fullmatch(key) for key in keys[-1:]):
        return False
    if not is_label and list(keys[-2:-1]) == ["scripts"]:
        return False
    if words[0]["word"] != value:  # It has several words, or punctuation, or a placeholder.
        return True
    if is_label:
        return not regex.fullmatch(r"\w+(?:[-/]\w+){2,}", value) and not _names_a_thing(keys)
    is_compound = "-" in value or "/" in value  # such as my-app, en-US or text/html
    return not is_compound and not (keys and _NAMING_KEY.search(keys[-1]))


def _names_a_thing(keys: Sequence[str]) -> bool:
    """Whether even a capitalised word under these keys is an identifier."""
    return bool(keys) and (keys[-1] in ("id", "kind") or keys[-1].startswith(("$", "@")))


def parts_of(text: str) -> list[str | Inline]:
    """Splits off the placeholders that the translator would not find, or could not tell apart."""
    matches = [found for found in _KEPT.finditer(text) if not found["address"]]
    order_matters = sum(map(_is_positional, matches)) > 1
    parts: list[str | Inline] = []
    done = 0
    for found in matches:
        if _SIMPLE_PRINTF.fullmatch(found[0]) and not (order_matters and _is_positional(found)):
            continue
        parts += [text[done : found.start()], _inline(found)]
        done = found.end()
    return [part for part in [*parts, text[done:]] if part]


def text_of(parts: Parts, can_number: bool = False) -> str:
    """Joins the translation of `parts_of(text)`.

    Placeholders such as `%s` take their values in order. If the translation has moved them, they
    are numbered (`%2$s`) where the program `can_number` them, and otherwise it is refused.
    """
    found = [part.value for part in parts if isinstance(part, Inline)]
    places = [match.start() for match in found if _is_positional(match)]
    numbers: dict[int, int] = {}
    if places != sorted(places):
        if not can_number or any("*" in match[0] for match in found):
            raise ZooError("placeholders that have no numbers are in another order")
        numbers = {place: number for number, place in enumerate(sorted(places), 1)}

    def written(part: str | Inline) -> str:
        if isinstance(part, str):
            return part
        number = numbers.get(part.value.start())
        return f"%{number}${part.value[0][1:]}" if number else part.value[0]

    return "".join(map(written, parts))


def _inline(found: regex.Match) -> Inline:
    if found["column"]:
        return Inline("wall", found)
    return Inline("point" if found["control"] else "word", found)


def _is_positional(found: regex.Match) -> bool:
    """Whether it takes the next argument. The fields of a date, such as `%B` and `%Y`, do not."""
    return bool(found["printf"]) and not found["label"] and found[0][-1] in "cdfgiopsuxX@>"
