"""Copies of the small checkpoints, changed in the ways in which published ones differ.

`make_variants.py` has transformers run them, and `test_published.py` compares our outputs.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy

from zoo.pretrained.folder import Folder

HERE = Path(__file__).parent
RECORDED = HERE / "recorded"
SEARCHED = ["marian", "bart", "nllb", "t5", "llama"]
# The model's own end token stands for `True`.
SEARCHES = {
    "greedy": {"max_new_tokens": 7, "min_new_tokens": 3},
    "beam": {"num_beams": 4, "max_new_tokens": 12, "forced_eos_token_id": True},
    "opus": {
        "num_beams": 3,
        "max_new_tokens": 12,
        "forced_eos_token_id": True,
        "renormalize_logits": True,
        "length_penalty": 2.0,
        "min_new_tokens": 3,
        "early_stopping": True,
    },
}
ADDED = ["<e1>", "Zugspitze"]
WITH_ADDED = ["<e1>", "Zugspitze<e1> A dog", "A dog <e1> runs to the Zugspitze"]
TEMPLATE = """\
{% if tools is not none %}tools{% endif %}
{% for m in messages %}
{{ bos_token + m.role }} {{ {"é": "<"} | tojson }}
  {% generation %}
{{ m.content + eos_token }}
  {%- endgeneration %}
{% endfor %}
"""
NAMED_TEMPLATES = [
    {"name": "tool_use", "template": "not this one"},
    {"name": "default", "template": TEMPLATE},
]


def copy_of(name, folder):
    source = HERE / name if name == "bart" else HERE / "checkpoints" / name
    return shutil.copytree(source, folder)


def read(folder, file="config.json"):
    return json.loads((folder / file).read_text())


def change(folder, file, **changes):
    """Changes a JSON file. None removes a setting."""
    values = read(folder, file) | changes
    (folder / file).write_text(json.dumps({k: x for k, x in values.items() if x is not None}))
    return folder


def weights_of(folder):
    return {name: np.asarray(x).copy() for name, x in Folder(folder).weights().items()}


def write_weights(folder, arrays):
    (folder / "pytorch_model.bin").unlink(missing_ok=True)
    safetensors.numpy.save_file(arrays, folder / "model.safetensors", metadata={"format": "pt"})


def for_search(name, search, like_end, folder):
    """Returns a checkpoint with the settings of a `search`.

    Random weights seldom write the end token, so it takes after the token `like_end`. As in
    Opus-MT, Marian's padding gets a share of the probability.
    """
    config, arrays = read(copy_of(name, folder)), weights_of(folder)
    end, pad = config["eos_token_id"], config["pad_token_id"]
    for key, array in arrays.items():
        if key.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight")):
            array[end] = 0.9 * array[like_end]
        elif key == "final_logits_bias":
            array[0, end] = array[0, like_end]
            array[0, pad] += 6 * (name == "marian")
    write_weights(folder, arrays)
    settings = SEARCHES[search] | {"eos_token_id": end, "pad_token_id": pad}
    if settings.get("forced_eos_token_id"):
        settings["forced_eos_token_id"] = end
    if name != "llama":
        settings["decoder_start_token_id"] = config["decoder_start_token_id"]
        settings["bad_words_ids"] = [[pad]]
        settings["no_repeat_ngram_size"] = 2
    if name == "bart":
        settings |= {"forced_bos_token_id": 0, "min_new_tokens": 3}
    if name == "nllb":
        settings["forced_bos_token_id"] = read(folder, "outputs.json")["target"][0]
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


def with_named_templates(folder):
    (copy_of("llama", folder) / "chat_template.jinja").unlink()
    return change(folder, "tokenizer_config.json", chat_template=NAMED_TEMPLATES)
