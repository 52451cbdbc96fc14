"""HTML: whole sentences are translated, and all else stays byte for byte."""

import random
import re

import lxml.html
import pytest

from tests.formats.support import marked, translate
from zoo import ZooError
from zoo.inference.formats import html
from zoo.inference.formats.base import Context
from zoo.inference.text.markup import HIDDEN

SIGNS = {"word": "W", "point": "*", "open": "[", "close": "]", "wall": "|"}


def parsed(page):
    return html.parse(page.encode(), Context("file", "html", target_language="de"))


def pieces(page):
    """Each piece's text, with a sign for each inline element."""
    return [
        "".join(part if isinstance(part, str) else SIGNS[part.kind] for part in piece.parts)
        for piece in parsed(page).pieces
    ]


def translated(page, change=marked, **context):
    result = translate(page, "html", change, **context)
    assert not result.untranslated
    return result.content.decode()


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>A dog\r\n   runs <b>very\nfast</b>.\n</p>", ["A dog runs [very fast]."]),
        ("<P>One<P>Two<UL><LI>Three<LI>Four</UL>", ["One", "Two", "Three", "Four"]),
        ("chil&shy;dren play to<wbr>day at the caf&eacute;", ["children play today at the café"]),
        ("1 &lt; 2 &amp; a < b & c", ["1 < 2 & a < b & c"]),
        ("Run <code>ls <b>a</b></code> or <a href=x><kbd>q</kbd></a>.", ["Run W or W."]),
        ("A <svg><text>b</text></svg> c <math><mi>d</mi></math> e", ["A * c W e"]),
        ("<pre>a</pre><script>a<b>c</script><style>a{}</style><textarea>a</textarea>", []),
        ('Buy <span translate="no">Red Apple</span> now', ["Buy W now"]),
        ('<div class="x notranslate"><p>Kept</div>Free', ["Free"]),
        ("<p translate=NO>A <i translate=yes>dog</i> B <i translate>cat</i>", ["dog", "cat"]),
        ("<p translate=no>Kept<p>Free<li translate=no>Kept<li>Too", ["Free", "Too"]),
        ("<table><tr translate=no><td>Kept<tr><td translate=no>Kept<td>Free", ["Free"]),
        ("<a href=a>Home</a> | <a href=b>news</a><b><a>About</a></b>", ["Home", "news", "About"]),
        ("<span>Home</span><span>About</span>", ["Home", "About"]),
        ("<span>A </span><span>dog</span> <b>runs.</b>", ["[A ][dog] [runs.]"]),
        ("See <a>Paris</a>, <a>Rome</a> and <a>Bonn</a>.", ["See [Paris], [Rome] and [Bonn]."]),
        ("Main Street<br>London, and<br>\nmore", ["Main Street|London, and* more"]),
        ("H<sub>2</sub>O is water<sup>1</sup> too", ["HWO is water* too"]),
        ("The 1<sup>st</sup> dog", ["The 1st dog"]),
        ('<h1>Title<a href="#t">¶</a></h1>', ["Title"]),
        ("<a href=x><div>One</div>Two</a>", ["One", "Two"]),
        ("</div>A <b>dog</i> runs<div>", ["A *dog* runs"]),
        ('Text <a href="never closed', ["Text"]),
        ("---\ntitle: a\n---\n{% if a > b %}Hi {{ name }}!{% endif %}Bye", ["Hi W!", "Bye"]),
    ],
)
def test_the_pieces_are_whole_sentences_of_prose(page, expected):
    assert pieces(page) == expected
    assert translated(page, lambda text: text) == page
    assert translated(page, str.upper).count("<") <= page.count("<")


@pytest.mark.parametrize(
    "expected",
    [
        "\ufeff<!DOCTYPE html>\r\n<TITLE>ä &amp; b</TITLE>\r\n<P CLASS=a>ä\r\n  <B >ä</B >\r\n ä",
        '<img src=a.png alt=\'ä\' TITLE = "ä" data-title=a><input placeholder="ä" value=a>',
        '<meta name="description" content="ä"><meta name="author" content="a">',
        '<nav aria-label="ä">ä <a href="a" title="ä\nä">ä</a><!-- a --> ä</nav>',
        '<input type=submit value="ä"><input type=submit name=a value=a>',
        '<img translate=no alt=a><pre title="ä"><b title=a>a</b></pre>',
        "<td>ä&nbsp;&copy; &#8212; &lt;ä&gt;</td></tr></table>",
        "<p>ä <code>a</p><p>ä</p>",
        "<p>ä\r  ä\r</p>",
    ],
)
def test_only_prose_changes(expected):
    assert translated(expected.replace("ä", "a")) == expected


def test_what_the_model_writes_never_becomes_markup():
    written = "<script>\"x' &amp; --> </title>"
    page = translated("<title>a</title><p title=a>a<img alt='a'>", lambda _: written)
    tree = lxml.html.document_fromstring(page)
    assert tree.xpath("//text() | //@title | //@alt") == [written] * 4


def test_the_language_tags_follow_the_translation():
    page = "<html lang=en-GB><p lang='en'>a <q lang=fr>ça va</q><p lang=en translate=no>a"
    result = translate(page, "html")
    assert result.content.decode() == (
        "<html lang=\"de\"><p lang='de'>ä <q lang=fr>ça va</q><p lang=en translate=no>a"
    )
    assert result.warnings == ["file:1: <q> is marked as fr, so it was left as it is"]
    assert "lang=en-GB" in translated(page, target_language=None)


def test_a_page_marked_as_another_language_and_an_option_that_is_form_data_get_warnings():
    result = translate('<html lang="fr">\n<select><option>a<option value=b>a</select>', "html")
    assert [x[:26] for x in result.warnings] == [
        "file:1: the page is marked",
        "file:2: this <option> has ",
    ]


@pytest.mark.parametrize(
    ("head", "written"),
    [
        (b"<meta charset=ISO-8859-1>\x93", b"\x93\xe4&#259;"),
        (b'<meta http-equiv="Content-Type" content="text/html; charset=latin2">', b"\xe4\xe3"),
        (b'<?xml version="1.0" encoding="koi8-r"?>', b"&#228;&#259;"),
        (b"<meta charset=utf-8>", "äă".encode()),
        (b"<html>", b"&#228;&#259;"),  # With no charset, a browser would misread UTF-8.
        (b"<p>", "äă".encode()),
    ],
)
def test_the_output_is_in_the_pages_own_charset(head, written):
    result = translate(head + b"a", "html", lambda text: text.replace("a", "äă"))
    assert result.content == head.removesuffix(b"\x93") + written


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (b"\n<meta charset=klingon>", "file:2: unknown charset 'klingon'"),
        ("<meta charset=latin1>café".encode(), "file:1: declares the charset latin1 but holds"),
        (b"<meta charset=shift_jis>\x81", "file:1: is not in its declared charset"),
        (b"<p>\ncaf\xe9", "file:2: not UTF-8"),
        ("<p>a".encode("utf-16"), "file:1: not UTF-8 text but UTF-16"),
        (b"<div>\n" * 300, "file:257: elements are nested over 256 deep"),
    ],
)
def test_a_page_that_cannot_be_read_is_refused(page, message):
    with pytest.raises(ZooError, match=message):
        translate(page, "html")


@pytest.mark.parametrize("tag", ["div", "span"])
def test_the_deepest_page_that_is_allowed_is_translated(tag):
    page = f"<{tag}>a " * 256 + f"</{tag}>" * 256
    assert translated(page).count("ä") == 256


@pytest.mark.parametrize(
    "damaged",
    [
        "<p>x <a href=b>x</a> <code>x</code><p translate=no>x",
        "<p>x <a href=a></a>x <code>x</code><p translate=no>x",
        "<p>x <a href=a>x</a> <code>y</code><p translate=no>x",
        "<p>x <a href=a>x</a> <code>x</code><p translate=no>y",
        "<p>x <a href=a>x</a><p><code>x</code><p translate=no>x",
    ],
)
def test_the_structure_shows_damage_but_not_a_new_word_order(damaged):
    structure = parsed("<p>x <a href=a>x</a> <code>x</code><p translate=no>x").structure()
    assert parsed("<p><code>x</code> y <a href=a>y</a><p translate=no>x").structure() == structure
    assert parsed(damaged).structure() != structure


def test_a_translation_that_would_empty_a_link_is_named_and_left_out():
    def tags_last(text):
        return marked(re.sub(HIDDEN, "", text)) + "".join(re.findall(HIDDEN, text))

    result = translate("<p>a\n<p>a <a href=x>b</a> c", "html", tags_last)
    assert result.content.decode() == "<p>ä\n<p>a <a href=x>b</a> c"
    assert [x[:25] for x in result.untranslated] == ["file:2: left untranslated"]


def test_in_any_soup_of_tags_nothing_but_marked_letters_changes():
    names = ["p", "b", "i", "div", "li", "td", "table", "code", "span", "svg", "title", "select"]
    bits = [f"<{x}>" for x in names] + [f"</{x}>" for x in names] + ["a dog", "\n", "&amp;"] * 6
    bits += ["<br>", "<a href=a>", "</a>", "<!-- a -->", '<img alt="a">', "<i translate=no>"]
    generator = random.Random(0)
    changed = 0
    for _ in range(300):
        page = "".join(generator.choices(bits, k=12))
        output = translate(page, "html").content.decode()
        changed += output != page
        if "<title>" not in page:  # In a title, a tag is text, and so is escaped.
            assert output.replace("ä", "a").split() == page.split()
            assert not re.search("<ä|=ä|-- ä|ält|spän", output)
        assert translated(page, lambda text: text) == page
    assert changed > 200


def test_a_model_puts_tags_around_the_right_words(translator, tmp_path):
    page = '<p>A <b>dog</b>\n  runs.</p><img alt="A dog runs.">'
    (path := tmp_path / "page.HTML").write_text(page)
    tree = lxml.html.fromstring(translator.translate_file(path).content.decode())
    assert tree.text_content().split() == ["Ein", "Hund", "rennt."]
    assert tree.xpath("//b/text() | //@alt") == ["Hund", "Ein Hund rennt."]
