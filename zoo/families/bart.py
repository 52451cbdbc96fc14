"""BART, as Hugging Face stores it."""

import json
import logging
from typing import Any

import numpy as np
import tokenizers

from zoo.decoding.options import DecodingOptions
from zoo.errors import UnsupportedError, ZooError
from zoo.families.base import FAIRSEQ_NAMES, Family, alike
from zoo.fields import Fields
from zoo.store.folder import Arrays, Folder
from zoo.tokenizers.byte_pairs import BytePairTokenizer

logger = logging.getLogger(__name__)

CARD = """# BART

An encoder-decoder by Lewis et al. 2020, read from a Hugging Face checkpoint. That checkpoint's page
gives its training data and its terms.
"""
_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "relu": "relu", "silu": "silu"}
_NAMES = (
    ("embedding.table", "shared.weight"),
    ("embedding.output_table", "lm_head.weight"),
    ("embedding.bias", "final_logits_bias"),
    ("embedding_norm", "layernorm_embedding"),
    *FAIRSEQ_NAMES,
)
_SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
# Settings that our search lacks, each with the value at which it does nothing.
_LACKING = {"do_sample": False, "repetition_penalty": 1, "bad_words_ids": [], "num_beam_groups": 1}
_UNSET_LENGTH = 20  # transformers' own default, which it wrote into many configs


def _config(folder: Folder, theirs: Fields) -> dict[str, Any]:
    if (activation := theirs.get("activation_function", "gelu")) not in _ACTIVATIONS:
        raise UnsupportedError(f"its activation is {activation!r}")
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
        "activation": _ACTIVATIONS[activation],
        "norm_first": False,
        "dropout": theirs.get("dropout", 0.1),
        "attention_dropout": theirs.get("attention_dropout", 0.0),
        "positions": "learned",
        "embedding_norm": True,
        "scale_embedding": theirs.get("scale_embedding", False),
        "tie_output": theirs.get("tie_word_embeddings", True),
        "output_bias": True,
    }


def _parts(folder: Folder, theirs: Fields) -> dict[str, Any]:
    has_own = folder.has("generation_config.json")
    generation = folder.fields("generation_config.json") if has_own else theirs
    described = _tokenizer_json(folder)
    for token in described.get("added_tokens", [], list[dict]):
        if token.get("content") == "<mask>":  # Users type it, if the model has a row for it.
            token["special"] = token.get("id") not in range(theirs.need("vocab_size"))
    tokenizer = BytePairTokenizer(json.dumps(described.values).encode())
    forced = generation.get("forced_bos_token_id", None, int)
    tokenizer.source_start = [theirs.get("bos_token_id", 0)]
    tokenizer.target_start = [] if forced is None else [forced]
    decoding = _decoding(generation, len(tokenizer.target_start))
    # Only summarisers set a least length, and their input must not be split into sentences.
    task = "summarisation" if decoding.min_length else None
    parts = {"tokenizer": tokenizer, "decoding": decoding, "card": CARD}
    return parts | {"task": task, "translates": False}


def _tokenizer_json(folder: Folder) -> Fields:
    """Many fine-tuned folders have only the two files that came before it."""
    older = ("vocab.json", "merges.txt")
    if folder.has("tokenizer.json") or not all(map(folder.has, older)):
        return folder.fields("tokenizer.json")
    try:
        made = tokenizers.ByteLevelBPETokenizer(*(str(folder.path / name) for name in older))
    except Exception:  # The library raises nothing narrower.
        raise ZooError("vocab.json and merges.txt do not make a tokenizer") from None
    made.add_special_tokens([tokenizers.AddedToken(x, lstrip=x == "<mask>") for x in _SPECIAL])
    return Fields.parse(made.to_str().encode(), "vocab.json")


def _decoding(theirs: Fields, forced: int) -> DecodingOptions:
    """Their lengths count the start token and any forced one, and the longest counts the end."""
    for name, idle in _LACKING.items():
        if theirs.values.get(name) not in (None, idle):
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


def _tidy(arrays: Arrays) -> None:
    for stack in ("encoder", "decoder"):
        arrays.pop(f"{stack}.version", None)
        if (name := f"{stack}.embed_positions.weight") in arrays:
            arrays[name] = arrays[name][2:]  # Its positions count from 2.
    zeros = np.zeros(np.shape(arrays.get("shared.weight", []))[:1])
    arrays["final_logits_bias"] = arrays.get("final_logits_bias", zeros).reshape(-1)


FAMILY = Family(_config, _parts, _NAMES, _tidy)
