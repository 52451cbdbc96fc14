"""`checkpoints/` has small models that transformers wrote, with its outputs for them."""

import functools
import json
import pickle
import shutil

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import zoo
from tests.export.serving import export_with, serve, strings
from tests.families.inputs import TARGET, TEXTS, digest, mixed_lines
from tests.support import ROOT, recipe
from zoo.data import Corpus, encode_pairs
from zoo.data.corpus import Pair
from zoo.decoding.program import Search
from zoo.explain import Explainer
from zoo.export import export_litert
from zoo.export.graph import tokenizers
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import switch_to_keras
from zoo.inference.search import best_outputs

FOLDER = ROOT / "tests/families/checkpoints"
NAMES = ["marian", "marian_separate", "m2m100", "nllb", "mbart50", "t5", "t5_v1_1", "mt5"]


def theirs(name):
    return json.loads((FOLDER / name / "outputs.json").read_text())


@functools.cache
def ours(name):
    # transformers was told to force an end token, which these checkpoints do not ask for.
    longest = {"m2m100": 11, "nllb": 11, "t5": 12, "t5_v1_1": 12, "mt5": 12}.get(name)
    return zoo.load(FOLDER / name, **theirs(name)["options"], max_length=longest)


def logits(translator, source, target):
    return np.asarray(
        translator.model({"source": np.array([source]), "target": np.array([target])})
    )


@pytest.mark.parametrize("name", NAMES)
def test_ids_logits_and_greedy_text_equal_those_of_transformers(name):
    translator, expected = ours(name), theirs(name)
    stored, processor = switch_to_keras(translator), switch_to_keras(translator).processor
    assert stored.target_ids(TARGET) == expected["target"]
    for text, found in zip(TEXTS, expected["texts"], strict=True):
        assert stored.source_ids(text) == found["ids"]
        actual = logits(translator, found["ids"], expected["target"])[0, -3:, ::7]
        assert_allclose(actual, found["logits"], atol=1e-4)
    rows = list(map(processor.encode, TEXTS))
    outputs = best_outputs(translator, Search(stored.decoding), rows, RunOptions())
    lead = len(processor.prompt()) or 1
    assert [x.tokens for x in outputs] == [x["written"][lead:-1] for x in expected["texts"]]
    texts = [processor.target_tokenizer.decode(output.tokens).split() for output in outputs]
    assert texts == [found["greedy"].split() for found in expected["texts"]]


@pytest.mark.parametrize("name", NAMES)
def test_ids_equal_its_tokenizers_on_mixed_scripts_in_python_and_in_a_graph(name):
    stored, lines = switch_to_keras(ours(name)), mixed_lines()
    assert digest(list(map(stored.source_ids, lines))) == theirs(name)["lines"]
    graph = tokenizers.in_graph(stored.tokenizer)
    assert graph.encode(tf.constant(lines)).to_list() == stored.tokenizer.encode_all(lines)
    written = stored.processor.target_tokenizer.encode_all(lines)
    decoded = graph.decode(tf.ragged.constant(written), "?").numpy()
    assert [x.decode() for x in decoded] == [
        stored.processor.target_tokenizer.decode(x, "?") for x in written
    ]


def test_a_folder_with_only_sentencepiece_gives_the_same_ids(tmp_path):
    shutil.copytree(FOLDER / "mbart50", tmp_path / "a", ignore=shutil.ignore_patterns("tokenizer*"))
    stored = zoo.load(tmp_path / "a", **theirs("mbart50")["options"]).stored
    assert digest(list(map(stored.source_ids, mixed_lines()))) == theirs("mbart50")["lines"]


@pytest.mark.parametrize("name", ["marian_separate", "nllb"])
def test_saving_training_and_explaining_read_what_a_search_reads(name, tmp_path):
    ours(name).save(tmp_path)
    translator, expected = zoo.load(tmp_path), theirs(name)
    ids = expected["texts"][0]["ids"], expected["target"]
    assert_allclose(logits(translator, *ids), logits(ours(name), *ids))
    corpus, end = Corpus("a", [Pair(1, TEXTS[0], TARGET)]), translator.model.config.end_id
    assert list(encode_pairs(corpus, translator.tokenizer, end, 99)) == [ids]
    assert Explainer(translator)(TEXTS[0], TARGET).map().target[:-1] == TARGET.split()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nllb", {}, "needs --source_language and --target_language; it knows: deu_Latn eng"),
        ("nllb", {"source_language": "deutsch"}, "the nearest codes are deu_Latn"),
        ("marian", {"target_language": "frr"}, "the nearest codes are fra, deu"),
        ("marian_separate", {"source_language": "de"}, "its source is always en"),
    ],
)
def test_an_unknown_or_missing_language_gets_the_valid_codes(name, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(FOLDER / name, **options)("A dog")


def test_a_line_may_name_its_target_and_keeps_its_markup():
    named = ours("marian")(">>deu<< A dog. <b>Two</b> men {x}.")
    assert named == ours("marian")("A dog. <b>Two</b> men {x}.", target_language="deu")
    assert [named.count(x) for x in ("<b>", "</b>", "{x}", ">>")] == [1, 1, 1, 0]


def test_a_pickle_runs_no_code(tmp_path):
    class Hostile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    folder = shutil.copytree(FOLDER / "marian", tmp_path / "a")
    whole = (folder / "pytorch_model.bin").read_bytes()
    for content, message in ((pickle.dumps(Hostile()), "call for code"), (whole[:-9], "cut short")):
        (folder / "pytorch_model.bin").write_bytes(content)
        with pytest.raises(zoo.ZooError, match=message):
            zoo.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_multilingual_export_takes_each_rows_languages(tmp_path):
    translator = zoo.load(FOLDER / "nllb")
    rows = [("A dog. Two men", "eng_Latn", "deu_Latn"), ("A dog", "rus_Cyrl", "fra_Latn")]
    columns = zip(*rows, ("A dog", "eng_Latn", "xx"), strict=True)
    names = ("text", "source_language", "target_language")
    request = {name: strings(*column) for name, column in zip(names, columns, strict=True)}
    (reply,) = serve(export_with("languages", translator, tmp_path / "a"), ("languages", request))
    expected = [translator(x, source_language=y, target_language=z) for x, y, z in rows]
    assert (reply["text"], reply["status"][2]) == ([*expected, ""], "unknown target_language")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["marian", "marian_separate", "m2m100", "mbart50", "mt5"])
def test_each_exports_and_converts(name, tmp_path):
    export_with(
        "serving_default", ours(name), tmp_path / "a"
    )  # It checks itself against the Python model.
    lite = zoo.load(export_litert(ours(name), tmp_path / "lite"))
    assert lite(TEXTS[0])[:2] == ours(name)(TEXTS[0])[:2] != ""  # Random weights suffer from int8.


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nllb", "marian_separate", "mbart50"])
def test_the_recipe_fine_tunes_it(name, tmp_path):
    (tmp_path / "a.tsv").write_text("source\ttarget\nA dog runs\tEin Hund läuft\n")
    flags = [f"--{x}={tmp_path / 'a.tsv'}" for x in ("train", "valid")]
    flags += [f"--{x}={code}" for x, code in theirs(name)["options"].items()]
    flags += ["--steps=80", "--checkpoint_every=80", "--learning_rate=0.03", "--dropout=0"]
    flags += [f"--init_from={FOLDER / name}", f"--output_dir={tmp_path / 'out'}"]
    recipe("recipes/translation.py", *flags)
    assert zoo.load(tmp_path / "out")("A dog runs") == "Ein Hund läuft"
