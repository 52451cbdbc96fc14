import random

import pytest

from zoo import cli
from zoo.inference.text import markdown


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("A dog\nruns on\nthe beach.\nA cat", [3, 1]),
        ("- a dog\n  runs\n- a cat\n1. a bird", [2, 1, 1]),
        ("> a dog\n> runs\n>\n> a cat\n> > a bird", [2, 1, 1, 1]),
        ("# Title\ntext\n---\nmore", [1, 1, 1, 1]),
        ("| a | b |\n| c | d |\n[a]: b\n[c]: d", [1, 1, 1, 1]),
        ("a break  \nanother\\\nthen<br>\nthis", [1, 1, 1, 1]),
    ],
)
def test_only_a_paragraphs_lines_are_joined(text, sizes):
    assert [len(run) for run in markdown.sentence_runs(text.split("\n"))] == sizes


def test_wrapping_keeps_every_word_and_opens_no_block():
    chance, words = random.Random(0), ["Hund", "und", "-", "3.", "#", "`a b`", "[c](d 'e f')"]
    for _ in range(200):
        text = " ".join(["> - Ein", *chance.choices(words, k=chance.randint(0, 9))])
        lines = markdown.wrapped_like(text, ["> - a dog", ">   runs far", ">   away"])
        assert (len(lines), lines[0][:7]) == (3, "> - Ein")
        assert " ".join([lines[0], *(x[4:] for x in lines[1:] if x != ">")]) == text
        assert not [x for x in lines[1:] if x[4:5] in tuple("-3#b'f")]


def test_a_wrapped_page_reads_as_the_joined_one(command, translator, tmp_path):
    lines = ["- A man in a red shirt is", "  riding a bicycle down the street."]
    (tmp_path / "a.md").write_text("\n".join([*lines, "```", "a", "b", "```"]))
    first, second, *code = command("translate", "--input", tmp_path / "a.md").splitlines()
    assert (first + second[1:], code) == (
        translator(lines[0] + lines[1][1:]),
        ["```", "a", "b", "```"],
    )


@pytest.mark.parametrize(
    ("name", "flags", "advice"),
    [("a.txt", [], "from an .md file"), ("a.md", ["--n_best", "2"], "do without --n_best")],
)
def test_other_wrapped_text_gets_one_warning(capsys, tmp_path, name, flags, advice):
    (tmp_path / name).write_text(
        "Two men in red shirts and blue hats are riding their old\nbikes.\n" * 2
    )
    cli.main(["translate", "--input", str(tmp_path / name), *flags])
    (warning,) = (x for x in capsys.readouterr().err.splitlines() if "seems to continue" in x)
    assert advice in warning
