import gettext
import io
import random
import shutil
import subprocess

import pytest
from babel.messages.pofile import read_po

from tests.formats.support import translate
from zoo import ZooError
from zoo.inference.formats import po
from zoo.inference.formats.base import Context

HEADER = r"""# a title
msgid ""
msgstr ""
"Project-Id-Version: app 1\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

"""
# Lines that start with "-" are the source's, and those with "+" the translation's.
ENTRIES = r"""#.a note
#: a.c:1
+#, fuzzy
#| msgid "a draft"
msgctxt "a menu"
msgid "Save a "
  "draft"
-msgstr ""
+msgstr "Säve ä dräft"

msgid "A cat"
msgstr   "Eine Katze"

#, no-wrap
#~ msgid "A bat"
#~ msgstr ""

-#, c-format
+#, fuzzy, c-format
msgid "One day"
msgid_plural "%d days"
-msgstr[0] ""
-msgstr[1] ""
+msgstr[0] "One däy"
+msgstr[1] "%d däys"

+#, fuzzy
msgid "\nA \"cat\" \033 sat.\n"
-msgstr ""
+msgstr ""
+"\n"
+"A \"cät\" \033 sät.\n"
"""


def side(unwanted):
    lines = ENTRIES.splitlines(keepends=True)
    return "".join(line.lstrip("+-") for line in lines if not line.startswith(unwanted))


def compiled(content):
    """The catalogue as a program sees it, once gettext's own compiler has checked it."""
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext")
    arguments = ["msgfmt", "--check", "--use-fuzzy", "--output-file=-", "-"]
    output = subprocess.run(arguments, input=content, capture_output=True, check=True).stdout
    return gettext.GNUTranslations(io.BytesIO(output))


def translated(msgid, change, flags="no-wrap"):
    result = translate(f'#, {flags}\nmsgid "{msgid}"\nmsgstr ""\n', "po", change)
    return list(read_po(io.BytesIO(result.content)))[-1].string, result.untranslated


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_empty_entries_are_filled_and_marked_and_all_else_stays(bom, newline):
    header = HEADER.replace("Language: ", "Language: de").replace("CHARSET", "UTF-8")
    header = header.replace("INTEGER", "2").replace("EXPRESSION", "(n != 1)")
    source, expected = (
        (bom + text).rstrip().replace("\n", newline).encode()
        for text in (HEADER + side("+"), header + side("-"))
    )
    assert translate(source, "po") == (expected, [], [])
    assert translate(expected, "po", str.upper).content == expected
    parsed = po.parse(source, Context("file", "po", "en", "de"))
    assert parsed.render([None] * len(parsed.pieces), print) == source


@pytest.mark.parametrize(
    ("language", "expected", "warnings"),
    [
        ("de", ["One däy", "%d däys", "%d däys"], 0),
        ("fr", ["One däy", "%d däys", "%d däys"], 0),
        ("ja", ["%d däys"] * 3, 0),
        ("ru", ["%d däys"] * 3, 1),  # Its form for 1 is also that for 21.
    ],
)
@pytest.mark.parametrize("header", [HEADER, ""], ids=["header", "none"])
def test_plurals_have_the_forms_of_the_target_language(language, expected, warnings, header):
    result = translate(header + side("+"), "po", target_language=language)
    catalogue = compiled(result.content)
    assert [catalogue.ngettext("One day", "%d days", n) for n in (1, 2, 21)] == expected
    assert (catalogue.info()["language"], len(result.warnings)) == (language, warnings)


def test_with_no_known_target_the_header_says_no_language():
    result = translate(HEADER + side("+"), "po", target_language=None)
    assert b'"Language: \\n"' in result.content
    assert "no Plural-Forms" in result.warnings[0]


def test_a_catalogue_of_another_language_is_refused():
    source = HEADER.replace("Language: ", "Language: pt_BR") + side("+")
    assert b"Language: pt_BR" in translate(source, "po", target_language="pt").content
    with pytest.raises(ZooError, match="file:3: its Language is pt_BR, but"):
        translate(source, "po")


@pytest.mark.parametrize(
    ("msgid", "seen", "answer", "expected"),
    [
        ("&Save as", "Save as", "Als Datei speichern", "Als Datei &speichern"),
        ("E&xit", "Exit", "Beenden", "&Beenden"),
        ("_Open {name}", "Open {name}", "{name} öffnen", "{name} ö_ffnen"),
        ("Save && &Quit", "Save & Quit", "Sichern & Ende", "&Sichern && Ende"),
        ("&Open...", "Open...", "開く...", "開く(&O)..."),
        *((x, x, "Gut", "Gut") for x in ["R&D", "Cats & dogs", "A&nbsp;cat", "Bad file_name"]),
    ],
)
def test_an_accelerator_is_hidden_from_the_model_and_put_back(msgid, seen, answer, expected):
    assert translated(msgid, {seen: answer}.get) == (expected, [])


def test_arguments_that_change_places_are_numbered_or_else_refused():
    def swap(text):
        return " ".join(text.split()[::-1])

    assert translated("%s has %5lu", swap, "c-format") == ("%2$5lu has %1$s", [])
    text, untranslated = translated("%s has %d", swap, "python-format")
    assert (text, len(untranslated)) == ("", 1)


@pytest.mark.parametrize(("flag", "added"), [("c-format", " 5%"), ("python-brace-format", " {")])
def test_a_translation_that_would_break_the_format_string_is_left_out(flag, added):
    text, untranslated = translated("A cat", lambda text: text + added, flag)
    assert text == ""
    assert untranslated[0].startswith("file:2: left untranslated")


@pytest.mark.parametrize("seed", range(10))
def test_whatever_the_model_writes_reaches_the_program(seed):
    signs = ['"', "\\", "\n", "\t", "#, ", "msgid ", "é", "\u2028", "\x1b1", " ", "a long word "]
    text = "x" + "".join(random.Random(seed).choices(signs, k=60)) + "x"
    result = translate(HEADER + 'msgid "A cat"\nmsgstr ""\n', "po", lambda _: text)
    assert compiled(result.content).gettext("A cat") == text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('msgid "a"\nmsgstr "b\n', "file:2: not valid gettext"),
        ('\nmsgid "a"\n\nmsgid "b"\nmsgstr ""\n', "file:2: an entry needs"),
        ("Hello\n", "file:1: not valid gettext"),
        (HEADER.replace("CHARSET", "ISO-8859-1") + "# é", "file:6: its charset is ISO-8859-1"),
        (HEADER.replace("INTEGER", "2") + side("+"), "file:3: cannot read the header's Plural"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_line(source, message):
    with pytest.raises(ZooError, match=message):
        translate(source.encode("latin-1"), "po")


def test_the_structure_tells_messages_and_flags_apart():
    sources = [side("+"), side("+").replace("A cat", "A dog"), side("+").replace("c-format", "x")]
    shapes = {repr(po.parse(x.encode(), Context("file", "po")).structure()) for x in sources}
    assert len(shapes) == len(sources)


def test_the_columns_of_a_commands_help_stay_apart(translator):
    source = b'msgid "  -d, --dog     A dog runs.\\n"\nmsgstr ""\n'
    output = translator.translate_file(source, format="po").content
    assert b'--dog     Ein Hund rennt.\\n"' in output
