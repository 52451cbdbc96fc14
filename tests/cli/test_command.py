import json

import pytest

from tests.support import python, shared


def test_standard_input_line_by_line_and_nothing_on_standard_error():
    result = python("-m", "zoo", "translate", stdin="\ufeffA dog runs.\r\n\nA\u2028dog\x0cruns.")
    assert (result.stdout, result.stderr) == ("Ein Hund rennt.\n\nEin Hund rennt.\n", "")


def test_help_and_list_import_no_keras():
    script = "import sys, zoo.cli; zoo.cli.main(['list']); assert 'keras' not in sys.modules"
    result = python("-c", script)
    assert result.returncode == 0
    assert result.stdout.startswith("multi30k-en-de ")


def test_n_best_is_one_json_line_for_each_input(command):
    first, empty = map(
        json.loads, command("generate", "--n_best", 2, "A dog runs.", "").splitlines()
    )
    assert first["text"] == first["n_best"][0]["text"] == "Ein Hund rennt."
    assert (len(first["n_best"]), empty["text"]) == (2, "")


def test_the_bundled_model_reaches_41_bleu(command):
    raw = shared("data/multi30k/raw")
    files = ["--source", raw / "test2016.en", "--reference", raw / "test2016.de"]
    scores = json.loads(command("evaluate", *files, "--json"))
    assert scores["bleu"] >= 41.0
    assert "case:mixed" in scores["signature"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["translate", "--model", "nope", "a"], "`zoo list` shows"),
        (["translate", "--input", "absent.txt"], "absent.txt: No such file"),
        (["translate", "--input", "absent.txt", "a"], "either TEXT or --input"),
        (["translate", "--beam_size", "0", "a"], "beam_size must be between"),
        (["evaluate", "--source", "a"], "--source and --reference"),
    ],
)
def test_mistakes_get_one_line(command, arguments, message):
    with pytest.raises(SystemExit, match=message) as stop:
        command(*arguments)
    assert "\n" not in stop.value.code


def test_no_network_gets_one_line(tmp_path):
    arguments = ["-m", "zoo", "translate", "--model", "google-t5/t5-small", "a"]
    result = python(*arguments, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "check the name and the network" in line
