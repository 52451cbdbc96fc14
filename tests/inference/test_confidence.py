"""An output that the model is far less sure of than usual gets a warning."""

import dataclasses
import statistics

import pytest

import zoo
from tests.support import lines
from zoo.inference import Translator
from zoo.inference.text.confidence import measure_confidence

CAPTION, BEYOND = "A dog runs.", "Your password has expired."
CAPTIONS = [
    f"{who} {does} {where}."
    for who in ("A man", "A woman", "A dog", "A boy", "A girl")
    for does in ("runs", "sits", "plays", "stands")
    for where in ("in a park", "on the beach", "in the snow")
]


def is_doubted(found):
    return any("far less sure" in warning for warning in found[0].warnings)


def test_a_sentence_beyond_the_model_is_warned_of_even_among_others(translator):
    texts = [CAPTION, BEYOND, f"{CAPTION} {BEYOND} {CAPTION} {CAPTION}", "", "<br>"]
    assert list(map(is_doubted, translator.search(texts))) == [False, True, True, False, False]
    assert is_doubted(translator.search(BEYOND, length_penalty=0)[0])
    assert not is_doubted(translator.search(CAPTION, length_penalty=0)[0])


@pytest.mark.parametrize("options", [{"temperature": 3.0, "seed": 0}, {"target_prefix": "Zug Zug"}])
def test_tokens_that_the_model_did_not_choose_are_not_held_against_it(translator, options):
    (found,) = translator.search(CAPTION, **options)
    assert found[0].confidence < translator.stored.confidence.low
    assert not is_doubted(found)


def test_a_reranker_s_scores_are_not_held_against_the_model():
    reranked = zoo.load("multi30k-en-de-nat", rerank="multi30k-en-de", length_beam=3)
    (found,) = reranked.search(BEYOND)
    assert found[0].confidence < zoo.load("multi30k-en-de-nat").stored.confidence.low
    assert not is_doubted(found)


def test_the_record_is_the_median_score_with_a_margin_below(translator):
    unrecorded = Translator(dataclasses.replace(translator.stored, confidence=None))
    assert not is_doubted(unrecorded.search(BEYOND)[0])
    confidence = measure_confidence(unrecorded, CAPTIONS)
    scores = translator.score(CAPTIONS, translator(CAPTIONS))
    assert confidence.usual == pytest.approx(statistics.median(scores), abs=0.002)
    assert confidence.low <= confidence.usual - 0.199
    assert measure_confidence(unrecorded, CAPTIONS[:49] + [""] * 9) is None


def test_few_captions_are_warned_of_and_most_news_is(translator):
    captions = translator.search(lines("data/multi30k/raw/test2016.en")[:100])
    news = translator.search(lines("data/wmt14/newstest2014.en")[::150])
    assert statistics.mean(map(is_doubted, captions)) <= 0.05
    assert statistics.mean(map(is_doubted, news)) >= 0.8
