import gzip
import io
import re
import sys

import pysubs2
import pytest

TRANSLATE = ("translate", "--model", "multi30k-en-de")
SRT = """1
00:00:01,000 --> 00:00:03,000
<i>Two men are playing football</i>

2
00:00:03,000 --> 00:00:05,500 X1:10
<i>in a park. A dog runs.</i>

3
00:00:06,000 --> 00:00:08,000
{\\an8}- A <b>dog</b> runs.
- A cat sleeps.

4
00:00:09,000 --> 00:00:12,000
A little girl in a pink dress is climbing a wooden ladder.
"""
VTT = """WEBVTT

NOTE A dog runs.

first
00:01.000 --> 00:03.000 line:0
<v Ann>A dog runs.
"""


def translated(command, path, content):
    path.write_bytes(content.encode())
    return command(*TRANSLATE, "--input", path)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_cues_keep_their_times_and_styling_and_sentences_run_over_them(
    command, translator, tmp_path, ending
):
    output = translated(command, tmp_path / "talk.SRT", "\ufeff" + SRT.replace("\n", ending))
    assert output.startswith("\ufeff1" + ending)
    assert output.count(ending) == output.count("\n")
    output = output[1:].replace(ending, "\n")
    frames = [re.findall(r"^\d+\n.*-->.*", x, re.MULTILINE) for x in (SRT, output)]
    assert frames[0] == frames[1]
    first, second, third, fourth = (x.split("\n")[2:] for x in output.strip().split("\n\n"))
    whole = translator("Two men are playing football in a park. A dog runs.")
    assert re.sub("</i> <i>", " ", " ".join(first + second)) == f"<i>{whole}</i>"
    assert third == ["{\\an8}- Ein <b>Hund</b> rennt.", f"- {translator('A cat sleeps.')}"]
    assert " ".join(fourth) == translator(SRT.splitlines()[-1])
    assert len(fourth) == 2
    assert max(map(len, fourth)) <= 42
    assert len(pysubs2.SSAFile.from_string(output)) == 4


def test_webvtt_keeps_its_notes_names_and_settings(command, tmp_path):
    expected = VTT.replace("Ann>A dog runs.", "Ann>Ein Hund rennt.")
    assert translated(command, tmp_path / "talk.vtt", VTT) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SRT.replace("05,500", "x"), r"a\.srt:6: cannot read"),
        ("Hello\n", r"a\.srt:1: .* in no cue"),
    ],
)
def test_a_broken_file_is_named(command, tmp_path, content, message):
    with pytest.raises(SystemExit, match=message):
        translated(command, tmp_path / "a.srt", content)


def test_a_gzipped_file_and_standard_input_are_read_as_subtitles(command, tmp_path, monkeypatch):
    expected = VTT.replace("Ann>A dog runs.", "Ann>Ein Hund rennt.")
    (path := tmp_path / "talk.vtt.gz").write_bytes(gzip.compress(VTT.encode()))
    assert command(*TRANSLATE, "--input", path) == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(VTT.encode())))
    assert command(*TRANSLATE, "--format", "vtt") == expected


def test_a_line_of_spaces_does_not_end_a_webvtt_cue(command, tmp_path):
    content = "WEBVTT\n\n00:01.000 --> 00:03.000\n \nA dog runs.\n"
    assert translated(command, tmp_path / "a.vtt", content).endswith("000\n \nEin Hund rennt.\n")
