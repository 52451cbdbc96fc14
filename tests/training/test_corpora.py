"""The examples of docs/corpora.md."""

import collections
import dataclasses
import itertools
import re
from pathlib import Path

import pytest
import tensorflow as tf

import zoo
from tests.support import ROOT, lines, python
from tests.training.recipe_runs import SMALL, documented, prepared, write_table
from zoo import ZooError, data, training
from zoo.data.corpus import Pair
from zoo.export.signatures import Service
from zoo.models import ModelConfig
from zoo.training.back_translation import check_reverse_model

WORDS = [("red", "roter", "rouge"), ("blue", "blauer", "bleu"), ("old", "alter", "vieux")]
ANIMALS = [("dog", "Hund", "chien"), ("bird", "Vogel", "oiseau"), ("bear", "Bär", "ours")]
ENGLISH, GERMAN, FRENCH = (
    [form.format(word[i], animal[i]) for word, animal in itertools.product(WORDS, ANIMALS)]
    for i, form in enumerate(["A {} {} runs.", "Ein {} {} rennt.", "Un {1} {0} court."])
)
TWO_LINES = f"{ENGLISH[0]} {ENGLISH[4]}"
TOY = ModelConfig(vocabulary_size=60, num_encoder_layers=1, num_decoder_layers=1, hidden_dim=8)


def write_languages():
    for name, targets in (("german", GERMAN), ("french", FRENCH)):
        for ending in (".tsv", "-dev.tsv"):
            write_table(name + ending, zip(ENGLISH, targets, strict=True))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_languages()


def corpus_of(sources, targets, languages=None):
    pairs = [Pair(i, *pair) for i, pair in enumerate(zip(sources, targets, strict=True), 1)]
    return data.Corpus("pairs", pairs, languages=languages)


def test_corpora_are_drawn_by_their_weights_and_rows_keep_theirs():
    write_table("captions.tsv", [(f"a {n}", f"x {n}") for n in range(10)])
    manuals = [(f"b {n}", f"y {n}", n % 3) for n in range(70)]
    write_table("manuals.tsv", [("source", "target", "weight"), *manuals])
    write_table("captions-dev.tsv", [("a", "x")])
    write_table("manuals-dev.tsv", [("b", "y")])
    run = prepared(*documented("corpora.md", "--weights")[3:], *SMALL)
    drawn = collections.Counter()
    for batch in itertools.islice(run.batches, run.batches.per_epoch):
        for row, weight in zip(batch["source"], batch["weight"], strict=True):
            letter, number = run.model.tokenizer.decode(row).split()
            assert weight == (int(number) % 3 if letter == "b" else 1)
            drawn[letter] += 1
    assert drawn == {"a": 60, "b": 20}
    assert {"--train=captions.tsv", "--train=manuals.tsv", "--weights=3,1"} <= set(run.flags)


def test_no_corpus_trains_on_what_another_holds_out():
    texts = [(f"e {n}", f"d {n}") for n in range(100)]
    write_table("a.tsv", texts)
    write_table("b.tsv", [pair[::-1] for pair in texts[10:]])
    run = prepared("--train=en-de:a.tsv", "--train=de-en:b.tsv", "--output_dir=out", *SMALL)
    held = {
        source
        for name in ("a.tsv", "b.tsv")
        for source in data.read_pairs(name).hold_out(seed=0)[1].sources
    }
    assert len(held) == 9
    assert held.isdisjoint(run.corpus.sources + run.corpus.targets)
    assert len(run.corpus.pairs) >= 190 - 2 * 9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--train german.tsv --train french.tsv --weights 1", "each corpus, and there are 2"),
        ("--train german.tsv --train french.tsv --weights 1,0", "a number above 0"),
        ("--train german.tsv --train german.tsv", "names german.tsv twice"),
        ("--train en-de:german.tsv --train en-fr:french.tsv --valid a", "as in --valid en-de:a"),
        ("--train en-de:german.tsv --test en-fr:french.tsv", "no training corpus names English to"),
        ("--train german.tsv --languages en,de", "--languages is for --dataset"),
        ("--train german.tsv --monolingual a", "needs both"),
    ],
)
def test_flags_that_disagree_are_refused(flags, message):
    with pytest.raises(ZooError, match=message):
        prepared(*flags.split(), "--output_dir=out")


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The folder and the output of the manual's run, on a small model."""
    folder = tmp_path_factory.mktemp("languages")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_languages()
    quick = ["--steps=200", "--checkpoint_every=200", "--r_drop=0", "--dropout=0", *SMALL]
    flags = documented("corpora.md", "en-fr:")[3:] + quick
    program = [ROOT / "tests/shallow.py", ROOT / "recipes/translation.py"]
    result = python(*program, *flags, cwd=folder, KERAS_BACKEND="jax", PYTHONPATH=str(ROOT))
    assert result.returncode == 0, result.stderr
    return folder / "runs/both", result.stdout


def test_each_corpus_is_scored_and_credited_apart(both):
    model, output = both
    card = (model / "README.md").read_text("utf-8")
    for name in ("en-de:german", "en-fr:french"):
        assert f"validation chrF, greedy, on {name}-dev.tsv: 100.00" in output
        assert f"9 pairs from {name}.tsv" in card


def test_to_chooses_the_language_of_every_sentence(both, command, monkeypatch):
    monkeypatch.chdir(both[0].parents[1])
    assert command(*documented("corpora.md", "en-fr:", 1)[1:]) == f"{FRENCH[0]} {FRENCH[4]}\n"
    loaded = zoo.load(both[0])
    assert loaded(ENGLISH, target_language="German") == GERMAN
    assert loaded(f">>de<< {TWO_LINES}") == f"{GERMAN[0]} {GERMAN[4]}"
    with pytest.raises(ZooError, match="needs --target_language; it knows: de fr"):
        loaded(ENGLISH)
    with pytest.raises(ZooError, match="its source is always en"):
        loaded(GERMAN, source_language="de", target_language="fr")


def test_an_exports_rows_each_choose_their_language(both):
    serve = Service(zoo.load(both[0], engine="graph"), xla=False).functions()["serving_default"]
    sources, targets = ["en", "", "en", "de"], ["de", "fr", "es", "fr"]
    reply = serve(*map(tf.constant, ([TWO_LINES] * 4, sources, targets)))
    expected = [f"{texts[0]} {texts[4]}" for texts in (GERMAN, FRENCH)]
    assert [text.decode() for text in reply["text"].numpy()] == [*expected, "", ""]
    assert list(reply["status"].numpy()) == [b"ok"] * 2 + [b"unknown target_language"] * 2


def test_a_model_of_both_directions_is_told_both_languages():
    parts = [corpus_of(ENGLISH, GERMAN, ("en", "de")), corpus_of(FRENCH, ENGLISH, ("fr", "en"))]
    corpus = data.Corpus.join(parts)
    model = training.new_text_model(corpus, TOY)
    tokens, examples = model.tokenizer.languages, training.encode_text(model, corpus)
    starts = [(source[0], target[0]) for source, target in (examples[0], examples[-1])]
    assert starts == [(tokens["en"], tokens["de"]), (tokens["fr"], tokens["en"])]
    with pytest.raises(ZooError, match="cannot translate French to German"):
        zoo.inference.Translator(model, source_language="fr", target_language="de")
    with pytest.raises(ZooError, match="only an autoregressive decoder"):
        training.new_text_model(corpus, dataclasses.replace(TOY, decoder="ctc"))

    student = training.new_text_model(parts[0], TOY, teacher=model)
    assert training.encode_text(student, parts[0])[0].source == examples[0].source[1:]
    assert student.language_pairs == (("en", "de"),)


def test_back_translated_pairs_are_tagged_and_mixed_in(translator, caplog):
    english, german = (lines(f"data/multi30k/raw/val.{code}")[:12] for code in ("en", "de"))
    write_table("german-english.tsv", zip(german[:8], english[:8], strict=True))
    write_table("dev.tsv", [(german[8], english[8])])
    Path("english.txt").write_text("\r\n\r\n".join(english[8:]), "utf-8-sig")
    run = prepared(*documented("corpora.md", "--monolingual")[3:], "--valid=dev.tsv", *SMALL)
    real, made = run.corpus.parts
    assert (real.sources, made.targets) == (german[:8], english[9:])
    assert made.sources == [f"[BT] {text}" for text in translator(english[9:])]
    assert (run.batches.num_examples, run.model.mode) == (11, "prose")
    assert re.search("english.txt:1: left out 1 lines that are validation", caplog.text)

    with pytest.raises(ZooError, match="give a model for the opposite direction"):
        check_reverse_model(translator, corpus_of(english, german))
