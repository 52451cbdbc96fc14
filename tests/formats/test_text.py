"""Plain text: wrapped paragraphs are translated whole, and the layout is kept."""

import random
import textwrap

import pytest

from tests.formats.support import translate

LETTER = """\
=========
A heading
=========

Department of Marine Biology and Coastal Affairs
12 Harbour Road
Galway

    We are glad to say that the parcel which you ordered last
March has now arrived.  Please call at any time and ask for
Anna at the desk.

  * a first item that is long enough to be wrapped over to
    another line
  * a second item
  1. a numbered item

> A quoted paragraph that was also wrapped by a program at
> about the same width.

  -a, --all    list all the entries, and also those that
               start with a dot
  $ cat a

Kind regards,
anna
"""


def done(source, *change):
    result = translate(source, "text", *change)
    assert result.untranslated == []
    return result.content.decode()


def sources(source):
    seen = []
    assert done(source, lambda text: seen.append(text) or text) == source
    return seen


def test_wrapped_lines_are_joined_and_short_ones_are_not():
    assert sources(LETTER) == [
        "A heading",
        "Department of Marine Biology and Coastal Affairs",
        "12 Harbour Road",
        "Galway",
        "We are glad to say that the parcel which you ordered last March has now arrived.  "
        "Please call at any time and ask for Anna at the desk.",
        "a first item that is long enough to be wrapped over to another line",
        "a second item",
        "a numbered item",
        "A quoted paragraph that was also wrapped by a program at about the same width.",
        "-a, --all\U00100000list all the entries, and also those that start with a dot",
        "Kind regards,",
        "anna",
    ]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_layout_is_kept(ending):
    source = "\ufeff" + LETTER.rstrip().replace("\n", ending)
    assert done(source) == source.replace("a", "ä").replace("$ cät ä", "$ cat a")


@pytest.mark.parametrize(
    "source",
    [
        "A brown dog runs along the beach with a red ball in its mouth.\n"
        "Two children are building a castle of sand near the water.\n",
        "The Curious Incident of the Dog in the Night-Time, Part One\n"
        "The Hundred-Year-Old Man Who Climbed Out of the Window\n",
        "Subject: the parcel that you ordered from us in the month of March\nFrom: the shop.\n",
    ],
)
def test_long_lines_that_stand_alone_are_not_joined(source):
    assert sources(source) == source.splitlines()


def test_an_underline_follows_its_heading():
    source = "====\nNews\n====\n\nUse\n---\nSum\n---\n\nEnd\n" + "-" * 40
    assert done(source, lambda text: text + "xx") == (
        "======\nNewsxx\n======\n\nUsexx\n-----\nSumxx\n-----\n\nEndxx\n" + "-" * 40
    )


@pytest.mark.parametrize("seed", range(50))
def test_a_paragraph_is_wrapped_as_textwrap_would(seed):
    chance = random.Random(seed)
    words = ["".join(chance.choices("abcde", k=chance.randint(2, 9))) for _ in range(60)]
    first, others = chance.choice([("", ""), ("    ", ""), (" - ", "   "), ("> ", "> ")])
    margins = {"initial_indent": first, "subsequent_indent": others}
    lines = textwrap.wrap(" ".join(words), chance.randint(35, 100), **margins)
    width = max(map(len, lines))
    expected = textwrap.fill(" ".join(words[::-1] * 2), width, **margins)
    assert done("\n".join(lines), lambda text: " ".join(text.split()[::-1] * 2)) == expected


def test_wrapping_makes_no_bullet_and_counts_wide_characters_twice():
    source = "one two three four five six seven\neight\n"
    assert done(source, lambda text: text.replace(" eight", " - acht")) == (
        "one two three four five six\nseven - acht\n"
    )
    assert done(source, lambda text: "犬" * 20) == "犬" * 16 + "\n" + "犬" * 4 + "\n"


def test_a_translation_that_would_become_a_bullet_is_named():
    result = translate("Yes\n\nNo\n", "text", lambda text: {"Yes": "Ja", "No": "- Nein"}[text])
    assert result.content == b"Ja\n\nNo\n"
    assert [message[:7] for message in result.untranslated] == ["file:3:"]
