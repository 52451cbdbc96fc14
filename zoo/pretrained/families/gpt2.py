"""GPT-2 (Radford et al. 2019), as Hugging Face stores it."""

import functools
import re
from typing import Any

import numpy as np

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.pretrained.families import causal
from zoo.pretrained.families.base import Family, Files, Writer, activation, their_activation
from zoo.pretrained.folder import Arrays, Folder
from zoo.pretrained.weight_files import LazyArray

NAMES = (
    ("embedding.table", "wte.weight"),
    ("embedding.output_table", "lm_head.weight"),
    ("decoder.positions.table", "wpe.weight"),
    ("decoder.final_norm", "ln_f"),
    ("decoder.blocks", "h"),
    ("self_attention_norm", "ln_1"),
    ("feed_forward_norm", "ln_2"),
    ("self_attention.output", "attn.c_proj"),
    ("self_attention", "attn"),
    ("feed_forward.inner", "mlp.c_fc"),
    ("feed_forward.outer", "mlp.c_proj"),
    ("(kernel|gamma)$", "weight"),
    ("beta$", "bias"),
)


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    for name in ("scale_attn_by_inverse_layer_idx", "add_cross_attention"):
        if hf_config.get(name, False):
            raise UnsupportedError(f"it sets {name}")
    return causal.config(folder, hf_config, hf_config.need("n_positions")) | {
        "num_decoder_layers": hf_config.need("n_layer"),
        "hidden_dim": hf_config.need("n_embd"),
        "intermediate_dim": hf_config.get("n_inner", 4 * hf_config.need("n_embd")),
        "num_heads": hf_config.need("n_head"),
        "score": "scaled_dot" if hf_config.get("scale_attn_weights", True) else "dot",
        "activation": activation(hf_config.get("activation_function", "gelu_new")),
        "norm_epsilon": hf_config.get("layer_norm_epsilon", 1e-5),
        "dropout": hf_config.get("resid_pdrop", 0.1),
        "attention_dropout": hf_config.get("attn_pdrop", 0.1),
        "positions": "learned",
        "tie_output": hf_config.get("tie_word_embeddings", True),
    }


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    return causal.parts("GPT-2", folder, hf_config, _config(folder, hf_config))


def _tidy(arrays: Arrays) -> None:
    """Splits the fused query-key-value kernel, and transposes the kernels to PyTorch's layout."""

    def part(array: Any, number: int, count: int) -> LazyArray:
        shape = (array.shape[-1] // count, *array.shape[:-1])
        return LazyArray(shape, functools.partial(_part, array, number, count))

    for name in list(arrays):
        if re.search(r"\.attn\.(masked_)?bias$", name):
            del arrays[name]  # the causal mask
        elif ".c_attn." in name:
            fused = arrays.pop(name)
            for number, projection in enumerate(("query", "key", "value")):
                arrays[name.replace("c_attn", projection)] = part(fused, number, 3)
        elif re.search(r"\.c_(proj|fc)\.weight$", name):
            arrays[name] = part(arrays[name], 0, 1)


def _part(array: Any, number: int, count: int) -> np.ndarray:
    return np.array_split(np.asarray(array), count, axis=-1)[number].T


def _write(stored: Any, arrays: Arrays) -> Files:
    for name in list(arrays):
        if ".attn.query." in name:
            parts = [arrays.pop(name.replace("query", x)) for x in ("query", "key", "value")]
            arrays[name.replace("query", "c_attn")] = np.concatenate(parts).T
        elif re.search(r"\.c_(proj|fc)\.weight$", name):
            arrays[name] = arrays[name].T
    config = stored.model.config
    fields = {
        "n_positions": config.max_length,
        "n_layer": config.num_decoder_layers,
        "n_embd": config.hidden_dim,
        "n_inner": config.intermediate_dim,
        "n_head": config.num_heads,
        "scale_attn_weights": config.score == "scaled_dot",
        "activation_function": their_activation(config.activation),
        "layer_norm_epsilon": config.norm_epsilon,
        "resid_pdrop": config.dropout,
        "attn_pdrop": config.attention_dropout,
    }
    return causal.write(stored, fields)


_WRITER = Writer(
    "GPT2LMHeadModel", functools.partial(causal.claims, "learned"), _write, "transformer."
)
FAMILY = Family(_config, _parts, NAMES, _tidy, writer=_WRITER)
