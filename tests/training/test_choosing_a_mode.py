"""A recipe settles from its data whether the model is raw or prose, and which repeats are real."""

import re

import pytest

from tests.support import lines, recipe
from zoo import training
from zoo.data import Corpus
from zoo.data.corpus import Pair
from zoo.models import ModelConfig
from zoo.training.recipe.modes import mode_from_data

SENTENCES = [(f"The {n} dogs run home.", f"Die {n} Hunde laufen heim.") for n in range(100)]


def corpus_of(pairs, mode=None):
    return Corpus("pairs", [Pair(line, *pair) for line, pair in enumerate(pairs, start=1)], mode)


@pytest.mark.parametrize(
    "files", ["multi30k/raw/train", "multi30k/tok/train", "wmt14/newstest2014"]
)
def test_real_translations_are_prose(files):
    pairs = zip(lines(f"data/{files}.en"), lines(f"data/{files}.de"), strict=True)
    assert mode_from_data(corpus_of(pairs))[0] == "prose"


@pytest.mark.parametrize(
    ("pairs", "reason"),
    [
        ([(f"__fr__ {x}", y) for x, y in SENTENCES], "split or change 100%"),
        ([(f">>fr<< {x}", y) for x, y in SENTENCES], "split or change 100%"),
        ([(f"French: {x}", y) for x, y in SENTENCES], "100% of the sources start with a tag"),
        ([(f"{x} {x}", y) for x, y in SENTENCES], "split or change 100%"),
        ([("Call get_name for it.", "Ruf es dafür auf.")] * 5 + SENTENCES[5:], "5% of the targets"),
        ([("16 November 1996", "1996-11-16")] * 9, "under three words"),
    ],
)
def test_other_data_is_raw(pairs, reason):
    assert mode_from_data(corpus_of(SENTENCES))[0] == "prose"
    mode, why = mode_from_data(corpus_of(pairs))
    assert (mode, reason in why) == ("raw", True), why


def test_a_new_parallel_model_knows_which_tokens_its_targets_repeat():
    pairs = [("a", "1996"), ("a", "bb")] + [("a", "b")] * 2000
    sizes = {"num_encoder_layers": 1, "num_decoder_layers": 1, "hidden_dim": 8}
    config = ModelConfig(vocabulary_size=20, decoder="parallel", **sizes)
    made = training.new_text_model(corpus_of(pairs, "prose"), config, units="character")
    assert (made.mode, made.decoding.repeatable) == ("prose", (made.tokenizer.id_of("9"),))


@pytest.mark.slow
def test_prose_is_given_up_if_the_trained_model_scores_worse_with_it(tmp_path):
    odd = [("The big_dogs run home.", "Die Tiere laufen heim.")]
    for name, pairs in (("train", SENTENCES[:1] * 49 + odd), ("valid", odd)):
        (tmp_path / f"{name}.tsv").write_text("".join(f"{x}\t{y}\n" for x, y in pairs))
    flags = [f"--{name}={tmp_path / name}.tsv" for name in ("train", "valid")]
    flags += ["--steps=100", "--r_drop=0", "--dropout=0", "--checkpoint_every=100"]
    result = recipe("recipes/translation.py", *flags, f"--output_dir={tmp_path / 'model'}")
    assert re.findall(r"The model is (\w+)", result.stderr) == ["prose", "raw"]
    assert "validation BLEU, greedy: 100.00" in result.stdout
    assert '"mode": "raw"' in (tmp_path / "model/config.json").read_text()
