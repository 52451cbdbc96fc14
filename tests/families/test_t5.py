import json
import re

import numpy as np
import pytest
import safetensors.numpy

import zoo
from tests.support import lines
from zoo.data import Tokenizer


@pytest.mark.parametrize(
    ("model", "outputs"),
    [
        ("google-t5/t5-small", "t5-small.newstest2014-first200.de"),
        ("google/flan-t5-small", "flan-t5-small.newstest2014-first50.de"),
    ],
)
@pytest.mark.slow
def test_greedy_output_equals_that_of_transformers(model, outputs):
    expected = lines(f"data/expected/{outputs}")[:50]
    translator = zoo.load(model, prefix="translate English to German: ", max_length=128)
    actual = translator(lines("data/wmt14/newstest2014.en")[: len(expected)])
    # transformers shows no unknown token, where we have the missing letter or its mark.
    actual = [re.sub("[ÄÖ\u2047]", "", text) for text in actual]
    assert np.mean([a == b for a, b in zip(actual, expected, strict=True)]) >= 0.98


def toy_checkpoint(folder, change=lambda weights: None):
    """A T5 of one layer with random weights, laid out as transformers saves it."""
    shapes = {"shared": (16, 4)}
    for stack, parts in (("encoder", ["Self"]), ("decoder", ["Self", "EncDec"])):
        layer = f"{stack}.block.0.layer"
        shapes[f"{stack}.final_layer_norm"] = (4,)
        shapes[f"{layer}.0.SelfAttention.relative_attention_bias"] = (32, 2)
        shapes |= {f"{layer}.{i}.layer_norm": (4,) for i in range(len(parts) + 1)}
        shapes |= {f"{layer}.{len(parts)}.DenseReluDense.{x}": (4, 4) for x in ("wi", "wo")}
        for i, part in enumerate(parts):
            shapes |= {f"{layer}.{i}.{part}Attention.{x}": (4, 4) for x in "qkvo"}
    random = np.random.default_rng(0)
    weights = {f"{k}.weight": random.random(shape, "float32") for k, shape in shapes.items()}
    change(weights)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    sizes = {"vocab_size": 16, "d_model": 4, "d_ff": 4, "d_kv": 2, "num_heads": 2, "num_layers": 1}
    (folder / "config.json").write_text(
        json.dumps({"model_type": "t5", "eos_token_id": 2, **sizes})
    )
    (folder / "spiece.model").write_bytes(Tokenizer.learn(["a b c"], 12).proto)
    return folder


def test_a_local_checkpoint_loads_and_saves_as_one_of_ours(tmp_path):
    imported = zoo.load(toy_checkpoint(tmp_path))
    imported.save(tmp_path / "ours")
    assert zoo.load(tmp_path / "ours").score("a", "b") == imported.score("a", "b")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda w: w.pop("decoder.final_layer_norm.weight"),
            "missing, such as decoder.final_layer",
        ),
        (lambda w: w.update(extra=np.zeros(1)), "unused, such as extra"),
        (lambda w: w.update({"shared.weight": np.zeros((15, 4))}), "has shape"),
    ],
)
def test_every_tensor_is_checked(tmp_path, change, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(toy_checkpoint(tmp_path, change))
