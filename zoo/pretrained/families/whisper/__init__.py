"""Whisper, as Hugging Face stores it."""

import dataclasses
from typing import Any

import numpy as np

from zoo._core.validation import Fields
from zoo.decoding.options import DecodingOptions
from zoo.pretrained.families import generation
from zoo.pretrained.families.base import FAIRSEQ_NAMES, Family, Writer, card, shared_size
from zoo.pretrained.families.whisper import exporting
from zoo.pretrained.families.whisper.settings import special_tokens, tokenizer_json
from zoo.pretrained.families.whisper.tokens import WhisperTokenizer, WhisperTokens
from zoo.pretrained.folder import Arrays, Folder

CARD = card("Whisper", "A speech recogniser by Radford et al. 2022")
_NAMES = (
    ("embedding.table", "decoder.embed_tokens.weight"),
    ("embedding.output_table", "proj_out.weight"),
    ("front_end.stem.convolutions.0", "conv1"),
    ("front_end.stem.convolutions.1", "conv2"),
    *FAIRSEQ_NAMES,
)


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    tokens = special_tokens(folder, hf_config)
    return {
        "source": "audio",
        "vocabulary_size": hf_config.need("vocab_size"),
        "max_length": hf_config.need("max_target_positions"),
        # Whisper pads with its end token. We need a token that no target holds.
        "pad_id": tokens.previous_text,
        "begin_id": tokens.start,
        "end_id": hf_config.need("eos_token_id"),
        "num_encoder_layers": hf_config.need("encoder_layers"),
        "num_decoder_layers": hf_config.need("decoder_layers"),
        "hidden_dim": hf_config.need("d_model"),
        "intermediate_dim": shared_size(hf_config, "ffn_dim"),
        "num_heads": shared_size(hf_config, "attention_heads"),
        "activation": "gelu",
        "dropout": hf_config.get("dropout", 0.0),
        "positions": "learned",
        "scale_embedding": False,
        "num_mels": hf_config.need("num_mel_bins"),
        "max_seconds": hf_config.need("max_source_positions") // 50,
        "audio_norm": "fixed",
        "first_stride": 1,
        "pad_audio": True,
    }


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    tokens = special_tokens(folder, hf_config)
    options = generation.search_options(generation.read_settings(folder, hf_config))
    decoding = DecodingOptions(max_length=hf_config.need("max_target_positions") // 2, **options)
    return _with_tokenizer(folder, tokens) | {"decoding": decoding, "card": CARD}


def _restore(folder: Folder, stored: Fields) -> dict[str, Any]:
    stored = stored._replace(values={"translates": True} | stored.values)  # Version 1 lacks it.
    fields = dataclasses.fields(WhisperTokens)
    tokens = WhisperTokens(**{x.name: stored.need(x.name, x.type) for x in fields})
    return _with_tokenizer(folder, tokens)


def _with_tokenizer(folder: Folder, tokens: WhisperTokens) -> dict[str, Any]:
    tokenizer = WhisperTokenizer(tokenizer_json(folder), tokens)
    return {"tokenizer": tokenizer, "prompter": tokens}


def _tidy(arrays: Arrays) -> None:
    # A key's bias would shift all of a query's scores alike, so Whisper has none.
    for name in [name for name in arrays if name.endswith("k_proj.weight")]:
        arrays[name.replace("weight", "bias")] = np.zeros(arrays[name].shape[:1])


_WRITER = Writer("WhisperForConditionalGeneration", exporting.claims, exporting.write)
FAMILY = Family(_config, _parts, _NAMES, _tidy, _restore, kind="audio", writer=_WRITER)
