"""The documentation's Python examples run, its commands parse, and its links resolve."""

import functools
import itertools
import re
import shlex
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.export.serving import only_signatures
from tests.support import ROOT
from zoo import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARKDOWN = MarkdownIt().enable("table")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


# Each of these pages makes an export.
MARKS = dict.fromkeys(["layers.md", "your-own-layer.md", "serving.md"], pytest.mark.slow)
WITH_PYTHON = [
    pytest.param(x, id=x.name, marks=MARKS.get(x.name, ())) for x in PAGES if blocks(x, "python")
]


@pytest.mark.parametrize("page", WITH_PYTHON)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with only_signatures(
        "serving_default greedy" if page.name == "your-own-layer.md" else "serving_default"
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


def anchors(page):
    """The anchors that GitHub gives a page's headings. A repeated heading gets a number."""
    found = []
    for opening, inline in itertools.pairwise(MARKDOWN.parse(page.read_text("utf-8"))):
        if opening.type == "heading_open":
            title = "".join(token.content for token in inline.children)
            found.append(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"))
    return {f"{x}-{n}" if (n := found[:i].count(x)) else x for i, x in enumerate(found)}


def links(page):
    """Yields the address of each link and picture, outside code."""
    for block in MARKDOWN.parse(page.read_text("utf-8")):
        for token in block.children or ():
            if address := token.attrGet("href") or token.attrGet("src"):
                yield address


def test_relative_links_and_their_anchors_resolve():
    relative = [
        (page, urlsplit(address))
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for address in links(page)
        if not urlsplit(address).scheme
    ]
    assert len(relative) > 100
    anchors_of = functools.cache(anchors)
    broken = []
    for page, link in relative:
        target = page.parent / unquote(link.path) if link.path else page
        anchor = unquote(link.fragment)
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{page.name}: {link.geturl()}")
    assert broken == []
