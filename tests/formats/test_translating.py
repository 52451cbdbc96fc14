"""What all formats share: choosing one, keeping markup, and refusing what would do harm."""

import gzip
import io
import sys

import pytest

from tests.formats.support import translate
from zoo import ZooError
from zoo.inference import formats
from zoo.inference.formats import translating
from zoo.inference.formats.base import Context, Inline, Piece


class Words:
    """A format in which each line is a piece, and no line may start with "!"."""

    def __init__(self, content, context):
        self.lines = content.decode().split("\n")
        self.pieces = [Piece(number, [line]) for number, line in enumerate(self.lines, 1)]

    def render(self, translations, warn):
        pairs = zip(self.lines, translations, strict=True)
        return "\n".join(line if x is None else "".join(x) for line, x in pairs).encode()

    def structure(self):
        return [line.startswith("!") for line in self.lines]


def test_only_the_pieces_that_would_change_the_structure_stay_untranslated(monkeypatch):
    monkeypatch.setattr(formats, "parser", lambda name: Words)
    result = translate("a\nbad\na\na\nbad", "lines", lambda x: "!" if x == "bad" else "x")
    assert result.content == b"x\nbad\nx\nx\nbad"
    assert [x.partition(" since")[0] for x in result.untranslated] == [
        "file:2: left untranslated,",
        "file:5: left untranslated,",
    ]


def test_a_translation_that_the_format_refuses_is_named_with_the_formats_reason(monkeypatch):
    class Picky(Words):
        def render(self, translations, warn):
            if ["?"] in translations:
                raise ZooError("a line cannot be a question mark")
            return super().render(translations, warn)

    monkeypatch.setattr(formats, "parser", lambda name: Picky)
    result = translate("a\nbad\na", "lines", lambda x: "?" if x == "bad" else "x")
    assert result.content == b"x\nbad\nx"
    assert result.untranslated == [
        "file:2: left untranslated, since a line cannot be a question mark"
    ]


def test_past_the_limit_of_harmful_pieces_the_rest_are_named_and_not_searched(monkeypatch):
    parses = []
    monkeypatch.setattr(formats, "parser", lambda name: parses.append(name) or Words)
    source = "\n".join(["bad"] * 5000)
    result = translate(source, "lines", lambda x: "!")
    assert (result.content.decode(), len(result.untranslated)) == (source, 5000)
    assert len(parses) < 3 * translating.MAX_HARMFUL_PIECES


def test_inline_elements_come_back_around_their_words(translator, monkeypatch):
    bold, unbold, code = Inline("open"), Inline("close"), Inline("word")
    seen = []

    class One(Words):
        def __init__(self, content, context):
            parts = [" A ", bold, "dog", unbold, " runs to ", code, ". "]
            self.lines, self.pieces = [], [Piece(1, parts)]

        def render(self, translations, warn):
            seen[:] = translations[0]
            return b""

    monkeypatch.setattr(formats, "parser", lambda name: One)
    translating.translate_file(b"", Context("file", "lines"), translator.stream)
    assert seen[:4] == [" Ein ", bold, "Hund", unbold]
    assert (code in seen, seen[-1][-2:]) == (True, ". ")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.MD", "markdown"),
        ("a.srt.gz", "srt"),
        ("a.pot", "po"),
        ("a.txt", "lines"),
        ("a.cs", "lines"),
    ],
)
def test_a_files_name_declares_its_format(name, expected):
    assert formats.format_of(name) == expected


@pytest.mark.parametrize("name", ["a.rst", "a.tex", "a.xml", "a.csv", "a.pdf", "a.py"])
def test_a_structured_file_with_no_parser_is_refused_unless_one_insists(name, tmp_path, command):
    (path := tmp_path / name).write_text("A dog runs.\n")
    flags = ["translate", "--model", "multi30k-en-de", "--input", path]
    with pytest.raises(SystemExit, match=r"no parser for .*markdown, html.*--format lines"):
        command(*flags)
    assert command(*flags, "--format", "lines") == "Ein Hund rennt.\n"


@pytest.mark.parametrize(
    ("start", "found"),
    [
        ("\ufeffWEBVTT\n\n", "vtt"),
        ("1\r\n00:00:01,000 --> 00:00:02,000\r\nHi\r\n", "srt"),
        ("[Script Info]\n", "ass"),
        ('{\n  "a": "b"\n}\n', "json"),
        ('["a", "b"]\n', "json"),
    ],
)
def test_standard_input_that_is_plainly_structured_is_refused(start, found, command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(start.encode())))
    with pytest.raises(SystemExit, match=f"give --format {found}"):
        command("translate", "--model", "multi30k-en-de")


def test_no_state_passes_between_lines_and_the_output_is_written_whole(
    tmp_path, command, translator
):
    (path := tmp_path / "a.txt").write_text("~~~\nA dog runs.\n<script>\nA dog runs.\n")
    output = tmp_path / "out.txt.gz"
    assert not command(
        "translate", "--model", "multi30k-en-de", "--input", path, "--output", output
    )
    written = gzip.decompress(output.read_bytes())
    assert written.decode().splitlines()[1::2] == ["Ein Hund rennt."] * 2
    assert translator.translate_file(path).content == written
    with pytest.raises(ZooError, match="same file"):
        translator.translate_file(path, path)
