import pytest
import sacrebleu
from numpy.testing import assert_allclose

import zoo
from tests.support import lines, reference_outputs, toy_model
from zoo.data import Tokenizer
from zoo.inference import TextModel, Translator
from zoo.inference.pipeline import switch_to_keras

NAT, CTC = "multi30k-en-de-nat", "multi30k-en-de-ctc"
SENTENCE = "Two women in red jackets are walking along the beach."


@pytest.fixture(scope="module")
def nat():
    return zoo.load(NAT)


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        (NAT, {}, 37.8),
        pytest.param(NAT, {"length_beam": 5}, 38.5, marks=pytest.mark.slow),
        (CTC, {}, 39.1),
    ],
)
def test_a_model_reaches_the_score_on_its_card(name, options, least):
    outputs = zoo.load(name)(lines("data/multi30k/raw/test2016.en"), **options)
    bleu = sacrebleu.corpus_bleu(outputs, [lines("data/multi30k/raw/test2016.de")]).score
    assert round(bleu, 1) >= least


def test_the_ctc_model_keeps_the_words_of_short_inputs(translator):
    short = ["A dog runs.", "Two firefighters.", "A cat sleeps.", "A red car."]
    assert zoo.load(CTC)(short) == translator(short)


@pytest.mark.parametrize("draft", [NAT, CTC])
def test_a_draft_gives_the_greedy_output_on_the_test_set(draft):
    sources, expected = reference_outputs("ar")
    assert zoo.load("multi30k-en-de", draft=draft)(sources[::4]) == expected[::4]


@pytest.mark.slow
def test_results_depend_on_neither_batch_size_nor_engine(nat):
    # Stretched, the longer source outgrows XLA's usual canvas, and the shorter ones do not.
    texts = ["A dog runs.", "Dog", "", SENTENCE]
    options = {"iterations": 2, "length_beam": 3, "length_scale": 2.0}
    together = nat(texts, engine="graph", **options)
    assert together[2] == "" != together[1]
    assert nat(texts, batch_size=1, engine="graph", **options) == together
    assert nat(texts, batch_size=1, engine="xla", **options) == together


def test_length_can_be_scaled_or_fixed(nat):
    def length(**options):
        return len(nat.tokenizer.encode(nat(SENTENCE, keep_repeats=True, **options)))

    assert length(length_scale=0.5) == int(length() / 2 + 0.5)
    assert length(length=7) == 7


def test_reranking_orders_by_the_autoregressive_score(nat, translator):
    (own,) = nat.search(SENTENCE, n_best=4)
    (reranked,) = zoo.load(NAT, rerank="multi30k-en-de", length_beam=4).search(SENTENCE, n_best=4)
    assert sorted(x.text for x in own) == sorted(x.text for x in reranked)
    expected = sorted(translator.score([SENTENCE] * 4, [x.text for x in own]), reverse=True)
    assert_allclose([x.score for x in reranked], expected, atol=1e-4)


def test_options_that_do_not_apply_are_refused(nat, translator):
    ctc = TextModel(toy_model(decoder="ctc"), Tokenizer.learn(["a b c"], 12))
    stranger = TextModel(toy_model(), ctc.tokenizer)
    autoregressive, parallel = switch_to_keras(translator), switch_to_keras(nat)
    mistakes = {
        "beam_size does not apply to a parallel model": lambda: nat("a", beam_size=4),
        "target_prefix does not apply": lambda: nat("a", target_prefix="Ein"),
        "a fixed length leaves nothing": lambda: nat("a", length=3, length_beam=2),
        "iterations does not apply to an autoregressive": lambda: translator("a", iterations=2),
        "iterations does not apply to a CTC model": lambda: Translator(ctc, iterations=2),
        "another vocabulary": lambda: Translator(parallel, rerank=stranger, length_beam=2),
        "a draft does not apply to a parallel": lambda: Translator(parallel, draft="source"),
        "greedy search only": lambda: Translator(autoregressive, draft=parallel, beam_size=2),
        "length_beam above 1": lambda: Translator(parallel, rerank=autoregressive),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(zoo.ZooError, match=message):
            mistake()
