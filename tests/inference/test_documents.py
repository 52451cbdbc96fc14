"""Every sentence is translated, and all that is not prose comes through."""

import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import zoo
from tests.inference.stand_in import StandIn
from tests.support import FORMATS, lines
from zoo.decoding.mask_predict import spurious_repeats
from zoo.inference.text.glossary import Glossary
from zoo.inference.text.markup import Marks
from zoo.inference.text.search import Searcher
from zoo.inference.text.sentences import fitting, sentence_spans

NOTICE = (
    "The vote is on Monday. Please bring your card.  The doors open at nine. Do not be late. "
    "Lunch is provided. We finish at five."
)


@pytest.mark.parametrize(
    "sentences",
    [
        ["See Fig. 3 for approx. five cases.", "Acme Inc. opened on Jan. 5.", "Mr. J. Smith sits!"],
        ['"We will win.', 'We are strong," he said.', '"Why?" she asked.', "(It rained.", "Yes.)"],
        ["Er kam am 3. Oktober, bzw. später.", "hello there.", "no capitals here."],
        ["<b>It is big.</b> 👍", "<i>See https://a.org/x.y?z=1.", "Go.</i>"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(sentences):
    marks = Marks()
    hidden = marks.hide(" ".join(sentences))
    assert [marks.show(hidden[a:b]) for a, b in sentence_spans(hidden, marks)] == sentences


def test_a_text_longer_than_the_splitters_window_is_split_alike_throughout():
    sentences = ["Mr. J. Smith sits on Jan. 5 in Rome.", "Why?", "See Fig. 3 here."] * 200
    text = " ".join(sentences)
    assert [text[a:b] for a, b in sentence_spans(text)] == sentences


@pytest.mark.parametrize("seed", range(5))
def test_pieces_fit_and_lose_nothing(seed):
    words = ["dog", "runs.", "Mr.", "red,", "x" * 40, "Why?", '"No."', "3.5", "好。", "\n"]
    text = " ".join(np.random.default_rng(seed).choice(words, 200))
    spans = [x for y in sentence_spans(text) for x in fitting(text, y, lambda x: len(x) <= 12)]
    assert all(0 < end - start <= 12 for start, end in spans)
    assert "".join(text[a:b] for a, b in spans).replace(" ", "").replace("\n", "") == "".join(
        text.split()
    )


def test_a_paragraph_is_its_sentences_with_their_spacing(t5):
    parts = re.split(r"(?<=\.)( +)", NOTICE)
    parts[::2] = t5(parts[::2])
    assert t5(NOTICE) == t5(f"translate English to German: {NOTICE}", prefix="") == "".join(parts)
    assert t5(NOTICE, split="none") != t5(NOTICE)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("The dose must be < 5 mg.", "Die Dosis muss < 5 mg sein."),
        ("Hello {name}, click <b>Save</b> 👍", "Hallo {name}, klicken Sie auf <b>Speichern</b> 👍"),
        ("Our guests are 王伟 and Łukasz.", "Unsere Gäste sind 王伟 und Łukasz."),
        ("You have %d new messages from %s.", "Sie haben %d neue Nachrichten von %s."),
        (
            "Please visit https://a.org/?x=1&lang=en.",
            "Bitte besuchen Sie https://a.org/?x=1&lang=en.",
        ),
        ("- The *red* car costs ${x}.", "- Das *rote* Auto kostet ${x}."),
        (
            "<p>The room is 10 m².</p><p>Thank you!</p>",
            "<p>Das Zimmer ist 10 m².</p><p>Vielen Dank!</p>",
        ),
        ("| `x` | --- |", "| `x` | --- |"),
    ],
)
def test_what_is_not_prose_comes_through_in_its_place(t5, source, expected):
    assert t5(source) == expected


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        (
            "The area is 10<sup>2</sup> and CO<sub>2</sub> is high.",
            ["10<sup>2</sup>", "CO<sub>2</sub>"],
        ),
        ('<a href="/a">Home</a><a href="/b">Contact</a>', ['</a><a href="/b">Kontakt</a>']),
        ("Progress is %d%% in C:\\new\\table.txt now.", ["%d%%", "C:\\new\\table.txt"]),
        ("{n, plural, one {# house} other {# houses}}", ["{n, plural, one {# Haus} other {# "]),
        ("house\tgarden\tdog", ["Haus\tGarten\tHund"]),
        ("It costs 5&nbsp;&euro; for 10&nbsp;minutes.", ["5&nbsp;&euro;", "10&nbsp;Minuten"]),
        ("---\ntitle: My house\n---\n  Thank you!", ["---\ntitle: My house\n---\n  Vielen Dank!"]),
        (
            'Thank you! <a class="big red"\n style="color: red">Thank you!</a>',
            ['"big red"\n style="color: red">Vielen'],
        ),
        ("A " + "<b>" * 500 + "dog runs.", ["<b>" * 50]),
    ],
    ids=range(9),
)
def test_odd_markup_is_neither_fused_nor_translated(t5, source, kept):
    assert [x for x in kept if x not in t5(source)] == []


@pytest.mark.parametrize("name", ["multi30k-en-de", "multi30k-en-de-nat", "litert"])
def test_any_model_keeps_each_mark_once_and_its_tags_paired(name, translator):
    names = {"multi30k-en-de": None, "litert": FORMATS / "version-2/litert"}
    model = zoo.load(path) if (path := names.get(name, name)) else translator
    random, texts = np.random.default_rng(0), []
    kept = ["{x}", "%s", "`a b`", "👍", "王伟", "a@b.org", "<img/>", "<br/>", "\U000f0000"]
    for _ in range(60):
        words = list(random.choice(["a", "dog", "runs.", "Two", "men,", "red", "A", "sits."], 9))
        for mark in kept:
            words.insert(random.integers(len(words) + 1), mark)
        a, b, c, d, e, f = np.sort(random.integers(len(words) + 1, size=6))
        tags = {"</u>": f, "<u>": e, "</b>": d, "</i>": c, "<i>": b, "<b>": a}
        for tag, at in tags.items():
            words.insert(at, tag)
        texts.append(" ".join(words))
    for source, (best, *_) in zip(texts, model.search(texts), strict=True):
        assert [best.text.count(mark) for mark in kept] == [1] * len(kept), source
        assert ET.fromstring(f"<p>{best.text}</p>").find("b/i") is not None, source


def test_tags_survive_an_empty_output(translator):
    found, warnings = StandIn(translator, lambda text: "").translate("A <b>dog</b> runs.")
    assert found == "<b></b>"
    assert "left out" in warnings[0]


def test_an_unknown_token_is_marked_and_warned_of(t5):
    ((found,),) = t5.search("Open the door!", raw=True)
    assert found.text == "\u2047ffnen Sie die Tür!"
    assert "cannot write" in found.warnings[0]


def test_a_parallel_model_keeps_the_repeats_of_its_source():
    source = np.array([[5, 7, 7, 4, 4, 8, 8, 6, 2, 0, 0]], "int32")
    tokens = np.array([[[5, 5, 7, 7, 7, 4, 9, 9, 6]]], "int32")  # 9 translates 8.
    surplus = np.asarray(spurious_repeats(tokens, tokens > 0, source, 0))
    assert tokens[~surplus].tolist() == [5, 7, 7, 4, 9, 9, 6]
    assert "77" in zoo.load("multi30k-en-de-nat")("A man wearing number 77.")


def test_a_number_that_is_lost_or_cut_is_reported():
    texts = [f"A man wearing number {x}." for x in (22, 77, 99, 1000)]
    for text, (found,) in zip(texts, zoo.load("multi30k-en-de-ctc").search(texts), strict=True):
        assert text.split()[-1][:-1] in found.text or found.warnings, found.text


def test_what_stands_in_for_a_placeholder_is_not_reported_lost(t5):
    ((found,),) = t5.search("You have %d new messages from %s.")
    assert found.text == "Sie haben %d neue Nachrichten von %s."
    assert found.warnings == ()


def test_restored_markup_does_not_hide_a_loss(t5, monkeypatch):
    search = Searcher.__call__

    def stopping_early(self, requests):
        return [[x._replace(text="Die Halle.") for x in row] for row in search(self, requests)]

    monkeypatch.setattr(Searcher, "__call__", stopping_early)
    link = '<a href="https://example.org/2024/halls/345/seating-plan.html">'
    text = f"The {link}hall</a> has seats for 345 guests, and all of them can see the whole stage."
    ((found,),) = t5.search(text)
    assert link in found.text
    assert found.warnings == (
        "the model seems to have left out much of sentence 1",
        "the model seems to have lost or changed '345'",
    )


def test_a_glossary_forces_each_term(t5, translator, tmp_path):
    (tmp_path / "terms.csv").write_text(
        "Source;Target\r\ndog;Köter\r\nred car;Öko-Mobil\r\nIT;EDV\r\n"
    )
    for model in (t5, translator):
        output = model("A Dog sees it in the red car.", glossary=tmp_path / "terms.csv")
        assert [output.count(x) for x in ("Köter", "Öko-Mobil", "EDV", "Hund")] == [1, 1, 0, 0]


def test_a_term_with_two_targets_is_named(tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\tHund\ndog\tKöter\n")
    with pytest.raises(zoo.ZooError, match=r"terms\.tsv:2: 'dog' is already 'Hund'"):
        Glossary(tmp_path / "terms.tsv")


def test_a_ban_changes_only_the_lines_that_break_it(translator):
    texts = ["A man rides a bicycle.", "A cyclist sleeps.", "Two dogs run."]
    free, bound = translator(texts), translator(texts, ban=["fahrrad", "Hund"])
    assert "Fahrrad" in free[0]
    assert not re.search(r"\bFahrrad\b", bound[0])
    assert bound[1:] == free[1:]


def test_a_long_text_gets_one_bounded_summary(t5):
    article = " ".join(lines("data/wmt14/newstest2014.en")[:70])
    ((found,),) = t5.search(article, prefix="summarize:", max_length=40)
    assert 10 < len(t5.tokenizer.encode(found.text)) <= 40
    assert "parts were summarised" in found.warnings[0]


def test_an_instruction_is_never_split(t5):
    with pytest.raises(zoo.ZooError, match=r"line 2 has \d+ tokens, over the model's"):
        t5(["", "Is it so? " * 300], prefix="")
