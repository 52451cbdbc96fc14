"""What the text models that keep fairseq's names and settings have in common."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo._core.validation import Fields
from zoo.config import ModelConfig
from zoo.data.tokenizers.languages import unchosen
from zoo.pretrained.families.base import (
    FAIRSEQ_NAMES,
    Files,
    activation,
    shared_size,
    their_activation,
)
from zoo.pretrained.families.generation import encoder_decoder, end_id, token_ids
from zoo.pretrained.folder import Arrays

NAMES = (
    ("source_embedding.table", "encoder.embed_tokens.weight"),
    ("embedding.table", "shared.weight"),
    ("embedding.output_table", "lm_head.weight"),
    ("embedding.bias", "final_logits_bias"),
    ("embedding_norm", "layernorm_embedding"),
    *FAIRSEQ_NAMES,
)


def config(hf_config: Fields) -> dict[str, Any]:
    return {
        "vocabulary_size": hf_config.need("vocab_size"),
        "max_length": hf_config.need("max_position_embeddings"),
        "pad_id": hf_config.get("pad_token_id", 1),
        "begin_id": hf_config.get("decoder_start_token_id", 2),
        "end_id": end_id(hf_config, 2),
        "num_encoder_layers": hf_config.need("encoder_layers"),
        "num_decoder_layers": hf_config.need("decoder_layers"),
        "hidden_dim": hf_config.need("d_model"),
        "intermediate_dim": shared_size(hf_config, "ffn_dim"),
        "num_heads": shared_size(hf_config, "attention_heads"),
        "activation": activation(hf_config.get("activation_function", "gelu")),
        "dropout": hf_config.get("dropout", 0.1),
        "attention_dropout": hf_config.get("attention_dropout", 0.0),
        "scale_embedding": hf_config.get("scale_embedding", False),
        "tie_output": hf_config.get("tie_word_embeddings", True),
        "output_bias": True,
    }


def tidy(arrays: Arrays, learned_positions: bool = True) -> None:
    for stack in ("encoder", "decoder"):
        arrays.pop(f"{stack}.version", None)
        arrays.pop(f"{stack}.embed_positions.weights", None)
        name = f"{stack}.embed_positions.weight"
        table = arrays.pop(name, None)
        if learned_positions and table is not None:
            arrays[name] = np.asarray(table)[2:]  # fairseq's positions start at 2.
    zeros = np.zeros(np.shape(arrays.get("shared.weight", []))[:1])
    arrays["final_logits_bias"] = np.ravel(arrays.get("final_logits_bias", zeros))


tidy_sinusoidal = functools.partial(tidy, learned_positions=False)


def their_sizes(config: Any) -> dict[str, Any]:
    """Returns the part of a `config.json` that every family with fairseq's layers has."""
    return {
        "is_encoder_decoder": True,
        "d_model": config.hidden_dim,
        "encoder_layers": config.num_encoder_layers,
        "decoder_layers": config.num_decoder_layers,
        "encoder_ffn_dim": config.intermediate_dim,
        "decoder_ffn_dim": config.intermediate_dim,
        "encoder_attention_heads": config.num_heads,
        "decoder_attention_heads": config.num_heads,
        "activation_function": their_activation(config.activation),
    }


def write(stored: Any, arrays: Arrays, order: Sequence[int] = ()) -> Files:
    """Undoes `tidy`, and returns the model's config and generation config.

    `order` lists our ids in the order that they are to have there, if that differs.
    """
    config: ModelConfig = stored.model.config
    order = list(order or range(config.vocabulary_size))
    _untidy(arrays, config, order)
    ids = token_ids(*map(order.index, (config.pad_id, config.begin_id, config.end_id)))
    start = stored.tokenizer.target_start
    is_forced = start and "target" not in unchosen(stored.tokenizer)
    forced_id = order.index(start[0]) if is_forced else None
    stop_ids = [order.index(token) for token in stored.decoding.stop_ids]
    settings = encoder_decoder(stored, ids, forced_id, stop_ids)
    fields = {
        "vocab_size": config.vocabulary_size,
        "max_position_embeddings": config.max_length,
        "dropout": config.dropout,
        "attention_dropout": config.attention_dropout,
        "scale_embedding": config.scale_embedding,
        "normalize_before": config.norm_first,  # for CTranslate2
    }
    return {"config.json": their_sizes(config) | ids | fields, "generation_config.json": settings}


def _untidy(arrays: Arrays, config: ModelConfig, order: list[int]) -> None:
    bias = arrays.get("final_logits_bias", np.zeros(config.vocabulary_size, "float32"))
    arrays["final_logits_bias"] = bias[None, order]
    for name in {"shared.weight", "lm_head.weight"} & arrays.keys():
        arrays[name] = arrays[name][order]
    for stack in ("encoder", "decoder"):
        if (name := f"{stack}.embed_positions.weight") in arrays:
            arrays[name] = np.pad(arrays[name], [(2, 0), (0, 0)])
    if config.source_vocabulary_size:
        arrays["decoder.embed_tokens.weight"] = arrays.pop("shared.weight")
    elif "lm_head.weight" in arrays:  # transformers then ties none of the tables.
        for stack in ("encoder", "decoder"):
            arrays[f"{stack}.embed_tokens.weight"] = arrays["shared.weight"]
