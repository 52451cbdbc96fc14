"""YAML: string values are translated in place, each in the style that it was written in.

The file is read as the parser's events. So no object is built, no alias is expanded, and duplicate
keys all stay. Loading and dumping it would change its layout, even with a round-trip library.
"""

import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import yaml

from zoo._core.errors import ZooError
from zoo.inference.formats import strings
from zoo.inference.formats.base import Context, Parts, Piece, Warn
from zoo.inference.formats.splicing import NEWLINE, Edit, TextFile

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STRING_TAG = "tag:yaml.org,2002:str"
# Plain scalars that PyYAML reads as strings, but YAML 1.2, YAML 1.1 or Ruby does not.
_NOT_A_STRING = re.compile(r"[yYnN]|0o[0-7]+|[-+]?\.?\d[\d.,]*+(?:[eE][-+]?\d+)?|:\w+")
_PROPERTIES = re.compile(r"(?:[&!]\S*+(?:\s|#[^\r\n]*+)*+)*+")  # an anchor and a tag
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_FOLD = re.compile(r"(?<=[^\s\\]) (?=\S)")  # a space that a line break can stand for
_LEAST_WIDTH = 60  # for wrapping, so that a short source does not make a narrow column


class _Scalar(NamedTuple):
    """A string value. `style` is its quote or block indicator, or empty if it is plain."""

    start: int
    end: int
    value: str
    style: str
    in_flow: bool


@dataclasses.dataclass
class _Collection:
    event: yaml.CollectionStartEvent
    in_key: bool
    first_scalar: int
    keys: list[str]  # the last two that lead to its current value
    size: int = 0

    @property
    def awaits_key(self) -> bool:
        return isinstance(self.event, yaml.MappingStartEvent) and self.size % 2 == 0


class Yaml:
    def __init__(self, content: bytes, context: Context) -> None:
        self._file = file = TextFile(content, context.name)
        self._shape: list[object] = []
        self._scalars: list[_Scalar] = []
        self._booleans: list[yaml.ScalarEvent] = []  # those that look like labels
        self._read()
        self.pieces = [
            Piece(file.line_at(scalar.start), strings.parts_of(scalar.value), has_markup=True)
            for scalar in self._scalars
        ]

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        for event in self._booleans:
            line = self._file.line_at(_span(event)[0])
            warn(line, f"{event.value} is a boolean in YAML 1.1; quote it to have it translated")
        edits = []
        for scalar, parts in zip(self._scalars, translations, strict=True):
            if parts is None or (value := strings.text_of(parts)) == scalar.value:
                continue
            write = _block_scalar if scalar.style in ("|", ">") else _flow_scalar
            edits.append(write(self._file, scalar, value))
        return self._file.edited(edits)

    def structure(self) -> object:
        return self._shape

    def _events(self) -> Iterator[yaml.Event]:
        file = self._file
        if control := re.search(r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f]", file.text):
            raise file.error(file.line_at(control.start()), "not valid YAML: a control character")
        try:
            yield from yaml.parse(file.text, _LOADER)
        except yaml.MarkedYAMLError as error:
            line = file.line_at(error.problem_mark.index) if error.problem_mark else 1
            raise file.error(line, f"not valid YAML: {error.problem}") from None
        except (yaml.YAMLError, UnicodeError) as error:
            raise file.error(1, f"not valid YAML: {str(error).splitlines()[0]}") from None

    def _read(self) -> None:
        stack: list[_Collection] = []
        anchors: dict[str, range] = {}  # the indices of the scalars within each
        in_keys: set[int] = set()  # scalars that an alias makes part of a key
        for event in self._events():
            if isinstance(event, yaml.CollectionEndEvent):
                closed = stack.pop()
                if closed.event.anchor:
                    anchors[closed.event.anchor] = range(closed.first_scalar, len(self._scalars))
            if not isinstance(event, yaml.NodeEvent):
                self._shape.append(type(event))
                continue
            line = self._file.line_at(_span(event)[0])
            first_scalar = len(self._scalars)
            parent = stack[-1] if stack else None
            in_key = parent is not None and (parent.in_key or parent.awaits_key)
            if parent:
                if parent.awaits_key:
                    parent.keys[-1] = event.value if isinstance(event, yaml.ScalarEvent) else ""
                parent.size += 1
            keys = parent.keys if parent else []
            self._shape.append((type(event), event.anchor))
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise self._file.error(line, f"the alias *{event.anchor} has no anchor")
                if in_key:
                    in_keys.update(anchors[event.anchor])
                    anchors[event.anchor] = range(0)
                continue
            if isinstance(event, yaml.ScalarEvent):
                self._read_scalar(event, in_key, keys, bool(parent and parent.event.flow_style))
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(stack) == strings.MAX_DEPTH:
                    raise self._file.error(line, f"nested over {strings.MAX_DEPTH} levels deep")
                keys = [*keys[-1:], ""] if isinstance(event, yaml.MappingStartEvent) else keys
                stack.append(_Collection(event, in_key, first_scalar, keys))
            if event.anchor:
                anchors[event.anchor] = range(first_scalar, len(self._scalars))
        self._scalars = [x for index, x in enumerate(self._scalars) if index not in in_keys]

    def _read_scalar(
        self, event: yaml.ScalarEvent, in_key: bool, keys: list[str], in_flow: bool
    ) -> None:
        if in_key or not _is_string(event):
            self._shape.append((event.tag, event.value))
            if not in_key and event.value in ("Yes", "No", "On", "Off"):
                self._booleans.append(event)
        elif strings.is_prose(event.value, keys):
            start, end = _span(event)
            start = _PROPERTIES.match(self._file.text, start).end()  # type: ignore[union-attr]
            self._scalars.append(_Scalar(start, end, event.value, event.style or "", in_flow))


def _span(event: yaml.Event) -> tuple[int, int]:
    return event.start_mark.index, event.end_mark.index  # type: ignore[union-attr]


def _is_string(event: yaml.ScalarEvent) -> bool:
    if event.tag:
        return event.tag in ("!", _STRING_TAG)
    if event.style:
        return True
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, event.value, (True, False))
    return tag == _STRING_TAG and not _NOT_A_STRING.fullmatch(event.value)


def _flow_scalar(file: TextFile, scalar: _Scalar, value: str) -> Edit:
    """Writes it plain or quoted as it was, or in double quotes if only they can hold it."""
    source_lines = NEWLINE.split(file.text[scalar.start : scalar.end])
    indent = ""
    if len(source_lines) > 1:
        indent = re.match(" *", source_lines[-1])[0] or " "  # type: ignore[index]
    width = max(_LEAST_WIDTH, *(len(line.strip()) for line in source_lines))

    def laid_out(text: str) -> str:
        if not indent:
            return text
        return _indented(_folded(text.split("\n"), width), indent, file.newline)

    # Some parsers refuse a tab in a plain scalar.
    needs_escapes = _UNPRINTABLE.search(value) or "\t" in value or ("\n" in value and not indent)
    if scalar.style != '"' and not needs_escapes:
        text = laid_out("'" + value.replace("'", "''") + "'" if scalar.style else value)
        if _reads_as(text, value, scalar.in_flow):
            return Edit(scalar.start, scalar.end, text)
    quoted = json.dumps(value, ensure_ascii=False)
    quoted = _UNPRINTABLE.sub(lambda sign: f"\\u{ord(sign[0]):04x}", quoted)
    return Edit(scalar.start, scalar.end, laid_out(quoted))


def _reads_as(text: str, value: str, in_flow: bool) -> bool:
    """Whether the parser takes `text` for one string, which is `value`."""
    try:
        events = list(yaml.parse(f"[{text}]" if in_flow else f"- {text}", _LOADER))
    except yaml.YAMLError:
        return False
    inner = events[3:-3]  # Stream, document and sequence each have a start and an end.
    if len(inner) != 1 or not isinstance(inner[0], yaml.ScalarEvent):
        return False
    return inner[0].value == value and _is_string(inner[0])


def _block_scalar(file: TextFile, scalar: _Scalar, value: str) -> Edit:
    """Replaces only its words. Its header, which may have a comment, and its blank lines stay."""
    if _UNPRINTABLE.search(value) or not value.strip():
        raise ZooError("a block scalar cannot hold this text")
    header_end = NEWLINE.search(file.text, scalar.start).end()  # type: ignore[union-attr]
    body = file.text[header_end : scalar.end]
    start = header_end + len(body) - len(body.lstrip())
    end = header_end + len(body.rstrip())
    # The first line may start with spaces that belong to the value, past the indentation.
    own_margin = _margin(scalar.value)
    indent = _margin(body).removesuffix(own_margin)
    lines = (own_margin + value.strip()).split("\n")
    if scalar.style == ">":
        width = max(_LEAST_WIDTH, *(len(line.strip()) for line in NEWLINE.split(body)))
        lines = _folded(lines, width)
    return Edit(start, end, _indented(lines, indent, file.newline).removeprefix(own_margin))


def _margin(text: str) -> str:
    """The spaces before the first word, on its line."""
    return NEWLINE.split(text[: len(text) - len(text.lstrip())])[-1]


def _folded(lines: list[str], width: int) -> list[str]:
    """Wraps lines for a style that reads a single line break as a space, and so needs an empty
    line for a real one. Lines that start with a space are not folded."""
    folded: list[str] = []
    follows_folded_text = False
    for line in lines:
        if not line or line[0] in " \t":
            folded.append(line)
            follows_folded_text = follows_folded_text and not line
            continue
        if follows_folded_text:
            folded.append("")
        follows_folded_text = True
        first, *words = _FOLD.split(line)
        folded.append(first)
        for word in words:
            if len(folded[-1]) + 1 + len(word) > width:
                folded.append(word)
            else:
                folded[-1] += " " + word
    return folded


def _indented(lines: list[str], indent: str, newline: str) -> str:
    return newline.join([lines[0], *(indent + line if line else "" for line in lines[1:])])


parse = Yaml
