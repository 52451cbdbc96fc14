"""A checkpoint that does not load is unsupported, or damaged; or the fault is ours."""

import json
import random
import shutil

import pytest
from huggingface_hub import hf_hub_download

import zoo
from tests.families.test_t5 import toy_checkpoint
from zoo.pretrained.catalogue import BUNDLED
from zoo.pretrained.families import t5


def with_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "led"}, "is not supported: it is a 'led' model; those that load are t5"),
        ({"feed_forward_proj": "gated-silu"}, "is not supported: feed_forward_proj"),
        ({"n_positions": 100_000}, "is not supported: max_length"),
        ({"d_model": "wide"}, "is damaged: d_model in config.json cannot be 'wide'"),
        ({"eos_token_id": 1}, "its tokenizer is another model's"),
    ],
)
def test_a_refusal_says_which_kind_it_is(tmp_path, changes, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(with_config(toy_checkpoint(tmp_path), **changes))


def test_weights_in_another_form_are_unsupported_and_cut_ones_damaged(tmp_path):
    weights = toy_checkpoint(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(zoo.ZooError, match="is damaged"):
        zoo.load(tmp_path)
    weights.rename(tmp_path / "tf_model.h5")
    with pytest.raises(zoo.ZooError, match="is not supported"):
        zoo.load(tmp_path)


def test_an_importers_own_bug_keeps_its_traceback(tmp_path, monkeypatch):
    monkeypatch.setattr(t5, "FAMILY", t5.FAMILY._replace(tidy=lambda arrays: arrays["typo"]))
    with pytest.raises(KeyError, match="typo"):
        zoo.load(toy_checkpoint(tmp_path))


def test_junk_in_a_config_gets_no_traceback(tmp_path):
    chance, refused = random.Random(0), 0
    ours, theirs = tmp_path / "ours", toy_checkpoint(tmp_path)
    zoo.load(theirs).save(ours)
    for folder in (theirs, ours):
        text = (folder / "config.json").read_text()
        for _ in range(40):
            part = config = json.loads(text)
            while isinstance(part[name := chance.choice(list(part))], dict) and part[name]:
                part, whole = part[name], part
                if chance.random() < 0.3:
                    part = whole
                    break
            part[name] = chance.choice([None, -1, 0, 1.5, "", "x", [], [1], {}, {"a": 1}, True])
            (folder / "config.json").write_text(json.dumps(config))
            try:
                zoo.load(folder)
            except zoo.ZooError:
                refused += 1
    assert refused > 50


@pytest.mark.slow
def test_a_published_model_refuses_another_vocabulary(tmp_path):
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(hf_hub_download("openai/whisper-tiny", name))
    shutil.copy(hf_hub_download("facebook/bart-base", "tokenizer.json"), tmp_path)
    with pytest.raises(zoo.ZooError, match="another model's"):
        zoo.load(tmp_path)
    (tmp_path / "t5").mkdir()
    shutil.copy(hf_hub_download("google-t5/t5-small", "config.json"), tmp_path / "t5")
    shutil.copy(BUNDLED / "multi30k-en-de/sentencepiece.model", tmp_path / "t5/spiece.model")
    with pytest.raises(zoo.ZooError, match="another model's: it has 8,000 tokens"):
        zoo.load(tmp_path / "t5")
