"""A row that an export calls `ok` is one that the pipeline would treat as the graph does."""

import copy
import random

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.support import lines, shared
from zoo.data.audio.read import read_audio
from zoo.data.batches import pad
from zoo.export.graph import base, caveats, sentences
from zoo.inference.speech.vad import FRAME
from zoo.inference.speech.windows import LONG_PAUSE, WindowCutter
from zoo.inference.text.documents import Document, Line

BITS = """dog runs. Runs. Mr. J. I. etc. e.g. No. 3. 3.5 1999. Paris. me. "Why?" ( ) " ' . , ; : ! ?
... a) 1) • - The He % 5% $5 a.m. U.S. Yahoo! the Smith é “ ” am Inc. /a & 好。 Jan. p. -- # + x
%s {n} <b> *it* a_b `x` m² 👍 a.md www.a &amp; @me"""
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
