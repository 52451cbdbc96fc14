"""Llama's architecture (Touvron et al. 2023), which SmolLM2 has, as Hugging Face stores it."""

from typing import Any

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.pretrained.families import causal
from zoo.pretrained.families.base import Family, activation
from zoo.pretrained.folder import Arrays, Folder

NAMES = (
    ("embedding.table", "embed_tokens.weight"),
    ("embedding.output_table", "lm_head.weight"),
    ("decoder.final_norm", "norm"),
    ("decoder.blocks", "layers"),
    ("self_attention_norm", "input_layernorm"),
    ("feed_forward_norm", "post_attention_layernorm"),
    (r"self_attention\.(.)\w+", r"self_attn.\1_proj"),
    ("feed_forward.inner", "mlp.up_proj"),
    ("feed_forward.gate", "mlp.gate_proj"),
    ("feed_forward.outer", "mlp.down_proj"),
    ("(kernel|scale)$", "weight"),
)


def _config(folder: Folder, theirs: Fields) -> dict[str, Any]:
    rope = Fields(theirs.get("rope_scaling", {}) | theirs.get("rope_parameters", {}), theirs.file)
    if (kind := rope.get("rope_type", rope.get("type", "default"))) != "default":
        raise UnsupportedError(f"its rotary positions are scaled ({kind})")
    if theirs.get("attention_bias", False) != theirs.get("mlp_bias", False):
        raise UnsupportedError("attention_bias and mlp_bias differ")
    return causal.config(theirs, theirs.need("max_position_embeddings")) | {
        "num_decoder_layers": theirs.need("num_hidden_layers"),
        "hidden_dim": theirs.need("hidden_size"),
        "intermediate_dim": theirs.need("intermediate_size"),
        "num_heads": theirs.need("num_attention_heads"),
        "num_key_value_heads": theirs.get("num_key_value_heads", None, int),
        "head_dim": theirs.get("head_dim", None, int),
        "activation": activation(theirs.get("hidden_act", "silu")),
        "gated": True,
        "use_bias": theirs.get("attention_bias", False),
        "norm": "rms",
        "norm_epsilon": theirs.get("rms_norm_eps", 1e-6),
        "dropout": 0.0,
        "attention_dropout": theirs.get("attention_dropout", 0.0),
        "positions": "rotary",
        "rotary_wavelength": rope.get("rope_theta", theirs.get("rope_theta", 1e4), float),
        "tie_output": theirs.get("tie_word_embeddings", False),
    }


def _parts(folder: Folder, theirs: Fields) -> dict[str, Any]:
    return causal.parts("Llama", folder, theirs, theirs.need("max_position_embeddings"))


def _tidy(arrays: Arrays) -> None:
    for name in [name for name in arrays if name.endswith("rotary_emb.inv_freq")]:
        del arrays[name]


FAMILY = Family(_config, _parts, NAMES, _tidy)
