import functools
import json
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from tests.custom import AdaptedBlock
from tests.support import ROOT, python, shared, toy_model
from zoo.data import Tokenizer
from zoo.inference import TextModel

BUNDLED = ("--model", "multi30k-en-de")


def test_standard_input_line_by_line_and_nothing_on_standard_error():
    lines = "\ufeffA dog runs.\r\n\nA\u2028dog\x0cruns."
    result = python("-m", "zoo", "translate", *BUNDLED, stdin=lines)
    assert (result.stdout, result.stderr) == ("Ein Hund rennt.\n\nEin Hund rennt.\n", "")


def test_a_users_block_is_traced_as_it_now_stands(command, tmp_path, monkeypatch):
    model = toy_model(blocks={"encoder_block": AdaptedBlock}, num_decoder_layers=1)
    TextModel(model, Tokenizer.learn(["a b c"], 12)).save(tmp_path)
    before = command("translate", "--model", tmp_path, "--json", "a b")
    monkeypatch.setattr(AdaptedBlock, "call", lambda self, x, **_: self.adapter(x) - x)
    assert command("translate", "--model", tmp_path, "--json", "a b") != before


@pytest.mark.parametrize(("stop", "status"), [("pipe", 141), ("interrupt", 130)])
def test_a_closed_pipe_and_ctrl_c_end_quietly(stop, status):
    model = ROOT / "tests/pretrained/formats/version-1/litert"
    arguments = [sys.executable, "-m", "zoo", "translate", "--model", model]
    # A suite that runs in the background ignores SIGINT, and so would its children.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
    with subprocess.Popen(arguments, cwd=ROOT, preexec_fn=heed, **pipes) as process:
        process.stdin.write(b"\n")  # One line gets its answer, with no wait for more.
        process.stdin.flush()
        process.stdout.readline()
        if stop == "pipe":
            process.stdout.close()
            process.stdin.write(b"\n")
            process.stdin.close()
        else:
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", status)


def test_a_bad_line_is_named_and_the_others_are_done(command, capsys, tmp_path):
    content = b"A dog runs.\ncaf\xe9\n" + b"x" * 2_000_000 + b"\nA dog runs."
    (path := tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(SystemExit) as stop:
        command("translate", *BUNDLED, "--input", path)
    printed = capsys.readouterr()
    assert printed.out == "Ein Hund rennt.\n\n\nEin Hund rennt.\n"
    assert [x.split(": ")[1] for x in printed.err.splitlines()] == [f"{path}:2", f"{path}:3"]
    assert stop.value.code == 1


def test_help_and_list_import_no_keras():
    script = "import sys, zoo.cli; zoo.cli.main(['list']); assert 'keras' not in sys.modules"
    result = python("-c", script)
    assert result.returncode == 0
    assert result.stdout.startswith("multi30k-en-de ")


def test_n_best_is_one_json_line_for_each_input(command):
    first, empty = map(
        json.loads, command("generate", *BUNDLED, "--n_best", 2, "A dog runs.", "").splitlines()
    )
    assert first["text"] == first["n_best"][0]["text"] == "Ein Hund rennt."
    assert (len(first["n_best"]), empty["text"]) == (2, "")


def test_the_bundled_model_reaches_41_bleu(command):
    raw = shared("data/multi30k/raw")
    files = ["--source", raw / "test2016.en", "--reference", raw / "test2016.de"]
    scores = json.loads(command("evaluate", *BUNDLED, *files, "--json"))
    assert scores["bleu"] >= 41.0
    assert "case:mixed" in scores["signature"]
    assert scores["split"] == "sentences"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["translate", "--model", "nope", "a"], "`zoo list` shows"),
        (["translate", "--input", "absent.txt"], "absent.txt: No such file"),
        (["translate", "--input", "absent.txt", "a"], "either TEXT or --input"),
        (["translate", *BUNDLED, "--beam_size", "0", "a"], "beam_size must be between"),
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


@pytest.mark.parametrize(
    "arguments",
    [
        ["explain", "--output", "~/a.png", "a.png"],
        ["transcribe", "--overwrite", "--speak", "~/a.wav", "a.wav"],
        ["evaluate", "--source", "a.wav", "--reference", "a.wav", "--output", "~/a.wav"],
    ],
)
def test_an_output_never_replaces_its_input(arguments, command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "a.wav"):
        (tmp_path / name).write_text("precious")
    with pytest.raises(SystemExit, match="name another"):
        command(*arguments)
