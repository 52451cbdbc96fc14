import json
import shutil

import numpy as np
import pytest

import zoo
from tests.custom import AdaptedBlock, SharpBlock
from tests.support import python, toy_model
from zoo.data import Tokenizer
from zoo.inference import TextModel, Translator
from zoo.pretrained.catalogue import BUNDLED
from zoo.training import load_text_model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED / "multi30k-en-de", tmp_path / "model")


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def test_saving_keeps_weights_and_defaults_and_never_overwrites_unasked(tmp_path):
    original = zoo.load("multi30k-en-de", prefix="A", beam_size=2)
    original.save(tmp_path)
    copy = load_text_model(tmp_path)
    assert (copy.prefix, copy.decoding.beam_size, copy.card) == ("A", 2, original.stored.card)
    assert all(map(np.array_equal, copy.model.get_weights(), original.model.get_weights()))
    with pytest.raises(zoo.ZooError, match="already holds"):
        original.save(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "sentencepiece.model"])
@pytest.mark.parametrize("keep", [None, 0, 100])
def test_a_missing_or_truncated_file_is_named(folder, name, keep):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if keep is not None:
        (folder / name).write_bytes(content[:keep])
    with pytest.raises(zoo.ZooError, match=name) as error:
        zoo.load(folder)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_encoder_layers": 3}, "weights are unused"),
        ({"num_encoder_layers": 5}, "weights are missing"),
        ({"intermediate_dim": 128}, "has shape"),
        ({"hidden_dim": 32768}, "describes a larger model"),
        ({"norm": "batch"}, "norm must be one of"),
        ({"positions": "relative", "first_position": 2}, "only to sinusoid"),
        ({"colour": "red"}, "unknown option 'colour'"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(folder, changes, message):
    edit_config(folder, lambda config: config["architecture"]["config"].update(changes))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(folder)


def other_tokenizer(size):
    """One that only a hash can tell from the bundled one, if it is of its size."""
    small = Tokenizer.learn(["a b c"], 12)
    return small.with_pieces([f"▁a{chr(0x4E00 + i)}" for i in range(size - small.size)]).proto


@pytest.mark.parametrize(
    ("version", "size", "message"),
    [(2, 8000, "not the one that this model was saved with"), (1, 500, "another model's")],
)
def test_another_models_tokenizer_is_refused(folder, version, size, message):
    (folder / "sentencepiece.model").write_bytes(other_tokenizer(size))
    if version == 1:
        edit_config(folder, lambda x: (x.pop("tokenizer"), x.update(format_version=1)))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(folder)


def test_a_later_format_asks_for_an_upgrade(folder):
    edit_config(folder, lambda config: config.update(format_version=99))
    with pytest.raises(zoo.ZooError, match="upgrade"):
        zoo.load(folder)


def test_a_folder_cannot_name_code_to_import(folder):
    edit_config(folder, lambda config: config["architecture"].update(encoder_block="os.system"))
    with pytest.raises(zoo.ZooError, match="import it first"):
        zoo.load(folder)


def test_subclassed_blocks_reload_in_a_new_process(tmp_path):
    model = toy_model(blocks={"encoder_block": AdaptedBlock, "decoder_block": SharpBlock})
    translator = Translator(TextModel(model, Tokenizer.learn(["a b c"], 12)))
    translator.save(tmp_path)
    script = "import sys, zoo, tests.custom; print(*zoo.load(sys.argv[1]).score('a b', 'c'))"
    result = python("-c", script, tmp_path)
    assert float(result.stdout) == pytest.approx(translator.score("a b", "c")[0], abs=1e-5)
