"""Markdown: only prose changes, and every link still resolves."""

import collections
import html.parser
import random
import re
import urllib.parse

import pytest
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

from tests.formats.support import marked, translate
from tests.support import shared
from zoo import ZooError
from zoo.inference.formats.base import Context
from zoo.inference.formats.markdown import parse

COMMONMARK = MarkdownIt("commonmark")
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
INLINE = "[\U00100000-\U0010fffd]"  # what stands for markup in the text that a translator gets
SPECIAL = """* ** _ __ ` ``` ~~~ ~~ [ ] [x] [foo] ![a](b) [^1] <b> <!-- & &amp; \\ # ## - + 1. 2)
    > | --- === $x$ $$ ::: !!! {{x}} {#id} : ! ( ) " ' http://x.y :smile:""".split()  # noqa: SIM905


class Rendered(html.parser.HTMLParser):
    """A page's `tags` with their attributes, its `code`, and its `prose`."""

    def __init__(self, page):
        super().__init__()
        self.tags, self.code, self.prose, self._code_depth = [], [], "", 0
        self.feed(page)
        self.close()

    def handle_starttag(self, tag, attributes):
        kept = [(name, "" if name in ("alt", "title") else value) for name, value in attributes]
        self.tags.append(f"{tag} {kept}")
        self.prose += "".join(value or "" for name, value in attributes if name in ("alt", "title"))
        self._code_depth += tag in ("code", "pre", "script", "style", "textarea")

    def handle_endtag(self, tag):
        self.tags.append(f"/{tag}")
        self._code_depth -= tag in ("code", "pre", "script", "style", "textarea")

    def handle_data(self, data):
        if self._code_depth > 0:
            self.code.append(data)
        else:
            self.prose += "".join(data.split())


def spec_examples():
    spec = shared("data/commonmark/spec.txt").read_text("utf-8").replace("\u2192", "\t")
    examples = re.findall(r"(?ms)^`{32} example\n(.*?)^\.\n(.*?)^`{32}$", spec)
    assert len(examples) > 600
    return examples


def done(source, change=marked):
    result = translate(source, "markdown", change)
    assert result.untranslated == []
    return result.content.decode()


def sources(source):
    """What the translator is given, with @ for each piece of markup."""
    seen = []
    done(source, lambda text: seen.append(re.sub(INLINE, "@", text)) or text)
    return seen


def hostile(seed):
    """A translator that reverses each run of words, and scatters Markdown's signs among them."""
    chance = random.Random(seed)

    def scrambled(run):
        words = run[0].split()[::-1]
        for _ in range(chance.randint(1, 3)):
            words.insert(chance.randint(0, len(words)), chance.choice(SPECIAL))
        return "".join(word + chance.choice(["", " ", " "]) for word in words)

    return lambda text: re.sub(rf"(?:(?!{INLINE}).)+", scrambled, text)


def test_every_example_of_the_spec_keeps_its_html():
    def accented(text):
        return marked(text).replace("o", "ø")

    untranslated, letters = 0, collections.Counter()
    for source, page in spec_examples():
        result = translate(source, "markdown", accented)
        expected, found = Rendered(page), Rendered(COMMONMARK.render(result.content.decode()))
        assert (found.tags, found.code) == (expected.tags, expected.code), source
        plain = str.maketrans("äø", "ao", " \n")
        assert found.prose.translate(plain) == expected.prose.translate(plain), source
        untranslated += len(result.untranslated)
        letters.update(found.prose)
    assert untranslated == 0
    # What is not marked is addresses, which are shown as text.
    assert letters["ä"] + letters["ø"] > 15 * (letters["a"] + letters["o"]) > 0


def test_what_the_model_writes_never_becomes_markup():
    untranslated = changed = 0
    for seed, (source, page) in enumerate(spec_examples()):
        result = translate(source, "markdown", hostile(seed))
        expected, found = Rendered(page), Rendered(COMMONMARK.render(result.content.decode()))
        assert (found.tags, found.code) == (expected.tags, expected.code), source
        untranslated += len(result.untranslated)
        changed += result.content.decode() != source
    assert untranslated <= 2
    assert changed > 480


def test_a_translation_equal_to_its_source_changes_no_byte():
    for source, _ in spec_examples():
        content = source.replace("\n", "\r\n").encode()
        parsed = parse(content, Context("file", "markdown"))
        assert parsed.render([None] * len(parsed.pieces), print) == content
        assert parsed.render([piece.parts for piece in parsed.pieces], print) == content


@pytest.mark.parametrize("seed", range(40))
def test_words_and_markup_may_come_in_any_order(seed):
    chance = random.Random(seed)
    source = (
        "> 1. Some _very_ **bold** words, `code`, a [link](u 't'), an ![image](i),\n"
        ">    [more], <b>tags</b>, ~~old~~ text and <https://a.b> go here.\n\n"
        "One *cell* | `a\\|b` and [more]\n-|-\n\n## A *head* here\n\n[more]: /m\n"
    )
    written = []

    def shuffled(text):
        units = re.findall(rf"{INLINE}\w+{INLINE}|\S+", text) + chance.sample(SPECIAL, 4)
        chance.shuffle(units)
        written.append("".join(unit + chance.choice(["", " "]) for unit in units))
        return written[-1]

    found = Rendered(GITHUB.render(done(source, shuffled)).replace("del>", "s>"))
    expected = Rendered(GITHUB.render(source))
    assert sorted(found.tags) == sorted(expected.tags)
    assert sorted(found.code) == sorted(expected.code)
    meant = re.sub(rf"{INLINE}|\s", "", "".join(written)) + "https://a.b"
    assert sorted(found.prose.replace(" ", "")) == sorted(meant)


# Each ä is an a in the source.
@pytest.mark.parametrize(
    "expected",
    [
        '```bash title="~/.bashrc"\nalias a\n```\n\nä cät\n',
        "~~~~\n```\na\n~~~~\nä\n",
        "ä\n\n$$\na = b\n\n- a\n$$\n\nä $a + b$ änd $$ a $$ änd $`a`$.\n",
        "So thät\n$$\na\n- a\n$$\nänd so\n",
        "\\begin{align}\na &= b\n\\end{align}\n\nä \\(a_1\\) änd \\[optionäl\\]\n",
        "Päy $5 änd säve $10, or $5-$8 eäch.\n",
        "Päy $5 änd reäd `$PATH a`.\n",
        "- ä\n\n      a = 1\n\n  ä\n\n1. ä\n   ```\n   a\n   ```\n",
        '!!! warning\n    ä cät\n\n\n    ä\n\n        a = 1\n\n???+ danger "ä title"\n\n    ä\nä\n',
        '=== "ä täb"\n\n    ä cät\n\n    !!! warning inline end\n        ä\n',
        ":::warning\nä cät\n:::\n\n::: danger ä title\nä\n:::\n\n:::caution[ä title]\nä\n:::\n",
        "::: {.callout-warning}\nä\n:::\n\n:::{warning}\n:class: a\nä\n:::\n:::{math}\na\n:::\n",
        "/// warning | ä title\nä\n///\n",
        "ä cät.[^a] ä[^1]\n\n[^a]: ä note\n\n    änd more\n\n[^1]: bäd\n",
        "ä | bäd\n--- | :-:\nä `a\\|a` | ä \\| ä\n\n| ä | ä |\n|---|---|\n|   | ä |\n",
        "---\ntitle: a cat\ntags: [a]\n---\nä\n",
        '+++\ntitle = "a"\n+++\n\nä\n',
        "---\nä cät\n\n---\n",
        "- [ ] ä täsk\n- [x] ä täsk\n",
        "> [!WARNING]\n> ä cät\n\n> [!danger] ä title\n> ä cät\n",
        "![ä *cät*](a.png \"ä title\") änd [ä](a 'ä') [![ä](a)](a (ä))\n",
        '[ä][a]\n\n[a]: /a "ä title"\n[//]: # (a comment)\n',
        'ä <b class="a">cät</b>, <kbd>Tab</kbd>, <img src="a" alt="ä"> <!-- a --> ä\n',
        'ä <span translate="no">a *a*</span> ä\n',
        '> <div class="a">\n>   <p>ä cät</p>\n>   <pre>a\n>    a</pre>\n> </div>\n',
        "<details>\n<summary>ä cät</summary>\n\nä *cät*\n\n</details>\n",
        '<div translate="no">\n\na cat\n\n</div>\n\nä\n',
        "ä cät  \nä bät\\\nä rät<br>ä\n",
        "ä cät sät.\nThät is äll.\n",
        "# ä cät #\n\nä cät\n=====\n\n## 1. ä cät {#a}\n",
        "See https://a.org/a_a/__a__, <https://a.org> änd <a@a.org> :tada:\n",
        "ä {{ page.a }} änd [ä]({{ site.a }}/a), [ä][a.b], [[A page]]\n",
        "{% if a %}\nä cät\n{% endif %}\n\n{% highlight a %}\na\n\na\n{% endhighlight %}\n",
        "ä term\n: ä definition\n",
        "ä &lt;täg&gt; &copy; \\*stär\\*, snäke_cäse änd R&D\n",
        "1\\. ä cät. ä\n",
        "\ufeff# ä\r\n\r\n> ä  \r\n> ä\r\n\r\n```\r\na\r\n```\r\nä",
        "ä\r\r    a\r",
    ],
)
def test_only_prose_changes(expected):
    assert done(expected.replace("ä", "a")) == expected


def test_the_translator_gets_whole_sentences_of_plain_text():
    source = "> - Run `git\n>   add` with *great\n>   care* &amp; pay \\$5.[^1]\n"
    assert sources(source) == ["Run @ with @great care@ & pay $5.@"]
    assert sources("Pay $5 or $10 for $x$.") == ["Pay $5 or $10 for @."]


@pytest.mark.parametrize("hard_break", ["  \n", "\\\n"])
def test_a_sentence_may_run_over_a_hard_break(hard_break):
    source = f"> A sentence that is long enough to be broken{hard_break}> at last"
    assert sources(source) == ["A sentence that is long enough to be broken @at last"]
    assert done(source) == marked(source)


def test_a_wrapped_paragraph_is_wrapped_again_within_its_quote_and_list():
    source = "> 1. [ ] one two three four five six seven\r\n>    eight `nine\r\n>    ten`\r\n"
    assert done(source, lambda text: f"{text} {text[:-1]}- 1. # end") == (
        "> 1. [ ] one two three four five six seven\r\n"
        ">    eight `nine ten` one two three four\r\n"
        ">    five six seven eight - 1. # end\r\n"
    )


def test_a_reference_link_keeps_its_label():
    source = (
        "[a map], [a map][], ![a map], [`a`] and [to do].\n\n[a map]: /m\n[`a`]: /a\n[to do]: /t"
    )
    first_line = done(source).split("\n")[0]
    assert first_line == "[ä mäp][a map], [ä mäp][a map], ![ä mäp][a map], [`a`] änd [to do]."


def test_links_to_headings_still_resolve():
    source = (
        "[1](#a-cat), [2](#a-cat-1), [3][x], <a href='#caf%C3%A9-a'>4</a>, [5](#to-do)\n\n"
        "# A cat\n\n## A cat\n\nWhat's `a`?\n---\n\n"
        "# Café a\n\n# To do\n\n# Last\n\n[x]: #whats-a\n"
    )
    output = done(source)
    page = MarkdownIt().use(anchors_plugin).render(output)
    headings = re.findall(r"<h\d.*", page)
    fragments = [urllib.parse.unquote(x) for x in re.findall(r"href=.#([^'\"]+)", page)]
    targets = [next(i for i, x in enumerate(headings) if f'id="{y}"' in x) for y in fragments]
    assert targets == [0, 1, 2, 3, 4]
    assert output.endswith("# To do\n\n# Läst\n\n[x]: #whats-a\n")
    assert done(output, str.upper).count('id="a-cat"') == 1


def test_a_heading_that_would_take_anothers_link_is_named():
    source = "# Cat\n\n# Dog\n\n[x](#dog)\n"
    result = translate(source, "markdown", lambda text: text.replace("Cat", "Dog"))
    assert result.content.decode() == source
    assert [message[:7] for message in result.untranslated] == ["file:1:"]


def test_a_link_to_a_heading_of_another_page_gets_a_warning():
    (warning,) = translate("a\n\n[a](b.md#use) [a](https://a.b/c.md#d)", "markdown").warnings
    assert warning.startswith("file:3: the link to b.md#use will miss")


@pytest.mark.parametrize("kind", ["png", "svg+xml"])
def test_a_huge_data_url_is_kept(kind):
    url = f"data:image/{kind};base64,{'abc+' * 25_000}"
    assert done(f"a ![a cat]({url}) a") == f"ä ![ä cät]({url}) ä"


@pytest.mark.parametrize(
    ("source", "old", "new", "expected"),
    [
        ("_dog_ house", " house", "haus", "*dog*haus"),
        ('**"dog"** house', " house", "haus", '<strong>"dog"</strong>haus'),
        ("a *dog* runs", "dog", " Hund ", "a *Hund* runs"),
        ("May 1", "May 1", "1. Mai", "1\\. Mai"),
        ("# C sharp", "sharp", "#", "# C \\#"),
        ("see https://a.b", "see ", "siehe", "siehe https://a.b"),
        ("the https://a.b site", " site", "-Seite", "the https://a.b -Seite"),
        ('[x](u "dog")', "dog", 'ein "Hund"', '[x](u "ein \\"Hund\\"")'),
    ],
)
def test_markup_is_written_so_that_it_works_where_it_lands(source, old, new, expected):
    assert done(source, lambda text: text.replace(old, new)) == expected


@pytest.mark.parametrize(
    "other", ["# a *b*", "a b", "a *b* `c`", "a *b*\n\nc", "a [*b*](c)", "- a *b*", "a *b* $c$"]
)
def test_the_structure_tells_files_apart(other):
    def structure(text):
        return parse(text.encode(), Context("file", "markdown")).structure()

    assert structure("a *b*") == structure("_c_ d") != structure(other)


def test_deep_nesting_is_translated_or_refused():
    assert done("> " * 40 + "a") == "> " * 40 + "ä"
    with pytest.raises(ZooError, match="file:2: quotes and lists are nested too deeply"):
        translate("\n" + "> " * 200 + "a", "markdown")
    with pytest.raises(ZooError, match="file:1: images are nested"):
        translate("![" * 300 + "a" + "](b)" * 300, "markdown")


def test_the_command_translates_a_page(command, tmp_path):
    (path := tmp_path / "page.md").write_text(
        "# A dog runs.\n\n```\nA dog\n```\n\n- A **dog** runs.\n"
    )
    output = command("translate", "--model", "multi30k-en-de", "--input", path)
    assert output == "# Ein Hund rennt.\n\n```\nA dog\n```\n\n- Ein **Hund** rennt.\n"
