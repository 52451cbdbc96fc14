"""An untrained model would write anything, so whatever form its output has is the rules' doing."""

import numpy as np
import pytest

import zoo
from tests.export.serving import export_with, serve, strings
from tests.support import toy_model
from zoo.data import Tokenizer
from zoo.data.trees import read_trees
from zoo.inference import TextModel, Translator
from zoo.pretrained.adapting import with_task

WORDS = ["the", "dog", "runs", "fast", "f(x)", ")", "(NP", "犬", "é"]
LABELS = ["joy", "so_sad", "dog"]


def model_for(task, symbols):
    tokenizer = Tokenizer.learn(["the dog runs fast"], 30)
    model = toy_model(vocabulary_size=tokenizer.size, num_decoder_layers=1)
    return with_task(TextModel(model, tokenizer), task, symbols, max_length=128)


def sentences(count):
    random = np.random.default_rng(0)
    return [" ".join(random.choice(WORDS, random.integers(1, 6))) for _ in range(count)]


@pytest.mark.parametrize("search", [{"beam_size": 3}, {"temperature": 5.0, "seed": 0}])
def test_every_output_is_one_tree_over_the_words(search):
    texts, parser = sentences(30), Translator(model_for("parsing", ["S", "SBAR", "NP"]))
    trees = set()
    for text, outputs in zip(texts, parser.search(texts, n_best=3, **search), strict=True):
        for output in outputs:
            ((_, tree),) = read_trees([output.text], "output")
            assert tree.words == text.replace("(", "-LRB-").replace(")", "-RRB-").split()
            assert output.complete
            trees.add(tuple(tree.brackets))
    assert len(trees) > 10


def test_label_sets_have_known_labels_once_each(tmp_path):
    model_for("multi_label", LABELS).save(tmp_path)
    labeller = zoo.load(tmp_path, temperature=100.0, seed=0)
    sets = [output.split() for output in labeller(sentences(60))]
    assert all(len(set(x) & set(LABELS)) == len(x) for x in sets)
    assert set(map(len, sets)) == {1, 2, 3}
    with pytest.raises(zoo.ZooError, match=r"line 2 has \d+ tokens, over the model's 127"):
        labeller(["dog", "the dog runs. " * 60])


@pytest.mark.slow
def test_an_export_keeps_the_grammar(tmp_path):
    parser, texts = Translator(model_for("parsing", ["S", "NP"])), sentences(100)
    export = export_with("serving_default", parser, tmp_path / "parser")
    (reply,) = serve(export, ("serving_default", {"text": strings(*texts)}))
    assert reply["text"] == parser(texts)
