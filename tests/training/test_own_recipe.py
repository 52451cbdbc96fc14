"""The manual's examples of changing a recipe: by `--set`, and in a copy."""

import json
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.test_docs import blocks
from tests.training.recipe_runs import SMALL, TRANSLATION, documented, parsed, prepared, write_table
from zoo import ZooError

DATA = ["--train=my.tsv", "--output_dir=runs/mine"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("my.tsv", [(f"a {n}", f"b {n}") for n in range(20)])


def test_set_changes_fields_flags_and_blocks():
    Path("my_blocks.py").write_text(
        "import keras, zoo.layers\n"
        "@keras.saving.register_keras_serializable('set')\n"
        "class MyBlock(zoo.layers.EncoderBlock): pass\n"
    )
    more = ["--set=num_encoder_layers=1", "--set=dropout=.25", "--set=head_dim=None"]
    run = prepared(*documented("training.md", "--set")[3:], *more)
    config = run.model.model.config
    assert (config.hidden_dim, config.norm, config.gated) == (64, "rms", True)
    assert (config.num_encoder_layers, config.num_decoder_layers, config.dropout) == (1, 1, 0.25)
    assert run.model.model.architecture()["encoder_block"] == "set>MyBlock"
    assert [x for x in run.flags if "dropout" in x] == ["--set=dropout=.25"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set hidden_dim", "takes FIELD=VALUE"),
        ("--set hiden_dim=8", "the nearest are hidden_dim"),
        ("--set steps=8", "give --steps"),
        ("--set hidden_dim=wide", "hidden_dim must be a whole number, not 'wide'"),
        ("--set gated=1", "gated must be true or false"),
        ("--set pad_id=5", "cannot change pad_id"),
        ("--set num_mels=40", "only to a model of speech"),
        ("--set dropout=0 --dropout 0.1", "both given"),
        ("--set encoder_block=DecoderBlock", "exactly one of .*zoo>EncoderBlock"),
        ("--set activation=gelu --init_from multi30k-en-de", "already trained"),
    ],
)
def test_set_refuses_what_it_cannot_obey(flags, message):
    with pytest.raises(ZooError, match=message):
        prepared(*DATA, *flags.split())


def test_the_metric_decides_the_direction():
    run = prepared(*documented("training.md", "--metric")[3:], *SMALL)
    assert (run.validate.metric.name, run.validate.metric.higher_is_better) == ("CER", False)


@pytest.mark.usefixtures("quick_steps")
def test_a_copy_trains_with_its_own_optimiser_loss_and_metric(caplog):
    source = TRANSLATION.read_text()
    for change in blocks(ROOT / "docs/your-own-recipe.md", "diff"):
        rows = change.splitlines(keepends=True)
        old, new = ("".join(x[1:] for x in rows if x[0] != sign) for sign in "+-")
        assert source.count(old) == 1
        source = source.replace(old, new)
    Path("my_recipe.py").write_text(source)
    _, script, *flags = documented("your-own-recipe.md", "my_recipe.py", 1)
    with parsed(script, [*flags, *SMALL, "--steps=1"]) as main:
        main()
    run = json.loads(Path("runs/mine/checkpoints/step-1/training.json").read_text())
    assert (run["optimizer"]["class"], run["metric"]) == ("Lamb", "length error")
    assert "the loss that the model was compiled with" in caplog.text
    assert "length error (lower is better)" in Path("runs/mine/README.md").read_text()
