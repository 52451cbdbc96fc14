"""Finds where the fields of each gettext entry lie, and writes a field.

polib checks the syntax and gives the structure. It does not say where a field is, and saving with
it would wrap every entry anew, so the lines of the fields are found here.
"""

import dataclasses
import re
import textwrap
from collections.abc import Iterator

import polib

from zoo.inference.formats.splicing import Line, TextFile

_STRING_LINE = re.compile(
    r"\s*+(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d\])?)?\s*+"
    r'"(?P<text>(?:[^"\\]|\\[abfnrtv"\\0-7]|\\x[\da-fA-F]{2})*+)"\s*+'
)
_WIDTH = 79  # as gettext's own tools wrap


@dataclasses.dataclass
class Field:
    """A keyword and its strings: the characters `[start, end)` of the file."""

    line: int
    start: int
    end: int
    strings: list[str]

    @property
    def value(self) -> str:
        # C's escapes stand for bytes, and are the same as Python's.
        escaped = "".join(self.strings).encode()
        return (
            escaped.decode("unicode_escape").encode("latin-1", "replace").decode(errors="replace")
        )


@dataclasses.dataclass
class Entry:
    """An entry that is not obsolete.

    Attributes:
        flag_lines: its comments that start with `#,`.
        flags_at: the offset at which such a comment belongs.
    """

    flag_lines: list[Line]
    flags_at: int
    fields: dict[str, Field] = dataclasses.field(default_factory=dict)

    @property
    def flags(self) -> set[str]:
        return {x for line in self.flag_lines for x in re.findall(r"[^#,\s]+", line.text)}

    @property
    def msgstrs(self) -> list[Field]:
        return [field for keyword, field in self.fields.items() if keyword.startswith("msgstr")]

    @property
    def is_header(self) -> bool:
        return "msgctxt" not in self.fields and not self.fields["msgid"].value


def read_entries(file: TextFile) -> list[Entry]:
    entries = list(_entries(file))
    for entry in entries:
        keywords = [keyword for keyword in entry.fields if keyword != "msgctxt"]
        forms = [f"msgstr[{index}]" for index in range(max(len(entry.msgstrs), 1))]
        if keywords not in (["msgid", "msgstr"], ["msgid", "msgid_plural", *forms]):
            raise file.error(
                next(iter(entry.fields.values())).line,
                "an entry needs msgid and msgstr, or msgid, msgid_plural and msgstr[0] onwards",
            )
    return entries


def _entries(file: TextFile) -> Iterator[Entry]:
    entry: Entry | None = None
    field: Field | None = None
    comments: list[Line] = []
    for line in file.lines():
        text = line.text.strip()
        if text.startswith("#"):
            # The comments before an obsolete entry are its own.
            if text.startswith("#~"):
                comments.clear()
            else:
                comments.append(line)
            field = None
        if not text or text.startswith("#"):
            continue
        found = _STRING_LINE.fullmatch(line.text)
        keyword = found["keyword"] if found else None
        if found and field and not keyword:
            field.strings.append(found["text"])
            field.end = line.end
            continue
        if not found or not keyword:
            raise file.error(
                line.number, "not valid gettext: expected a keyword and a quoted string"
            )
        if entry is None or (keyword in ("msgctxt", "msgid") and "msgid" in entry.fields):
            if entry:
                yield entry
            flag_lines = [x for x in comments if x.text.lstrip().startswith("#,")]
            previous = [x for x in comments if x.text.lstrip().startswith("#|")]
            entry = Entry(flag_lines, [*previous, line][0].start)
            comments = []
        if keyword in entry.fields:
            raise file.error(line.number, f"not valid gettext: a second {keyword} in one entry")
        field = entry.fields[keyword] = Field(line.number, line.start, line.end, [found["text"]])
    if entry:
        yield entry


def read_catalogue(file: TextFile) -> polib.POFile:
    """The file as polib reads it."""

    def readable(line: str) -> str:
        # polib breaks lines at more characters than gettext does, and is stricter about spaces.
        line = " ".join(line.splitlines()).strip()
        line = re.sub(r'^(msg[\w\[\]]+)"', r'\1 "', line)
        return re.sub(r"^#(?![.:,|~]+\s)", "# ", line)

    # The last line break keeps polib from taking a short text for the path of a file.
    text = "".join(readable(line.text) + "\n" for line in file.lines())
    try:
        return polib.pofile(text, encoding="utf-8")
    except OSError as error:
        line = re.search(r"line (\d+)", str(error))
        raise file.error(int(line[1]) if line else 1, "not valid gettext") from None


def written(keyword: str, value: str, newline: str) -> str:
    """A field, on one line if it fits and has no line break inside."""
    lines = [_escaped(line) for line in re.findall(r"[^\n]*\n|[^\n]+", value)] or [""]
    if len(lines) > 1 or len(f'{keyword} "{lines[0]}"') > _WIDTH:
        wrapper = textwrap.TextWrapper(
            _WIDTH - 2, drop_whitespace=False, break_long_words=False, break_on_hyphens=False
        )
        lines = ["", *(piece for line in lines for piece in wrapper.wrap(line))]
    return f"{keyword} " + newline.join(f'"{line}"' for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", lambda sign: f"\\{ord(sign[0]):03o}", polib.escape(text))
