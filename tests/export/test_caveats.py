"""A row that an export calls `ok` is one that the pipeline would treat as the graph does."""

import copy
import random
import types

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.support import lines, shared
from zoo.data.audio.read import read_audio
from zoo.data.batches import pad
from zoo.data.processors.text import TASK_PREFIX
from zoo.export.graph import base, caveats, sentences
from zoo.inference.speech.vad import FRAME
from zoo.inference.speech.windows import LONG_PAUSE, WindowCutter
from zoo.inference.text.capitals import is_in_capitals
from zoo.inference.text.documents import Document, Line
from zoo.inference.text.quantities import Languages, losses

BITS = """dog runs. Runs. Mr. J. I. etc. e.g. No. 3. 3.5 1999. Paris. me. "Why?" ( ) " ' . , ; : ! ?
... a) 1) • - The He % 5% $5 a.m. U.S. Yahoo! the Smith é “ ” am Inc. /a & 好。 Jan. p. -- # + x
%s {n} <b> *it* a_b `x` m² 👍 a.md www.a &amp; @me"""
QUANTITY_BITS = """3 3 25 000 500 1,500 1.500 3.5 3,5 2.50 11:15 11.15 08 1990s ३ -5 pm Uhr
three drei ten $ € £ % ° °C Grad degrees Celsius m km miles Meilen feet Meter million billion
Billionen Milliarden dollars per cent of to years Jahre square
DOG RUNS NATO iPHONE A é . , ( / '"""
SPACES = [" "] * 12 + ["", "  ", "\n", "\n\n", "\r\n", "\t", "\xa0", " \n ", "\u2028"]


def generated():
    chance, bits = random.Random(0), BITS.split()
    parts = (
        [chance.choice(x) for x in (SPACES, bits) * chance.randint(1, 5)] for _ in range(20_000)
    )
    return ["".join(x) + chance.choice(SPACES) for x in parts]


def news_paragraphs():
    news = lines("data/wmt14/newstest2014.en")
    return [" ".join(news[i : i + 2]) for i in range(0, len(news), 2)]


@pytest.mark.parametrize(("make", "least_ok"), [(generated, 0.05), (news_paragraphs, 0.85)])
def test_a_text_with_no_caveat_is_cut_as_the_pipeline_cuts_it(make, least_ok, translator):
    processor, texts = copy.copy(translator.stored.processor), make()
    processor.room, processor.can_encode = (
        1000,
        lambda text: True,
    )  # Those have statuses of their own.
    is_ok = caveats.of_text(processor, "en", tf.constant(texts)).numpy() == b"ok"
    assert is_ok.mean() > least_ok
    texts = [text for text, ok in zip(texts, is_ok, strict=True) if ok]

    (pieces,), join = sentences.split(tf.constant(texts))
    reply = {"text": "[" + pieces + "]", "score": tf.zeros(tf.shape(pieces))}
    found = join(reply | {"status": tf.fill(tf.shape(pieces), "ok")})["text"].numpy()
    for text, bracketed in zip(texts, found, strict=True):
        document = Document(Line(1, text, processor, []), None)
        parts = zip(document.sentences, document.gaps[1:], strict=True)
        assert bracketed.decode() == document.gaps[0] + "".join(
            f"[{x.source}]{y}" for x, y in parts
        )


def statuses(pairs, languages=("en", "de"), **options):
    processor = types.SimpleNamespace(
        is_prose=True, instruction=None, language=languages[0], target_language=languages[1]
    )
    # A server's batch has no fixed size.
    function = tf.function(
        lambda *texts: caveats.of_sentences(processor, *texts, **options),
        input_signature=[tf.TensorSpec([None], tf.string)] * 2,
        autograph=False,
    )
    return [x.decode() for x in function(*map(list, zip(*pairs, strict=True))).numpy()]


def news_pairs():
    sides = (lines(f"data/wmt14/newstest2014.{language}") for language in ("en", "de"))
    return list(zip(*sides, strict=True))


def generated_pairs():
    """Each output is its source with a few changes, so that many pairs come close to passing."""
    chance, bits = random.Random(0), QUANTITY_BITS.split()

    def bit():
        return chance.choice(bits) + chance.choice([" ", " ", " ", "", "-", "\xa0"])

    pairs = []
    for _ in range(3000):
        source = [bit() for _ in range(chance.randint(1, 5))]
        output = [bit() if chance.random() < 0.25 else x for x in source]
        if chance.random() < 0.3:
            chance.shuffle(output)
        pairs.append(("".join(source), "".join(output)))
    return pairs


@pytest.mark.parametrize(
    ("make", "languages", "any_languages", "least_ok"),
    [
        (news_pairs, ("en", "de"), False, 0.95),
        (generated_pairs, ("en", "de"), False, 0.4),
        (generated_pairs, ("en", None), False, 0.4),
        (generated_pairs, ("de", "en"), True, 0.4),
    ],
)
def test_a_sentence_with_no_caveat_is_neither_recased_nor_searched_again(
    make, languages, any_languages, least_ok
):
    pairs = make()
    found = statuses(pairs, languages, any_languages=any_languages)
    passed = [pair for pair, status in zip(pairs, found, strict=True) if status == base.OK]
    assert len(passed) > least_ok * len(pairs)
    assert [x for x in passed if is_in_capitals(x[0]) or losses(*x, Languages(*languages))] == []


def test_only_the_rows_at_fault_get_a_caveat():
    expected = {
        ("It costs $1,500.25.", "Es kostet 1.500,25 Dollar."): base.OK,
        ("3 men run 10,000 miles.", "Drei Männer laufen 10 000 Meilen."): base.OK,
        ("NATO has 32 members.", "Die NATO hat 32 Mitglieder."): base.OK,
        ("It is 30", "Es ist 30"): base.OK,
        ("miles are long", "Kilometer sind lang"): base.OK,
        ("", ""): base.OK,
        (b"\xff 5", b"\xff"): base.OK,  # The reader has a status for it.
        ("A DOG RUNS 5 km.", "Ein DOGONS 5 km."): base.CAPITALS,
        ("Number 6094.", "Nummer 6950."): base.QUANTITY,
        ("It costs $25.", "Es kostet 25."): base.QUANTITY,
        ("It is ten feet high.", "Es ist zehn Meter hoch."): base.QUANTITY,
        ("It is -5.", "Es ist 5."): base.QUANTITY,
    }
    assert statuses(expected) == list(expected.values())


def test_a_raw_model_gets_no_caveat_but_for_a_row_that_asks_for_a_translation():
    processor = types.SimpleNamespace(is_prose=False, instruction=TASK_PREFIX)
    texts = ["A DOG RUNS.", "summarize: 25 dogs", "translate English to German: A DOG RUNS."]
    found = caveats.of_sentences(processor, tf.constant(texts), tf.constant([""] * 3))
    assert [x.decode() for x in found.numpy()] == [base.OK, base.OK, base.CAPITALS]


def test_a_clip_with_no_caveat_reaches_the_model_as_the_pipeline_gives_it():
    processor, noise = (
        zoo.load("an4").stored.processor,
        np.random.default_rng(0).normal(size=40_000),
    )
    most = processor.config.max_samples
    spoken = [read_audio(path) for path in sorted(shared("data/speech/an4/test").iterdir())]
    altered = [x / 300 for x in spoken[:20]] + [noise / 50]
    altered += [np.concatenate([x, noise / 10_000, x])[:most] for x in spoken[:20]]
    clips = [x.astype("float32") for x in spoken + altered]
    samples = pad(clips, (len(clips), most), 0, "float32")
    rows = base.Rows(samples, tf.constant(list(map(len, clips))), None)
    is_ok = caveats.of_audio(processor, rows, tf.zeros(len(clips))).numpy() == b"ok"
    assert is_ok[: len(spoken)].mean() > 0.9
    for clip in (clip for clip, ok in zip(clips, is_ok, strict=True) if ok):
        (window,) = WindowCutter(most // FRAME, LONG_PAUSE, True, True).push(clip, last=True)
        assert np.array_equal(window.samples, clip)
