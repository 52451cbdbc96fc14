"""A raw model gets and gives text unchanged; a prose model gets sentences without their markup."""

import json

import numpy as np
import pytest

import zoo
from tests.support import toy_model
from zoo.data import Tokenizer
from zoo.decoding.program import Search
from zoo.inference import TextModel, Translator
from zoo.inference.engine import RunOptions
from zoo.inference.search import best_outputs

AWKWARD = ["1954_01_02", "05. January 1972", "__fr__ A man sits.", "A dog runs. A <b>cat</b> sits."]


def network_outputs(translator, texts):
    rows = [translator.stored.processor.encode(text) for text in texts]
    found = best_outputs(translator, Search(translator.stored.decoding), rows, RunOptions())
    return [output.text for output in found]


def test_raw_gives_the_networks_own_output_in_python_and_from_the_command(translator, command):
    expected = network_outputs(translator, AWKWARD)
    assert translator(AWKWARD, raw=True) == expected
    printed = command("translate", "--model", "multi30k-en-de", "--raw", *AWKWARD)
    assert printed.splitlines() == expected
    assert not set(translator(AWKWARD)) & set(expected)
    assert zoo.load("multi30k-en-de", raw=True)(AWKWARD, prose=True) == translator(AWKWARD)
    with pytest.raises(zoo.ZooError, match="either --raw"):
        translator("A dog runs.", raw=True, prose=True)


def test_a_model_made_in_python_is_raw_and_its_folder_says_so(tmp_path):
    tokenizer = Tokenizer.learn(AWKWARD, 50, kind="char")
    model = toy_model(vocabulary_size=50, max_length=40, num_decoder_layers=1)
    TextModel(model, tokenizer).save(tmp_path / "raw")
    loaded = zoo.load(tmp_path / "raw")
    assert loaded(AWKWARD) == network_outputs(loaded, AWKWARD)
    with pytest.raises(zoo.ZooError, match="over the model's 39"):
        loaded("A dog runs. " * 9)
    zoo.load(tmp_path / "raw", prose=True).save(tmp_path / "prose")
    for mode in ("raw", "prose"):
        assert json.loads((tmp_path / mode / "config.json").read_text())["mode"] == mode
    assert zoo.load(tmp_path / "prose")("1954_01_02") == "1954_01_02"


@pytest.mark.parametrize(
    ("recorded", "role"),
    [
        ({}, "translator"),
        ({"translates": True}, "translator"),
        ({"translates": True, "prefix": "summarize:"}, "summariser"),
        ({"translates": True, "task": "dialogue"}, None),
        ({"translates": False}, None),
        ({"translates": False, "prefix": "translate a to b:"}, "translator"),
        ({"translates": False, "split": "sentences"}, "translator"),
    ],
)
def test_an_older_folder_keeps_the_behaviour_that_it_records(recorded, role, tmp_path):
    TextModel(toy_model(num_decoder_layers=1), Tokenizer.learn(["a b c"], 12)).save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["mode"]
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 2} | recorded))
    assert zoo.load(tmp_path).stored.role == role


def test_a_parallel_model_merges_only_repeats_that_may_be_merged():
    model = toy_model(decoder="parallel", length_predictor="classifier", num_decoder_layers=1)
    for weight in model.weights:
        weight.assign(np.zeros(weight.shape))
    model.decoder.final_norm.beta.assign(np.ones(16))
    model.embedding.weights[0].assign(np.eye(12)[:, [7] * 16])  # Every slot writes token 7.
    model.decoder.length_head.bias.assign(np.eye(64)[32 + 2])  # two more than the source has
    tokenizer = Tokenizer.learn(["a b c"], 12, kind="char")
    raw, source = Translator(TextModel(model, tokenizer)), tokenizer.piece(8)
    one, whole = tokenizer.decode([7]), tokenizer.decode([7] * (len(tokenizer.encode(source)) + 3))
    assert raw(source) == raw(source, prose=True, repeatable=[7]) == whole != one
    assert raw(source, prose=True, repeatable=[6]) == one


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
@pytest.mark.parametrize("name", ["multi30k-en-de", "multi30k-en-de-ctc"])
def test_prose_keeps_its_line_breaks(name, line_break):
    translator = zoo.load(name)
    for lines in (["A dog runs", "A cat sits"], ["A man in a red shirt", "is riding a bicycle."]):
        first, second = translator(line_break.join(lines)).split(line_break)
        assert f"{first} {second}" in (" ".join(translator(lines)), translator(" ".join(lines)))
