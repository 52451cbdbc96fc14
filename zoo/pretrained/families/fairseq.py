"""What the text models that keep fairseq's names and settings have in common."""

import logging
from typing import Any

import numpy as np

from zoo._core.validation import Fields
from zoo.decoding.options import DecodingOptions
from zoo.pretrained.families.base import FAIRSEQ_NAMES, activation, alike
from zoo.pretrained.folder import Arrays, Folder

logger = logging.getLogger(__name__)

NAMES = (
    ("source_embedding.table", "encoder.embed_tokens.weight"),
    ("embedding.table", "shared.weight"),
    ("embedding.output_table", "lm_head.weight"),
    ("embedding.bias", "final_logits_bias"),
    ("embedding_norm", "layernorm_embedding"),
    *FAIRSEQ_NAMES,
)
# Settings that our search lacks, each with the value at which it does nothing.
_LACKING = {"do_sample": False, "repetition_penalty": 1, "bad_words_ids": [], "num_beam_groups": 1}
_UNSET_LENGTH = 20  # transformers' own default, which it wrote into many configs


def config(theirs: Fields) -> dict[str, Any]:
    return {
        "vocabulary_size": theirs.need("vocab_size"),
        "max_length": theirs.need("max_position_embeddings"),
        "pad_id": theirs.get("pad_token_id", 1),
        "begin_id": theirs.get("decoder_start_token_id", 2),
        "end_id": theirs.get("eos_token_id", 2),
        "num_encoder_layers": theirs.need("encoder_layers"),
        "num_decoder_layers": theirs.need("decoder_layers"),
        "hidden_dim": theirs.need("d_model"),
        "intermediate_dim": alike(theirs, "ffn_dim"),
        "num_heads": alike(theirs, "attention_heads"),
        "activation": activation(theirs.get("activation_function", "gelu")),
        "dropout": theirs.get("dropout", 0.1),
        "attention_dropout": theirs.get("attention_dropout", 0.0),
        "scale_embedding": theirs.get("scale_embedding", False),
        "tie_output": theirs.get("tie_word_embeddings", True),
        "output_bias": True,
    }


def generation(folder: Folder, theirs: Fields) -> Fields:
    has_own = folder.has("generation_config.json")
    return folder.fields("generation_config.json") if has_own else theirs


def decoding(theirs: Fields, forced: int, pad_id: int = 1) -> DecodingOptions:
    """Their lengths count the start token and any forced one, and the longest counts the end."""
    for name, idle in _LACKING.items():
        if theirs.values.get(name) not in (None, idle, [[pad_id]]):  # We never write padding.
            logger.warning(f"{theirs.file} sets {name}, which is not applied")
    longest = theirs.get("max_new_tokens", -1) + 1 or theirs.get("max_length", _UNSET_LENGTH)
    shortest = theirs.get("min_new_tokens", -1) + 1 or theirs.get("min_length", 0)
    return DecodingOptions(
        beam_size=theirs.get("num_beams", 1),
        length_penalty=theirs.get("length_penalty", 1.0),
        min_length=max(shortest - 1 - forced, 0),
        max_length=None if longest == _UNSET_LENGTH else longest - 2 - forced,
        no_repeat_ngram=theirs.get("no_repeat_ngram_size", 0),
        early_stopping=theirs.values.get("early_stopping") is True,
    )


def tidy(arrays: Arrays, learned_positions: bool = True) -> None:
    for stack in ("encoder", "decoder"):
        arrays.pop(f"{stack}.version", None)
        arrays.pop(f"{stack}.embed_positions.weights", None)
        table = arrays.pop(name := f"{stack}.embed_positions.weight", None)
        if learned_positions and table is not None:
            arrays[name] = np.asarray(table)[2:]  # They count from 2.
    zeros = np.zeros(np.shape(arrays.get("shared.weight", []))[:1])
    arrays["final_logits_bias"] = np.ravel(arrays.get("final_logits_bias", zeros))
