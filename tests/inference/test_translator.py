from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose

import zoo
from tests.support import lines, reference_outputs
from zoo import ZooError

SENTENCES = [
    "A dog runs.",
    "Two women in red jackets are walking along the beach.",
    "A man plays the guitar on a busy street while children watch.",
]


def test_greedy_search_reproduces_the_reference_outputs(translator):
    sources, expected = reference_outputs("ar")
    assert translator(sources, beam_size=1) == expected


@pytest.mark.parametrize("beam_size", [1, 4])
@pytest.mark.slow
def test_results_depend_on_neither_batch_size_nor_engine(translator, beam_size):
    sources = lines("data/multi30k/raw/val.en")[:64]
    alone, *others = (
        [found[0] for found in translator.search(sources, beam_size=beam_size, **options)]
        for options in (
            {"batch_size": 1, "engine": "graph"},
            {"batch_size": 64, "engine": "graph"},
            {"batch_size": 64, "engine": "xla"},
        )
    )
    for other in others:
        assert [x.text for x in other] == [x.text for x in alone]
        assert_allclose([x.score for x in other], [x.score for x in alone], atol=1e-4)


def test_n_best_scores_are_those_of_the_pairs(translator):
    (found,) = translator.search(SENTENCES[0], n_best=3)
    scores = [x.score for x in found]
    assert found[0].text == "Ein Hund rennt."
    assert len({x.text for x in found}) == 3
    assert scores == sorted(scores, reverse=True)
    assert_allclose(translator.score(SENTENCES[:1] * 3, [x.text for x in found]), scores, atol=1e-4)


def test_sampling_is_seeded_and_ignores_batching(translator):
    def draw(**options):
        return translator(SENTENCES[2:] * 4, temperature=1.0, top_k=20, **options)

    assert draw(seed=1) == draw(seed=1, batch_size=1) != draw(seed=2)
    assert len(set(draw(seed=1))) > 1


def test_each_text_may_have_its_own_target_prefix(translator):
    outputs = translator(SENTENCES[:1] * 2, target_prefix=["Der kleine", ""])
    assert outputs[0].startswith("Der kleine Hund")
    assert outputs[1] == "Ein Hund rennt."


def test_length_limits_hold_and_a_cut_is_reported(translator, caplog):
    assert translator(["", SENTENCES[1]], max_length=2, beam_size=1) == ["", "Zwei Frauen"]
    assert "line 2: the output stops at the length limit" in caplog.text
    ids = translator.tokenizer.encode(translator(SENTENCES[0], min_length=12, no_repeat_ngram=1))
    assert len(set(ids)) == len(ids) >= 12


def test_one_string_is_one_text_to_every_method(translator):
    assert [found[0].text for found in translator.stream("A dog runs.")] == ["Ein Hund rennt."]
    assert len(translator.search("A dog", ["Ein"])) == len(translator.score("A dog", "Ein")) == 1


def test_odd_lines_shift_nothing(translator):
    texts = ["", "A\u2028dog\x0cruns.", " \t", "A\tdog runs.", "\u200b"]
    assert translator(texts) == ["", "Ein Hund rennt.", "", "Ein Hund rennt.", ""]
    assert translator([]) == []


def test_a_long_paragraph_is_translated_sentence_by_sentence(translator):
    assert translator(" ".join(SENTENCES * 4)) == " ".join(translator(SENTENCES) * 4)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a", None], {}, "line 2 must be text"),
        (["a"], {"max_length": 500}, "at most 63"),
        (["a"], {"engine": "fast"}, "engine must be one of"),
        (["a"], {"prefix": "a " * 70}, "prefix fills"),
        (["a"], {"target_prefix": "Ein " * 70}, "target prefix is longer"),
        (["a"], {"ban": [" "]}, "banned word is empty"),
        (["a"], {"glossary": {"dog": ""}}, "needs a source term and a target term"),
        (["a"], {"n_best": 2}, "search"),
    ],
)
def test_bad_calls_are_named(translator, texts, options, message):
    with pytest.raises(ZooError, match=message):
        translator(texts, **options)


def test_one_model_answers_several_threads():
    texts = ["A dog runs.", "Two men are cooking.", "A girl in a red coat jumps.", "A cat sleeps."]
    fresh = zoo.load("multi30k-en-de", beam_size=1)  # so that the threads also race to trace it
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fresh, texts * 5))
    assert together == fresh(texts) * 5
