"""gettext catalogues and templates: each empty `msgstr` is filled, and its entry marked fuzzy."""

import gettext
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from babel.messages.plurals import PLURALS

from zoo._core.errors import ZooError
from zoo.inference.formats import strings
from zoo.inference.formats.accelerators import Accelerator, markers_of, without_accelerator
from zoo.inference.formats.base import Context, Parts, Piece, Warn
from zoo.inference.formats.po_entries import Entry, read_catalogue, read_entries, written
from zoo.inference.formats.splicing import Edit, TextFile

_FILLED_FIELDS = ("language", "plural-forms", "content-type")
_CREDITS = ("translator-credits", "translator_credits")  # A translator's name goes there.
_CAN_NUMBER = {"c-format", "objc-format", "php-format", "perl-format", "awk-format"}
_PRINTF_FORMATS = _CAN_NUMBER | {"python-format", "javascript-format"}
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+);?\s*")
_SAME_LANGUAGE = {"no": "nb", "iw": "he", "in": "id", "tl": "fil"}


class _Message(NamedTuple):
    """A `msgid` or `msgid_plural`, and the indices of the empty forms that it will fill."""

    entry: int
    line: int
    source: str
    text: str  # the source without its accelerator
    accelerator: Accelerator | None
    forms: list[int]


class Catalogue:
    def __init__(self, content: bytes, context: Context) -> None:
        _check_charset(content, context.name)
        self._file = TextFile(content, context.name)
        self._entries = read_entries(self._file)
        self._catalogue = read_catalogue(self._file)
        self._header = next((entry for entry in self._entries if entry.is_header), None)
        self._header_text = self._header.msgstrs[0].value if self._header else ""
        self._header_line = self._header.msgstrs[0].line if self._header else 1
        self._fill_header(context.target_language)
        self._counts = self._counts_by_form()
        self._messages = list(self._empty_messages())
        self.pieces = [
            Piece(message.line, strings.parts_of(message.text), has_markup=True)
            for message in self._messages
        ]

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        filled: dict[int, dict[int, str]] = {}  # by the indices of the entry and the form
        for message, parts in zip(self._messages, translations, strict=True):
            if parts is not None:
                text = self._msgstr(message, parts)
                filled.setdefault(message.entry, {}).update(dict.fromkeys(message.forms, text))
        if not filled:
            return self._file.edited([])
        plurals = [self._entries[i] for i in filled if "msgid_plural" in self._entries[i].fields]
        if plurals and not self._counts:
            warn(self._header_line, "the header has no Plural-Forms; set it, and check the plurals")
        elif plurals and sum(bool(counts) and 1 not in counts for counts in self._counts) > 1:
            line = plurals[0].fields["msgid_plural"].line
            warn(line, "the language has several plural forms, and each got the same text")
        edits = list(self._header_edits())
        for index, forms in filled.items():
            edits += self._entry_edits(self._entries[index], forms)
        return self._file.edited(edits)

    def structure(self) -> object:
        header = self._catalogue.metadata
        return (
            {name: value for name, value in header.items() if name.lower() not in _FILLED_FIELDS},
            [
                (entry.msgctxt, entry.msgid, entry.msgid_plural, entry.obsolete, entry.comment)
                for entry in self._catalogue
            ],
            [set(entry.flags) - {"fuzzy", ""} for entry in self._catalogue],
            [entry.occurrences for entry in self._catalogue],
        )

    def _field(self, name: str) -> str:
        found = re.search(rf"(?im)^{name}:(.*)", self._header_text)
        return found[1].strip() if found else ""

    def _set_field(self, name: str, value: str) -> None:
        text, count = re.subn(rf"(?im)^{name}:.*", f"{name}: {value}", self._header_text)
        if not count:
            text = f"{text.rstrip()}\n{name}: {value}\n".lstrip()
        self._header_text = text

    def _fill_header(self, target: str | None) -> None:
        if "utf-8" not in self._field("Content-Type").lower():
            self._set_field("Content-Type", "text/plain; charset=UTF-8")
        language = self._field("Language")
        if language in ("", "LANGUAGE"):
            language = target or ""
            if target:
                self._set_field("Language", target)
        elif target and _language_code(language) != _language_code(target):
            raise self._file.error(
                self._header_line,
                f"its Language is {language}, but the translation would be {target}; "
                "give the catalogue's language with --to, or translate its template (.pot)",
            )
        rule = PLURALS.get(language) or PLURALS.get(_language_code(language))
        declared = self._field("Plural-Forms")
        if rule and (not declared or "INTEGER" in declared):
            # Plurals that are already translated follow a rule of their own, which we cannot know.
            plurals = [entry.msgstrs for entry in self._entries if "msgid_plural" in entry.fields]
            if all(len(forms) == rule[0] for forms in plurals if any(x.value for x in forms)):
                self._set_field("Plural-Forms", f"nplurals={rule[0]}; plural={rule[1]};")

    def _counts_by_form(self) -> list[set[int]]:
        """For each plural form, the small numbers that take it. Empty if there is no rule."""
        declared = self._field("Plural-Forms")
        has_plurals = any("msgid_plural" in entry.fields for entry in self._entries)
        if not has_plurals or not declared or "INTEGER" in declared:
            return []
        error = self._file.error(self._header_line, "cannot read the header's Plural-Forms")
        if not (found := _PLURAL_FORMS.match(declared)):
            raise error
        counts: list[set[int]] = [set() for _ in range(int(found[1]))]
        try:
            form_of = gettext.c2py(found[2])
            for count in range(1, 200):
                counts[form_of(count)].add(count)
        except (ValueError, IndexError, ArithmeticError, SyntaxError):
            raise error from None
        return counts

    def _empty_messages(self) -> Iterator[_Message]:
        markers = set(self._field("X-Accelerator-Marker")) or markers_of(
            entry.fields["msgid"].value for entry in self._entries
        )
        for index, entry in enumerate(self._entries):
            if entry.is_header or entry.fields["msgid"].value in _CREDITS:
                continue
            sources = self._sources(entry)
            existing = [field.value for field in entry.msgstrs] + [""] * len(sources)
            for keyword in ("msgid", "msgid_plural"):
                forms = [i for i, x in enumerate(sources) if x == keyword and not existing[i]]
                if forms:
                    field = entry.fields[keyword]
                    text, accelerator = without_accelerator(field.value, markers)
                    yield _Message(index, field.line, field.value, text, accelerator, forms)

    def _sources(self, entry: Entry) -> list[str]:
        """The field that each of the entry's forms is translated from."""
        if "msgid_plural" not in entry.fields:
            return ["msgid"]
        if not self._counts:
            return ["msgid"] + ["msgid_plural"] * (len(entry.msgstrs) - 1)
        if len(self._counts) == 1:
            return ["msgid_plural"]
        # Russian's form for 1 also serves 21, so "One file" will not do for it.
        singular, plural = (entry.fields[keyword].value for keyword in ("msgid", "msgid_plural"))
        shows_count = all(singular.count(sign) >= plural.count(sign) for sign in "%{")
        return [
            "msgid" if counts == {1} or (1 in counts and shows_count) else "msgid_plural"
            for counts in self._counts
        ]

    def _msgstr(self, message: _Message, parts: Parts) -> str:
        flags = self._entries[message.entry].flags
        text = strings.text_of(parts, can_number=bool(flags & _CAN_NUMBER))
        if not text.strip() or _arguments(text, flags) != _arguments(message.text, flags):
            raise ZooError("the translation is empty, or has other placeholders than its source")
        if text == message.text:
            return message.source
        return message.accelerator.put_into(text) if message.accelerator else text

    def _header_edits(self) -> Iterator[Edit]:
        newline = self._file.newline
        if self._header is None:
            msgstr = written("msgstr", self._header_text, newline)
            yield Edit(0, 0, newline.join(['msgid ""', msgstr, "", ""]))
            return
        field = self._header.msgstrs[0]
        if field.value != self._header_text:
            yield Edit(field.start, field.end, written("msgstr", self._header_text, newline))

    def _entry_edits(self, entry: Entry, forms: dict[int, str]) -> Iterator[Edit]:
        newline = self._file.newline
        if not entry.flag_lines:
            yield Edit(entry.flags_at, entry.flags_at, "#, fuzzy" + newline)
        elif "fuzzy" not in entry.flags:
            line = entry.flag_lines[-1]
            at = line.start + line.text.index(",")
            yield Edit(at, at, ", fuzzy")
        fields = entry.msgstrs
        if "msgid_plural" not in entry.fields:
            yield Edit(fields[0].start, fields[0].end, written("msgstr", forms[0], newline))
            return
        # A template has two empty forms, and the language may need more or fewer.
        needed = len(self._counts) or len(fields)
        for index, field in enumerate(fields):
            if index in forms:
                text = written(f"msgstr[{index}]", forms[index], newline)
                yield Edit(field.start, field.end, text)
            elif index >= needed and not any(x.value for x in fields[index:]):
                yield Edit(fields[index - 1].end, field.end, "")
        for index in range(len(fields), needed):
            text = written(f"msgstr[{index}]", forms.get(index, ""), newline)
            yield Edit(fields[-1].end, fields[-1].end, newline + text)


def _check_charset(content: bytes, name: str) -> None:
    """Translations are written as UTF-8, so the rest of the file must be that too, or ASCII."""
    found = re.search(rb'"Content-Type:[^"\r\n]{0,99}?charset=([\w-]+)', content, re.IGNORECASE)
    if found and found[1].lower() not in (b"utf-8", b"utf8", b"charset") and not content.isascii():
        line = content.count(b"\n", 0, found.start()) + 1
        raise ZooError(
            f"{name}:{line}: its charset is {found[1].decode()}; "
            "convert it with msgconv --to-code=UTF-8"
        )


def _language_code(locale: str) -> str:
    code = re.split(r"[-_@.]", locale)[0].lower()
    return _SAME_LANGUAGE.get(code, code)


def _arguments(text: str, flags: set[str]) -> list[str]:
    """All that a format function would act on. One too many would crash the program."""
    found = []
    if flags & _PRINTF_FORMATS:
        directives = [match[0] for match in strings.PRINTF.finditer(text) if match[0] != "%%"]
        found += [re.sub(r"^%\d+\$", "%", directive) for directive in directives]
        found += re.findall("%", strings.PRINTF.sub("", text))
    if any(flag.endswith("brace-format") and not flag.startswith("no-") for flag in flags):
        found += re.findall(r"\{[^{}]*\}|[{}]", text)
    return sorted(found)


parse = Catalogue
