import random

from zoo import cli
from zoo.inference.text import wrapping


def test_wrapping_keeps_every_word_and_opens_no_block():
    chance, words = random.Random(0), ["Hund", "und", "-", "3.", "#", "`a b`", "[c](d 'e f')"]
    for _ in range(200):
        text = " ".join(["> - Ein", *chance.choices(words, k=chance.randint(0, 9))])
        lines = wrapping.wrapped_like(text, ["> - a dog", ">   runs far", ">   away"])
        assert (len(lines), lines[0][:7]) == (3, "> - Ein")
        assert " ".join([lines[0], *(x[4:] for x in lines[1:] if x != ">")]) == text
        assert not [x for x in lines[1:] if x[4:5] in tuple("-3#b'f")]


def test_other_wrapped_text_gets_one_warning(capsys, tmp_path):
    (tmp_path / "a.txt").write_text(
        "Two men in red shirts and blue hats are riding their old\nbikes.\n" * 2
    )
    cli.main(["translate", "--model", "multi30k-en-de", "--input", str(tmp_path / "a.txt")])
    (warning,) = (x for x in capsys.readouterr().err.splitlines() if "seems to continue" in x)
    assert "--format text" in warning
