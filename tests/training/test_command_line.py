"""A recipe drops none of its flags, and writes over none of its inputs."""

from pathlib import Path

import pytest
from absl import flags

from tests.support import python
from zoo import ZooError
from zoo.training.recipe.command_line import check_inputs_survive, read_command_line


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run/checkpoints/step-1").mkdir(parents=True)
    texts = {
        "base.txt": "# A comment.\n--train=a\n\n--clean\n--import=x\n--valid=u\n--valid=v\n",
        "child.txt": "--train=b\n--flagfile=base.txt\n",
        "twice.txt": "--train=a\n--train=b\n",
        "loop.txt": "--flagfile=loop.txt\n",
        "run/flags.txt": "--seed=0\n--train=a\n",
    }
    for name in ("README.md", "sentencepiece.model", "pairs.tsv", "checkpoints/step-1/x.tsv"):
        texts[f"run/{name}"] = ""
    texts["run/config.json"] = texts["run/checkpoints/step-1/config.json"] = "{}"
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("link.tsv").symlink_to("run/README.md")


def parse(line):
    known = flags.FlagValues()
    for name in ("train", "prefix", "init_from", "vocabulary", "seed"):
        flags.DEFINE_string(name, None, "", flag_values=known, short_name=name[0])
    flags.DEFINE_bool("clean", False, "", flag_values=known)
    for name in ("import", "valid"):
        flags.DEFINE_multi_string(name, None, "", flag_values=known)
    command_line = read_command_line(line.split(), known)
    known(["recipe", *command_line.arguments])
    check_inputs_survive(known, command_line.flagfiles, Path("run"))
    return known.flag_values_dict()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--flagfile=base.txt --train b --noclean", {"train": "b", "clean": False}),
        ("--train=b --flagfile base.txt", {"train": "b", "clean": True}),
        ("--flagfile=child.txt", {"train": "b", "clean": True}),
        ("--flagfile=base.txt --import y --import=z", {"import": ["x", "y", "z"]}),
        ("--flagfile=child.txt", {"valid": ["u", "v"]}),
        ("--valid y --flagfile=child.txt --valid=z", {"valid": ["y", "z"]}),
        ("--prefix --train --train a", {"prefix": "--train", "train": "a"}),
        ("--train run/pairs.tsv --prefix run", {"train": "run/pairs.tsv"}),
        ("--flagfile run/flags.txt", {"train": "a"}),
    ],
)
def test_what_has_one_meaning_is_taken(line, expected):
    found = parse(line)
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--train a --train=b", "--train is given twice in the command line"),
        ("-train a -t b", "--train is given twice"),
        ("--clean --noclean", "--clean is given twice"),
        ("--flagfile=twice.txt", "--train is given twice in twice.txt"),
        ("--flagfile=base.txt --flagfile=run/flags.txt", "in base.txt and in run/flags.txt"),
        ("--flagfile=loop.txt", "loop.txt includes itself"),
        ("--train a.en,run/README.md", "same file as an input .--train run/README.md"),
        ("--valid a --valid en-de:run/README.md,b", "input .--valid run/README.md"),
        ("--train link.tsv", "input .--train link.tsv"),
        ("--train run/checkpoints/step-1/x.tsv", "input .--train run/checkpoints"),
        ("--vocabulary run/sentencepiece.model", "input .--vocabulary"),
        ("--init_from ./run/", "input .--init_from"),
        ("--init_from run/checkpoints/step-1", "input .--init_from"),
    ],
)
def test_the_rest_is_refused(line, message):
    with pytest.raises(ZooError, match=message):
        parse(line)


def test_a_flagfile_that_a_person_wrote_is_not_replaced():
    Path("run/flags.txt").write_text("# Why this seed.\n--seed=0\n")
    with pytest.raises(ZooError, match=r"input \(--flagfile"):
        parse("--flagfile=run/flags.txt")


def test_a_recipe_refuses_in_one_line(tmp_path):
    given = ["--train", tmp_path / "run/README.md", "--output_dir", tmp_path / "run", "--overwrite"]
    result = python("recipes/classification.py", *given, KERAS_BACKEND="jax")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "is the same file as an input" in line) == (1, True)
