"""No flag's value is dropped, and no output of a command is one of its inputs."""

import argparse
import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import zoo
from zoo import cli
from zoo.cli import guard
from zoo.inference.drawing import check_output
from zoo.pretrained.catalogue import BUNDLED

TESTS = Path(__file__).parents[1]
CONTENT = "A dog runs.\n"
FILES = ["a", "b", "a,b", "a.txt", "a.png", "a.wav", "v.onnx", "v.onnx.json", "blocks.py"]
FILES += ["model/config.json", "model/model.safetensors", "model/scores.txt"]


def verbs():
    (action,) = (x for x in cli.make_parser()._actions if x.nargs == argparse.PARSER)
    return action.choices


def refusal(parser, arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        parser.parse_args(arguments)
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("verb", verbs())
def test_every_flag_of_one_value_is_refused_the_second_time(verb, capsys):
    repeatable = ("help", "ban", "modules", "models", "ensemble", "reference", "metric")
    parser = cli.make_parser()
    for action in verbs()[verb]._actions:
        if action.option_strings and action.dest not in repeatable:
            value = [] if action.nargs == 0 else [str(next(iter(action.choices or [1])))]
            first, last = action.option_strings[0], action.option_strings[-1]
            line = refusal(parser, [verb, first, *value, last, *value], capsys)
            assert first in line
            assert "given more than once" in line


def test_ban_and_import_keep_every_value_and_a_parser_can_be_used_again():
    parser = cli.make_parser()
    given = shlex.split("translate --ban a --import x --model m --ban=b --import y -- --model")
    for _ in range(2):
        found = parser.parse_args(given)
        assert (found.ban, found.modules, found.text) == (["a", "b"], ["x", "y"], ["--model"])


def test_flags_that_set_one_value_exclude_each_other(capsys):
    parser = type(cli.make_parser())()
    parser.add_argument("--merge", action=argparse.BooleanOptionalAction)
    parser.add_argument("--hot", dest="heat", action="store_const", const="hot")
    parser.add_argument("--cold", dest="heat", action="store_const", const="cold")
    assert vars(parser.parse_args(["--no-merge", "--hot"])) == {"merge": False, "heat": "hot"}
    assert "more than once" in refusal(parser, ["--merge", "--no-merge"], capsys)
    assert "--cold: not allowed with argument --hot" in refusal(parser, ["--hot", "--cold"], capsys)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("model").mkdir()
    for name in FILES:
        Path(name).write_text(CONTENT)
    Path("soft").symlink_to("a")
    Path("hard").hardlink_to("a")


@contextlib.contextmanager
def redirected(line):
    """The arguments of a shell's line, with the standard streams that its `<` and `>>` set."""
    words = shlex.split(line)
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        for sign, stream, mode in (("<", "stdin", "r"), (">>", "stdout", "a")):
            if sign in words:
                at = words.index(sign)
                patch.setattr(sys, stream, stack.enter_context(Path(words[at + 1]).open(mode)))
                del words[at : at + 2]
        yield words


@pytest.mark.parametrize(
    "line",
    [
        "translate --input a >> a",
        "translate --input soft >> hard",
        "translate < a >> a",
        "translate --input - < a >> a",
        "generate --chat < a >> a",
        "translate --input b --draft_file a >> a",
        "translate --glossary ~/a Hello >> a",
        "translate --import blocks.py Hello >> blocks.py",
        "translate --import blocks Hello >> blocks.py",
        "translate --model model Hello >> model/config.json",
        "translate --draft model Hello >> model/model.safetensors",
        "translate --rerank model Hello >> model/config.json",
        "translate --ensemble other --ensemble model Hello >> model/config.json",
        "predict --model model < a >> a",
        "transcribe b a >> a",
        "transcribe - < a >> a",
        "transcribe a.txt --output_dir . --overwrite",
        "transcribe a.wav --speak a.wav --overwrite",
        "transcribe - --speak a.wav --overwrite < a.wav",
        "transcribe a --speak new.wav --voice v.onnx >> v.onnx.json",
        "detect a.png --output a.png",
        "detect - --output a.png < a.png",
        "detect b a.png >> a.png",
        "evaluate --source a --reference b --output soft",
        "evaluate --source b --reference a --output hard",
        "evaluate --data b --glossary a --output a",
        "evaluate --data b --baseline a --output a",
        "evaluate --source b --reference b --reference a --output a",
        "evaluate --data a,b --output a,b",
        "evaluate --data 'b, a' --output a",
        "evaluate --data a,b,a.txt --output a,b",
        "evaluate --hypotheses a --reference b >> a",
        "evaluate --model model --data a --output model/config.json",
        "explain a.png --output a.png",
        "explain --align --input b --gold a >> a",
        "explain --model model Hello --output model/config.json",
        "export --model model --output model/config.json",
        "train --import blocks.py translation >> blocks.py",
    ],
)
def test_an_output_that_is_an_input_is_refused_before_any_file_is_read(files, line):
    # No model or module here is sound, so any later refusal would have other words.
    with redirected(line) as arguments, pytest.raises(SystemExit, match="same file as an input"):
        cli.main(arguments)
    assert {Path(name).read_text() for name in FILES} == {CONTENT}


def test_two_outputs_may_not_be_one_file(files):
    with (
        redirected("evaluate --data b --output a >> hard") as arguments,
        pytest.raises(SystemExit, match="--output a is the same file as standard output"),
    ):
        cli.main(arguments)


@pytest.mark.parametrize(
    "line",
    [
        "translate --model mine --input a >> b",
        "translate --model mine < a >> b",
        "translate --model mine a < b >> b",  # With TEXT, standard input is not read.
        "translate --model mine a >> a",  # TEXT is no file's name.
        f"translate --model mine < {os.devnull} >> {os.devnull}",
        "translate --model mine --input a >> mine/scores.txt",
    ],
)
def test_other_redirections_still_work(files, line):
    shutil.copytree(BUNDLED / "multi30k-en-de", "mine")
    with redirected(line) as arguments:
        cli.main(arguments)
    output = line.split()[-1]
    added = Path(output).read_text("utf-8").removeprefix(CONTENT)
    assert len(added.splitlines()) == (0 if output == os.devnull else 1)


def test_a_real_redirection_ends_with_one_line_and_leaves_the_file(files):
    command = [sys.executable, "-c", "import zoo.cli; zoo.cli.main()", "translate"]
    with Path("a").open() as source, Path("a").open("a") as output:
        result = subprocess.run(
            command, stdin=source, stdout=output, stderr=subprocess.PIPE, text=True, check=False
        )
    assert (result.returncode, Path("a").read_text()) == (1, CONTENT)
    assert result.stderr == (
        "error: standard output is the same file as an input (standard input); "
        "name another output\n"
    )


@pytest.mark.parametrize(
    ("data", "output"), [("clips.tsv", "1-2.flac"), (".", "1-2.flac"), (".", "1.trans.txt")]
)
def test_the_files_that_speech_data_lists_are_inputs(files, command, data, output):
    soundfile.write("1-2.flac", np.zeros(16_000), 16_000)
    Path("clips.tsv").write_text("audio\ttext\n1-2.flac\tYES\n")
    Path("1.trans.txt").write_text("1-2 YES\n")
    before = Path(output).read_bytes()
    with pytest.raises(SystemExit, match="same file as an input"):
        command("evaluate", "--model", "an4", "--data", data, "--output", output)
    assert Path(output).read_bytes() == before


def test_python_calls_are_guarded_for_paths_and_open_files(files):
    with Path("a.png").open("rb") as picture, pytest.raises(zoo.ZooError, match="picture itself"):
        check_output(Path("a.png"), picture)
    with pytest.raises(zoo.ZooError, match="the recording itself"):
        zoo.load("an4").transcribe("a.wav", speak="~/a.wav")


def test_every_argument_that_names_a_file_is_known_to_the_guard():
    actions = [action for parser in verbs().values() for action in parser._actions]
    naming = {x.dest for x in actions if x.type is Path or x.metavar == "FILE"}
    assert naming <= {*guard.INPUTS, *guard.OUTPUTS} <= {x.dest for x in actions}


def test_every_file_of_every_kind_of_model_is_known_to_the_guard():
    folders = [*BUNDLED.iterdir(), *TESTS.glob("families/checkpoints/*")]
    folders += [x.parent for x in TESTS.glob("pretrained/formats/*/*/README.md")]
    unknown = {x.name for y in folders for x in set(y.iterdir()) - set(guard.model_files(str(y)))}
    assert unknown == {"outputs.json", "picture.png", "requirements.txt"}  # No model reads these.
