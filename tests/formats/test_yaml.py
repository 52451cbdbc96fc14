import random

import pytest
import yaml

from tests.formats.support import marked, translate
from zoo import ZooError
from zoo.inference.formats import yaml as yaml_format
from zoo.inference.formats.base import Context

# Each "ä" is an "a" of prose.
EXPECTED = """%YAML 1.1
---
# a comment, with 😀 and é
a key:   Säve ä dräft   # a note
a key: 'It''s ä cät'
base: &base
  label: &label !!str "Stärt ägäin"
  list: [A cät, {a: A bät}, 2024-01-01, 1e3]
page:
  <<: *base
  again: *label
  url: https://a.example/a
  secret: !vault a cat
  literal: |+  # a header
    A cät
      sät.

  folded: >-
    A cät sät.

    A bät sät.
? [a cat]
: &name a key by alias
*name : false
...
---
- Läst päge"""


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_string_values_change(bom, newline):
    expected = bom + EXPECTED.replace("\n", newline)
    source = expected.replace("ä", "a")
    assert translate(source, "yaml") == (expected.encode(), [], [])
    assert translate(source, "yaml", lambda text: text).content == source.encode()


@pytest.mark.parametrize(
    "text",
    ["No", "null", "12", "1e3", "n", "2024-01-01", "a: b", "a #b", "*a", "- a", "[a]", "a, b"],
)
def test_a_plain_scalar_is_quoted_if_it_would_not_stay_that_string(text):
    result = translate("a: A dog\nb: [A dog]\n", "yaml", lambda _: text)
    assert yaml.safe_load(result.content) == {"a": text, "b": [text]}
    assert f'["{text}"]' in result.content.decode()


STYLES = [
    "A dog runs",
    "A dog\n    runs",
    "'A dog runs'",
    "'A dog\n    runs'",
    '"A dog runs\\n"',
    '"A dog\n    runs"',
    "|\n    A dog\n    runs",
    "|2-\n      A dog\n    runs",
    ">\n\n    A dog\n    runs\n",
    ">2+\n      A dog\n    runs\n\n",
]


@pytest.mark.parametrize("style", STYLES)
def test_whatever_the_model_writes_is_read_back_as_that_string(style):
    draw = random.Random(style)
    signs = [*"\"'\\#:-,[]{}&*|>%é\t", "\n", "\n\n", " ", " ", "  ", "---", "word ", " long" * 6]
    source = f"top:\n  a: {style}\n  b: 1\n"
    value = yaml.safe_load(source)["top"]["a"]
    for _ in range(60):
        text = "".join(draw.choices(signs, k=draw.randint(1, 25))).strip() or "x"
        result = translate(source, "yaml", lambda _, text=text: text)
        expected = value.replace(value.strip(), text)
        assert yaml.safe_load(result.content) == {"top": {"a": expected, "b": 1}}


def test_a_folded_paragraph_is_translated_whole_and_wrapped_again():
    source = "a: >\n" + "  A cat sat on a mat, and a bat sat on a hat, and that was that.\n" * 3
    result = translate(source, "yaml", lambda text: f"{marked(text)} {text.count(chr(10))}")
    assert yaml.safe_load(result.content)["a"] == marked(yaml.safe_load(source)["a"][:-1]) + " 0\n"
    assert max(map(len, result.content.decode().splitlines())) <= 64


def test_a_label_that_is_a_boolean_stays_with_a_warning():
    result = translate("a: 1\nb: Yes\n", "yaml", lambda _: "Ja")
    assert result.content == b"a: 1\nb: Yes\n"
    assert result.warnings[0].startswith("file:2: Yes is a boolean")


def test_aliases_are_not_expanded():
    levels = "".join(f"l{i}: &l{i} [*l{i - 1}, *l{i - 1}]\n" for i in range(1, 100))
    result = translate("l0: &l0 A cat\n" + levels, "yaml")
    assert result.content.decode() == "l0: &l0 A cät\n" + levels


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("é: é\nb: c: d\n", "file:2: not valid YAML"),
        ("a: 1\nb: \x07\n", "file:2: not valid YAML"),
        ("a: 1\nb: *c\n", r"file:2: the alias \*c has no anchor"),
        ("\n" + "[" * 201 + "]" * 201, "file:2: nested over 200"),
    ],
    ids=range(4),
)
def test_a_bad_file_is_refused_with_its_line(source, message):
    with pytest.raises(ZooError, match=message):
        translate(source, "yaml")


def test_the_structure_tells_keys_types_and_anchors_apart():
    sources = [b"a: b", b"c: b", b"a: no", b"a: [b]", b"a: &c b", b"a: b\n---\n"]
    shapes = {repr(yaml_format.parse(x, Context("file", "yaml")).structure()) for x in sources}
    assert len(shapes) == len(sources)
