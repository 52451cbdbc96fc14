"""`bart/` is a small BART that transformers wrote, with its outputs: see `make_bart.py`."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

import zoo
from tests.export.serving import export_with, serve, strings
from tests.support import ROOT, python
from zoo import training
from zoo.data import Corpus, encode_pairs
from zoo.data.corpus import Pair
from zoo.explain import Explainer
from zoo.export import export_litert
from zoo.inference.pipeline import switch_to_keras

FOLDER = ROOT / "tests/families/bart"
THEIRS = [json.loads(line) for line in (FOLDER / "outputs.jsonl").read_text().splitlines()]
TEXTS, GREEDY = ([found[name] for found in THEIRS] for name in ("text", "greedy"))


@pytest.fixture(scope="module")
def bart():
    return zoo.load(FOLDER)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "bart")


def test_tokens_scores_and_greedy_output_equal_those_of_transformers(bart):
    assert list(map(switch_to_keras(bart).source_ids, TEXTS)) == [found["ids"] for found in THEIRS]
    scores = bart.score(TEXTS, TEXTS[:1] * len(TEXTS), length_penalty=0)
    assert scores == pytest.approx([found["log_prob"] for found in THEIRS], abs=1e-3)
    assert bart(TEXTS, beam_size=1) == GREEDY


def test_its_default_search_is_the_checkpoints(bart):
    assert {len(found["beam_ids"]) == 30 for found in THEIRS} == {True, False}  # at the limit
    assert bart(TEXTS) == [found["beam"] for found in THEIRS]


def test_an_older_layout_gives_the_same_model(folder, bart):
    """No generation config, tokenizer.json or prefix to the names, and the table under another."""
    config = json.loads((folder / "config.json").read_text())
    config |= json.loads((folder / "generation_config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config))
    tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    weights = {name.removeprefix("model."): x for name, x in weights.items()}
    weights["decoder.embed_tokens.weight"] = weights.pop("shared.weight")
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    for name in ("generation_config.json", "tokenizer.json"):
        (folder / name).unlink()
    older = zoo.load(folder)
    assert switch_to_keras(older).decoding == switch_to_keras(bart).decoding
    assert older.score(TEXTS, TEXTS) == pytest.approx(bart.score(TEXTS, TEXTS))


def test_it_saves_as_one_of_ours(bart, tmp_path):
    bart.save(tmp_path)
    assert zoo.load(tmp_path).score(TEXTS, TEXTS) == pytest.approx(bart.score(TEXTS, TEXTS))


@pytest.mark.parametrize("prefix", ["", "the dog: "])
def test_training_and_explaining_read_what_a_search_reads(prefix):
    bart = zoo.load(FOLDER, prefix=prefix)
    stored, whole = (
        switch_to_keras(bart),
        tokenizers.Tokenizer.from_file(str(FOLDER / "tokenizer.json")),
    )
    corpus = Corpus("a", [Pair(1, TEXTS[1], TEXTS[0])])
    (example,) = encode_pairs(corpus, stored.tokenizer, 2, 64, stored.prefix)
    assert example == (whole.encode(prefix + TEXTS[1]).ids, THEIRS[0]["ids"])
    assert example.source == stored.source_ids(TEXTS[1])
    found = Explainer(bart)(TEXTS[1], TEXTS[0])
    assert found.map().source == ["<s>", *(prefix + TEXTS[1]).split(), "</s>"]
    assert found.map(words=False).weights.shape == (len(example.target) - 1, len(example.source))


def test_fine_tuning_drops_the_defaults_that_its_data_breaks():
    corpus = Corpus("a", [Pair(1, TEXTS[0], "the"), Pair(2, TEXTS[0], "a the the the")])
    decoding = training.pretrained_text_model(str(FOLDER), corpus).decoding
    assert (decoding.min_length, decoding.no_repeat_ngram, decoding.max_length) == (0, 0, 27)


def test_perplexity_counts_only_the_tokens_that_are_scored():
    bart = zoo.load(FOLDER)
    found = training.evaluate_perplexity(bart, Corpus("a", [Pair(1, "A dog", "A dog runs")]))
    (mean,) = bart.score(["A dog"], ["A dog runs"], length_penalty=1)
    assert np.log(found["perplexity"]) == pytest.approx(-mean)


def test_a_line_in_is_a_line_out(command):
    flags = ("generate", "--model", FOLDER, "--target_prefix", "a\n\nthe", "--beam_size", 1)
    assert json.loads(command(*flags, "--json", "A dog"))["text"].startswith("a\n\nthe")
    first, blank, end = command(*flags, "A dog", " \t").split("\n")
    assert (first[:5], blank, end) == ("a the", "", "")


@pytest.mark.slow
def test_an_export_tokenises_inside_its_graph(tmp_path):
    export = export_with(
        "serving_default token_ids", zoo.load(FOLDER, beam_size=1), tmp_path / "bart"
    )
    ids = np.array([THEIRS[0]["ids"]], "int32")
    texts, as_ids = serve(
        export,
        ("serving_default", {"text": strings(*TEXTS, " \n", b"\xff", "dog " * 70)}),
        ("token_ids", {"ids": ids, "length": np.array([ids.size], "int32")}),
    )
    assert texts["text"] == [*GREEDY, "", "", ""]
    assert texts["status"][-3:] == ["empty", "not UTF-8", "too long: over 62 tokens"]
    assert as_ids["ids"][0][: as_ids["length"][0]] == THEIRS[0]["greedy_ids"][2:-1]


@pytest.mark.slow
def test_it_converts_for_litert(tmp_path):
    lite = zoo.load(export_litert(zoo.load(FOLDER, beam_size=1), tmp_path / "lite"))
    assert lite(TEXTS[3]) == GREEDY[3]


@pytest.mark.slow
def test_a_recipe_fine_tunes_it(tmp_path):
    (tmp_path / "a.tsv").write_text("text\tsummary\nA dog runs over the hill.\tA dog runs.\n")
    flags = [f"--{name}={tmp_path / 'a.tsv'}" for name in ("train", "valid")]
    flags += ["--steps=60", "--checkpoint_every=60", "--learning_rate=0.02", "--dropout=0"]
    flags += ["--task=summarisation", f"--init_from={FOLDER}", f"--output_dir={tmp_path / 'out'}"]
    result = python("recipes/text_to_text.py", *flags)
    assert result.returncode == 0, result.stderr
    assert zoo.load(tmp_path / "out")(TEXTS[0], beam_size=1) == "A dog runs."


@pytest.mark.slow
def test_the_published_model_fills_a_mask_as_transformers_does():
    bart = zoo.load("facebook/bart-base")
    assert bart("A dog runs.") == "A dog runs."
    assert bart("My sister plays the <mask> in a band.") == "My sister plays the piano in a band."
