"""The documentation's Python examples run as written, and its commands parse."""

import re
import shlex

import pytest

from tests.export.serving import only_signatures
from tests.support import ROOT
from zoo import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


MARKS = {"layers.md": pytest.mark.slow, "serving.md": pytest.mark.slow}  # Each makes an export.
WITH_PYTHON = [
    pytest.param(x, id=x.name, marks=MARKS.get(x.name, ())) for x in PAGES if blocks(x, "python")
]


@pytest.mark.parametrize("page", WITH_PYTHON)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with only_signatures(
        "serving_default greedy" if page.name == "layers.md" else "serving_default"
    ):
        exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_the_files_that_a_page_names_exist(page):
    text = (ROOT / "docs" / page).read_text("utf-8")
    paths = re.findall(r"`((?:zoo|tests|recipes)/[\w./]*)`", text)
    assert len(paths) > 10
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_commands_use_flags_that_exist():
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    commands = re.findall(r"^zoo (.+?)(?: > .*)?$", text, re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        assert cli.make_parser().parse_args(shlex.split(command, comments=True)).run
