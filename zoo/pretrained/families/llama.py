"""Llama's architecture (Touvron et al. 2023), which SmolLM2 has, as Hugging Face stores it."""

import functools
from typing import Any

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.pretrained.families import causal
from zoo.pretrained.families.base import Family, Files, Writer, activation, their_activation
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


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    settings = hf_config.get("rope_scaling", {}) | hf_config.get("rope_parameters", {})
    rope = Fields(settings, hf_config.file)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind != "default":
        raise UnsupportedError(f"its rotary positions are scaled ({kind})")
    if hf_config.get("attention_bias", False) != hf_config.get("mlp_bias", False):
        raise UnsupportedError("attention_bias and mlp_bias differ")
    return causal.config(folder, hf_config, hf_config.need("max_position_embeddings")) | {
        "num_decoder_layers": hf_config.need("num_hidden_layers"),
        "hidden_dim": hf_config.need("hidden_size"),
        "intermediate_dim": hf_config.need("intermediate_size"),
        "num_heads": hf_config.need("num_attention_heads"),
        "num_key_value_heads": hf_config.get("num_key_value_heads", None, int),
        "head_dim": hf_config.get("head_dim", None, int),
        "activation": activation(hf_config.get("hidden_act", "silu")),
        "gated": True,
        "use_bias": hf_config.get("attention_bias", False),
        "norm": "rms",
        "norm_epsilon": hf_config.get("rms_norm_eps", 1e-6),
        "dropout": 0.0,
        "attention_dropout": hf_config.get("attention_dropout", 0.0),
        "positions": "rotary",
        "rotary_wavelength": rope.get("rope_theta", hf_config.get("rope_theta", 1e4), float),
        "tie_output": hf_config.get("tie_word_embeddings", False),
    }


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    return causal.parts("Llama", folder, hf_config, _config(folder, hf_config))


def _tidy(arrays: Arrays) -> None:
    for name in [name for name in arrays if name.endswith("rotary_emb.inv_freq")]:
        del arrays[name]


def _write(stored: Any, arrays: Arrays) -> Files:
    config = stored.model.config
    fields = {
        "max_position_embeddings": config.max_length,
        "num_hidden_layers": config.num_decoder_layers,
        "hidden_size": config.hidden_dim,
        "intermediate_size": config.intermediate_dim,
        "num_attention_heads": config.num_heads,
        "num_key_value_heads": config.num_key_value_heads,
        "head_dim": config.head_dim,
        "hidden_act": their_activation(config.activation),
        "attention_bias": config.use_bias,
        "mlp_bias": config.use_bias,
        "rms_norm_eps": config.norm_epsilon,
        "attention_dropout": config.attention_dropout,
        "rope_theta": config.rotary_wavelength,
    }
    return causal.write(stored, fields)


_WRITER = Writer("LlamaForCausalLM", functools.partial(causal.claims, "rotary"), _write)
FAMILY = Family(_config, _parts, NAMES, _tidy, writer=_WRITER)
