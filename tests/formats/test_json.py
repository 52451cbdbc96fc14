import json
import random

import pytest

from tests.formats.support import marked, translate
from zoo import ZooError
from zoo.inference.formats import json as json_format
from zoo.inference.formats.base import Context

SAMPLE = """{
\t"a label" :  "Save a draft",  // a comment with "a string"
\t"a label": "Start again",
\t"data": [1.50, 1e999, null, {"all": ["A cat", "2024-01-01"]}] /* a cat */
}"""


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_string_values_change_and_duplicate_keys_both_stay(bom, newline):
    source = bom + SAMPLE.replace("\n", newline)
    expected = source
    for value in ("Save a draft", "Start again", "A cat"):
        expected = expected.replace(value, marked(value))
    assert translate(source, "json") == (expected.encode(), [], [])
    assert translate(source, "json", lambda text: text).content == source.encode()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("x", x) for x in ["https://a.example/a", "a@example.org", "img/a.png", "1.2.3-beta"]),
        *(("x", x) for x in ["2024-01-01 10:00 UTC", "YYYY-MM-DD HH:mm", "%b %d, %Y", "#aabbcc"]),
        *(("x", x) for x in ["rgba(0, 0, 0, 0.5)", "user_name", "userName", "my-app", "en-CA"]),
        *(("x", x) for x in ["{name}", "{{a}} / {{b}}", "false", "pandas >=2.1", "^(a|an)$"]),
        ("type", "array"),
        ("backgroundColor", "black"),
        ("command", "make all"),
    ],
)
def test_a_value_that_is_not_prose_stays(key, value):
    source = json.dumps({key: value})
    assert translate(source, "json", lambda text: "Changed").content == source.encode()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("x", x) for x in ["Save", "day", "OK", "E-mail", "Loading…", "{n} days", "保存"]),
        *(("x", x) for x in ["{n, plural, one {day} other {days}}", "<b>Save</b>", "Yes/No"]),
        ("type", "Type"),
        ("format", "is invalid"),
        ("run", "Run all"),
    ],
)
def test_a_label_is_translated(key, value):
    result = translate(json.dumps({key: value}), "json", lambda text: "Changed")
    assert json.loads(result.content) == {key: "Changed"}


@pytest.mark.parametrize("seed", range(10))
def test_whatever_the_model_writes_is_read_back_as_that_string(seed):
    draw = random.Random(seed)
    signs = ['"', "\\", "\n", "\t", "}", ",", ":", "//", "/*", "é", "😀", "\u2028", "\\u00"]
    text = "x" + "".join(draw.choices(signs, k=20)) + "x"
    source = json.dumps({"a": ["Café open", 1], "b": "A dog"}, ensure_ascii=seed % 2)
    result = translate(source, "json", lambda _: text)
    assert json.loads(result.content) == {"a": [text, 1], "b": text}
    assert result.content.isascii() == source.isascii()


def test_escapes_are_written_as_the_source_wrote_them():
    source = r'["É \u003cb\u003ecat\u003c\/b\u003e sat \ud800 \u0000"]'
    assert translate(source, "json").content.decode() == marked(source)


def test_a_terminals_colour_codes_stay_around_translated_text():
    result = translate(json.dumps(["\x1b[32mSave\x1b[0m"]), "json", str.upper)
    assert json.loads(result.content) == ["\x1b[32mSAVE\x1b[0m"]


def test_placeholders_that_take_their_values_in_order_may_not_swap():
    source = '["%s follows %s"]'
    result = translate(source, "json", lambda text: " ".join(text.split()[::-1]))
    assert (result.content.decode(), len(result.untranslated)) == (source, 1)


def test_the_model_never_sees_the_placeholders_of_other_frameworks(translator):
    kept = ["$t(app.name)", "$USER$", ":attribute", "@:common.park", "%.2f"]
    source = json.dumps([f"A dog runs to {x} today." for x in kept]).encode()
    result = json.loads(translator.translate_file(source, format="json").content)
    assert all(x in text and "Hund" in text for x, text in zip(kept, result, strict=True))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{\n"a": "b"\n"c": 1}', "file:3: not valid JSON"),
        ('\n["a', "file:2: not valid JSON"),
        ("[1] /* a", "file:1: not valid JSON"),
        ("", "file:1: not valid JSON"),
        ("\n" + "[" * 100_000, "file:2: nested over 200"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_line(source, message):
    with pytest.raises(ZooError, match=message):
        translate(source, "json")


def test_the_structure_tells_keys_and_types_apart():
    sources = [b'{"a": "b"}', b'{"c": "b"}', b'{"a": 1}', b'{"a": ["b"]}', b'[["a", "b"]]']
    shapes = {repr(json_format.parse(x, Context("file", "json")).structure()) for x in sources}
    assert len(shapes) == len(sources)
