"""Whisper, as Hugging Face stores it."""

import dataclasses
from typing import Any

import numpy as np

from zoo.decoding.options import DecodingOptions
from zoo.families.base import FAIRSEQ_NAMES, Family, alike
from zoo.families.whisper.tokens import WhisperTokenizer, WhisperTokens
from zoo.fields import Fields
from zoo.store.folder import Arrays, Folder

CARD = """# Whisper

A speech recogniser by Radford et al. 2022, read from a Hugging Face checkpoint. That checkpoint's
page gives its training data and its terms.
"""
_NAMES = (
    ("embedding.table", "decoder.embed_tokens.weight"),
    ("embedding.output_table", "proj_out.weight"),
    ("front_end.stem.convolutions.0", "conv1"),
    ("front_end.stem.convolutions.1", "conv2"),
    *FAIRSEQ_NAMES,
)


def _config(folder: Folder, theirs: Fields) -> dict[str, Any]:
    generation = folder.fields("generation_config.json")
    return {
        "source": "audio",
        "vocabulary_size": theirs.need("vocab_size"),
        "max_length": theirs.need("max_target_positions"),
        # Whisper pads with its end token. We need one that no target holds: "previous text".
        "pad_id": generation.need("no_timestamps_token_id") - 2,
        "begin_id": generation.need("decoder_start_token_id"),
        "end_id": generation.need("eos_token_id"),
        "num_encoder_layers": theirs.need("encoder_layers"),
        "num_decoder_layers": theirs.need("decoder_layers"),
        "hidden_dim": theirs.need("d_model"),
        "intermediate_dim": alike(theirs, "ffn_dim"),
        "num_heads": alike(theirs, "attention_heads"),
        "activation": "gelu",
        "dropout": theirs.get("dropout", 0.0),
        "positions": "learned",
        "scale_embedding": False,
        "num_mels": theirs.need("num_mel_bins"),
        "max_seconds": theirs.need("max_source_positions") // 50,
        "audio_norm": "fixed",
        "first_stride": 1,
        "pad_audio": True,
    }


def _parts(folder: Folder, theirs: Fields) -> dict[str, Any]:
    # Not config.json, whose ids force English for some checkpoints.
    generation = folder.fields("generation_config.json")
    languages = generation.get("lang_to_id", {}, dict[str, int])
    tokens = WhisperTokens(
        start=generation.need("decoder_start_token_id"),
        no_timestamps=generation.need("no_timestamps_token_id"),
        languages={name.strip("<|>"): token for name, token in languages.items()},
        tasks=generation.get("task_to_id", {}, dict[str, int]),
        suppress=generation.get("suppress_tokens", [], list[int]),
        suppress_first=generation.get("begin_suppress_tokens", [], list[int]),
        alignment_heads=generation.get("alignment_heads", [], list[list[int]]),
    )
    decoding = DecodingOptions(max_length=theirs.need("max_target_positions") // 2)
    return _with_tokenizer(folder, tokens) | {"decoding": decoding, "card": CARD}


def _restore(folder: Folder, stored: Fields) -> dict[str, Any]:
    fields = dataclasses.fields(WhisperTokens)
    tokens = WhisperTokens(**{x.name: stored.need(x.name, x.type) for x in fields})
    return _with_tokenizer(folder, tokens)


def _with_tokenizer(folder: Folder, tokens: WhisperTokens) -> dict[str, Any]:
    tokenizer = WhisperTokenizer(folder.read(WhisperTokenizer.file_name), tokens)
    return {"tokenizer": tokenizer, "whisper": tokens}


def _tidy(arrays: Arrays) -> None:
    # A key's bias would shift all of a query's scores alike, so Whisper has none.
    for name in [name for name in arrays if name.endswith("k_proj.weight")]:
        arrays[name.replace("weight", "bias")] = np.zeros(arrays[name].shape[:1])


FAMILY = Family(_config, _parts, _NAMES, _tidy, _restore)
