"""`--clean` finds pairs in the wrong language, and leaves alone what it cannot judge."""

import codecs
import random
import string

import pytest

from tests.support import lines
from zoo import data
from zoo.data import screening
from zoo.data.corpus import Pair


@pytest.fixture(scope="module")
def texts():
    return {code: lines(f"data/multi30k/raw/test2016.{code}") for code in ("en", "de", "fr")}


def corpus(sources, targets):
    pairs = enumerate(zip(sources, targets, strict=False), start=1)
    return data.Corpus("a.tsv", [Pair(line, *pair) for line, pair in pairs])


def dropped(sources, targets):
    given = corpus(sources, targets)
    return sorted(pair.line for pair in set(given.pairs) - set(data.screen(given, True).pairs))


def test_german_targets_in_an_english_french_corpus_are_dropped(texts, caplog):
    found = dropped(texts["en"], texts["de"][:100] + texts["fr"][100:])
    assert set(found) <= set(range(1, 101))
    assert len(found) >= 98
    assert "another language than English to French; they are dropped" in caplog.text


def test_a_source_in_the_wrong_language_is_dropped_too(texts):
    assert dropped([texts["de"][1], *texts["en"][1:200]], texts["fr"]) == [1]


def test_without_clean_a_sample_is_checked_and_nothing_is_dropped(texts, caplog, monkeypatch):
    monkeypatch.setattr(screening, "_LANGUAGE_SAMPLE", 200)
    given = corpus(texts["en"], texts["fr"][:900] + texts["de"][900:])
    assert data.screen(given) is given
    assert "a.tsv:901: 20 of 200 sampled examples have a side in another language" in caplog.text


def test_languages_that_are_mixed_on_purpose_are_kept(texts, caplog):
    english, french, german = (texts[code][:200] for code in ("en", "fr", "de"))
    assert not dropped(english, french[:120] + german[120:])
    tagged = [f"<2{'fr' if i < 180 else 'de'}> {text}" for i, text in enumerate(english)]
    assert not dropped(tagged, french[:180] + german[180:])
    assert caplog.text.count("its languages are not checked") == 2


@pytest.mark.parametrize(
    "task",
    [
        lambda text: text[::-1],
        lambda text: codecs.encode(text, "rot13"),
        lambda text: "".join(random.Random(text).choices(string.ascii_lowercase, k=len(text))),
        lambda text: f"{len(text):05}" * (len(text) // 5),
    ],
    ids=["reversed", "cipher", "random", "digits"],
)
def test_a_task_with_no_natural_language_on_one_side_loses_nothing(texts, task):
    sources = texts["en"][:180] + texts["de"][180:200]
    assert not dropped(sources, map(task, sources))
