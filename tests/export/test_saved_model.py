import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import zoo
from tests.support import FAMILIES, python, toy_model
from zoo.data import Tokenizer
from zoo.export import export_saved_model
from zoo.inference import TextModel, Translator

SENTENCES = [
    "A dog runs.",
    "Two  women\tin a café\u2028drink ﬁne wine ☕.",
    "A man in an orange hat is staring at something while three children play football.",
]


def serve(export, *batches):
    result = python(Path(__file__).with_name("serve.py"), export, stdin=json.dumps(batches))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_agrees(reply, translator, texts):
    expected = [found[0] for found in translator.search(texts)]
    assert reply["text"] == [x.text for x in expected]
    assert_allclose(reply["score"], [x.score for x in expected], atol=1e-4)
    assert [status == "ok" for status in reply["status"]] == [x.complete for x in expected]


def test_the_bundled_model_serves_what_it_translates(translator, command, tmp_path):
    (tmp_path / "7").mkdir()
    export = Path(command("export", "--output", tmp_path).strip())
    assert sorted(tmp_path.iterdir()) == [tmp_path / "7", tmp_path / "8"]
    bad_rows = ["", "dog " * 64, "caf\udce9", SENTENCES[0]]
    good, mixed, all_bad, none = serve(export, SENTENCES, bad_rows, [" "], [])

    assert_agrees(good, translator, SENTENCES)
    assert mixed["text"] == ["", "", "", "Ein Hund rennt."]
    assert mixed["status"] == ["empty", "too long: over 63 tokens", "not UTF-8", "ok"]
    assert (all_bad["status"], none["status"]) == (["empty"], [])
    size = sum(path.stat().st_size for path in export.glob("variables/*"))
    assert size < 1.15 * 4 * translator.model.count_params()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("multi30k-en-de-nat", {"iterations": 2, "length_beam": 3, "rerank": "multi30k-en-de"}),
        ("multi30k-en-de", {"draft": "multi30k-en-de-nat"}),
    ],
)
def test_parallel_decoding_serves_with_its_helper(tmp_path, model, options):
    translator = zoo.load(model, **options)
    (reply,) = serve(export_saved_model(translator, tmp_path), SENTENCES)
    assert_agrees(reply, translator, SENTENCES)


def test_a_ctc_model_serves(tmp_path):
    translator = Translator(TextModel(toy_model(decoder="ctc"), Tokenizer.learn(["a b c"], 12)))
    (reply,) = serve(export_saved_model(translator, tmp_path), ["a", "b c a a"])
    assert_agrees(reply, translator, ["a", "b c a a"])


def test_a_t5_shaped_model_serves_with_its_options_baked_in(tmp_path):
    model = toy_model(**FAMILIES["flan_t5"], vocabulary_size=16)  # more rows than pieces
    text_model = TextModel(model, Tokenizer.learn(["a b c"], 12))
    translator = Translator(text_model, prefix="c:", min_length=3, max_length=9, no_repeat_ngram=2)
    (reply,) = serve(export_saved_model(translator, tmp_path), ["a b", "b c a a"])
    assert_agrees(reply, translator, ["a b", "b c a a"])


def test_a_sampling_export_varies_and_takes_no_seed(tmp_path):
    text_model = TextModel(toy_model(), Tokenizer.learn(["a b c"], 12))
    with pytest.raises(zoo.ZooError, match="no seed"):
        export_saved_model(Translator(text_model, top_p=0.9, seed=1), tmp_path)
    (reply,) = serve(export_saved_model(Translator(text_model, top_p=0.9), tmp_path), ["a"] * 20)
    assert len(set(reply["score"])) > 1
