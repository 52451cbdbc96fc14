"""Reads a cue's text as characters and tags, and writes it again with its text escaped."""

import collections
import html
import itertools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from zoo.inference.formats.base import Inline
from zoo.inference.formats.cues import WORD_TIME

# One character or one tag for each item. The value of each `Inline` is a `Tag`.
Text: TypeAlias = list[str | Inline]

_HTML_TAG = re.compile(
    # Automatic captions put each word, after its time, in a class span that has no class.
    rf"(?P<time>{WORD_TIME})(?:<c>(?P<timed>[^<>]*+)</c>)?"
    r"|<(?P<slash>/?)(?P<name>[A-Za-z]\w*+)[^<>]*+>|\{(?:\\|[A-Za-z]:)[^{}]*+\}"
)
_SRT_TAG = re.compile(rf"{_HTML_TAG.pattern}|(?P<entity>&(?:amp|lt|gt|nbsp);)")
_ASS_TAG = re.compile(
    # A drawing runs from \p1 to \p0, or to the end.
    r"\{(?=[^{}]*\\p0*[1-9])[^{}]*+\}(?:[^{]++|\{(?![^{}]*\\p0+(?!\d)))*+(?:\{[^{}]*+\})?"
    r"|(?P<time>\{(?=[^{}]*\\(?:k[fot]?|K)\d)[^{}]*+\})|\{[^{}]*+\}"
)
_ASS_STYLE = re.compile(
    r"\\(?:(fn|r)[^\\}]*+|([ibus]|fs|[1-4]?c|[1-4]a|alpha)[\d&][^\\}]*+|([ibusc]))"
)
_VTT_ESCAPES = {"&": "&amp;", "<": "&lt;", "\xa0": "&nbsp;", "\u200e": "&lrm;", "\u200f": "&rlm;"}


class Tag(NamedTuple):
    """A tag as it is written.

    Attributes:
        role: a `"toggle"` is an override of ASS, which ends the one before it if that has the same
            `name`. A `"time"` is when a word is spoken; a `"timed span"` is one whose word is
            in `<c>`.
    """

    text: str
    role: Literal["start", "end", "toggle", "time", "timed span", "entity", "other"]
    name: str = ""


class Markup:
    """The tags and escapes of one file."""

    def __init__(self, format: str, file_text: str, newline: str) -> None:
        self._format = format
        self._pattern = {"srt": _SRT_TAG, "vtt": _HTML_TAG, "ass": _ASS_TAG}[format]
        self._line_break = "\\N" if format == "ass" else newline
        escapes = _VTT_ESCAPES | ({">": "&gt;"} if "&gt;" in file_text else {})
        self._vtt_escapes = str.maketrans(escapes)

    def read(self, line: str) -> Text:
        """Each tag is a point or a word, until `paired` has seen all the lines around it."""
        text: Text = []
        done = 0
        for found in self._pattern.finditer(line):
            text += self._unescaped(line[done : found.start()])
            tag = _tag(found)
            text.append(Inline("word" if tag.role == "entity" else "point", tag))
            text += self._unescaped(found.groupdict().get("timed") or "")
            done = found.end()
        return [*text, *self._unescaped(line[done:])]

    def written(self, text: Text) -> str:
        runs = []
        for is_plain, items in itertools.groupby(text, lambda item: isinstance(item, str)):
            run = "".join(item if isinstance(item, str) else item.value.text for item in items)
            runs.append(self._escaped(run) if is_plain else run)
        return "".join(runs).replace("\n", self._line_break)

    def _unescaped(self, text: str) -> str:
        if self._format == "ass":
            return text.replace("\\h", "\xa0")
        # Only whole entities count, since "R&D" and "?a=1&copy=2" are often left unescaped.
        return re.sub(r"&#?\w{2,10};", lambda x: html.unescape(x[0]).replace("\n", " "), text)

    def _escaped(self, text: str) -> str:
        """SRT and ASS have no escapes, so what a player would act on gets a look-alike."""
        if self._format == "ass":
            text = re.sub(r"\\(?=[Nnh\n\xa0]|\Z)", "\uff3c", text)
            return text.replace("{", "\uff5b").replace("}", "\uff5d").replace("\xa0", "\\h")
        text = re.sub(r"\{(?=\\|[A-Za-z]:)", "\uff5b", text)
        if self._format == "vtt":
            return text.translate(self._vtt_escapes).replace("-->", "--&gt;")
        text = re.sub(r"&(?=(?:amp|lt|gt|nbsp);)", "\uff06", text)
        return re.sub(r"<(?=/?[A-Za-z]|\d+:)", "\u2039", re.sub(r"(?<!-)--+>", "->", text))


def _tag(found: re.Match) -> Tag:
    groups = found.groupdict()
    if groups["time"]:
        return Tag(groups["time"], "time" if groups.get("timed") is None else "timed span")
    if groups.get("entity"):
        return Tag(found[0], "entity")
    if groups.get("name"):
        return Tag(found[0], "end" if groups["slash"] else "start", groups["name"].lower())
    if found[0].startswith("{\\") and _ASS_STYLE.sub("", found[0]) == "{}":
        names = sorted("".join(each) for each in _ASS_STYLE.findall(found[0]))
        return Tag(found[0], "toggle", " ".join(names))
    return Tag(found[0], "other")


def paired(text: Text) -> Text:
    """Makes an "open" and a "close" of the tags that nest properly. The others stay points."""
    result = list(text)
    opened: list[tuple[int, Tag]] = []
    open_names = collections.Counter[str]()
    for index, item in enumerate(text):
        if isinstance(item, str) or not (tag := item.value).name:
            continue
        name = tag.name
        if tag.text == "{\\r}" and len(opened) == 1:  # It resets every override.
            name = opened[0][1].name
        if tag.role == "start" or (tag.role == "toggle" and not open_names[name]):
            opened.append((index, tag))
            open_names[name] += 1
            continue
        while open_names[name]:
            start, opener = opened.pop()
            open_names[opener.name] -= 1
            if opener.name == name:
                result[start], result[index] = Inline("open", opener), Inline("close", tag)
                break
    return result


def closers(text: Sequence[str | Inline]) -> dict[int, int]:
    """The index of the "close" for that of each "open"."""
    found, opened = {}, []
    for index, item in enumerate(text):
        if is_a(item, "open"):
            opened.append(index)
        elif is_a(item, "close"):
            found[opened.pop()] = index
    return found


def is_a(item: str | Inline, *kinds: str) -> bool:
    return isinstance(item, Inline) and item.kind in kinds


def is_time(item: str | Inline) -> bool:
    return isinstance(item, Inline) and item.value.role in ("time", "timed span")


def tags_of(text: Text) -> list[Tag]:
    return [item.value for item in text if isinstance(item, Inline)]
