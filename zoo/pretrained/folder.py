"""Reads a model folder: a config, weights, a tokenizer and a card. See docs/models.md."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from zoo.data import Tokenizer
from zoo.data.byte_pairs import BytePairTokenizer
from zoo.data.words import WordFeatures
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError, first_line
from zoo.models import Classifier, LabellerConfig, ModelConfig, Seq2Seq, Tagger
from zoo.models.weights import assign_weights
from zoo.pretrained.backbone import WordPieces
from zoo.pretrained.stored import (
    CARD,
    CONFIG,
    WEIGHTS,
    LabelModel,
    SpeechModel,
    StoredModel,
    TextModel,
)
from zoo.pretrained.whisper_tokens import WhisperTokens
from zoo.validation import check_names

_LABELLERS = {"classifier": Classifier, "tagger": Tagger}


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{CONFIG} is not valid JSON ({first_line(error)})") from None
    if not isinstance(config, dict):
        raise ZooError(f"{CONFIG} is not a JSON object")
    return config


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    if not (folder / WEIGHTS).is_file():
        raise ZooError(f"{WEIGHTS} is missing")
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ZooError(f"{WEIGHTS} is damaged ({first_line(error)})") from None


def check_size(config: ModelConfig, arrays: dict[str, np.ndarray]) -> None:
    """Refuses, before anything is allocated, a config that claims far more than the file holds."""
    heads = config.num_heads * config.head_dim if config.head_dim else config.hidden_dim
    depth = config.num_encoder_layers + config.num_decoder_layers
    rows = config.vocabulary_size + depth * (heads + config.intermediate_dim)
    _check_holds(arrays, rows * config.hidden_dim)


def read_folder(folder: Path, config: dict[str, Any]) -> StoredModel:
    arrays = read_weights(folder)
    card = (folder / CARD).read_text("utf-8", errors="replace") if (folder / CARD).is_file() else ""
    read = _read_labeller if "kind" in config else _read_seq2seq
    stored = read(folder, config, arrays, card)
    assign_weights(stored.model, arrays)
    return stored


def _read_seq2seq(
    folder: Path, config: dict[str, Any], arrays: dict[str, np.ndarray], card: str
) -> StoredModel:
    architecture = {
        x: config["architecture"][x] for x in ("config", "encoder_block", "decoder_block")
    }
    check_names(ModelConfig, architecture["config"])
    check_size(ModelConfig(**architecture["config"]), arrays)
    model = Seq2Seq.from_config(architecture)
    check_names(DecodingOptions, config["decoding"])
    decoding = DecodingOptions(**config["decoding"])
    if config.get("whisper"):
        byte_pairs = BytePairTokenizer((folder / BytePairTokenizer.file_name).read_bytes())
        return SpeechModel(model, byte_pairs, decoding, card, WhisperTokens(**config["whisper"]))
    tokenizer = Tokenizer.load(folder / Tokenizer.file_name)
    if model.config.source == "audio":
        return SpeechModel(model, tokenizer, decoding, card)
    task = config.get("task"), tuple(config.get("symbols", ()))
    return TextModel(model, tokenizer, decoding, card, config["prefix"], *task)


def _read_labeller(
    folder: Path, config: dict[str, Any], arrays: dict[str, np.ndarray], card: str
) -> StoredModel:
    architecture = {x: config["architecture"][x] for x in ("config", "backbone", "encoder_block")}
    check_names(LabellerConfig, architecture["config"])
    own, backbone = LabellerConfig(**architecture["config"]), architecture["backbone"]
    sizes = backbone["config"] if backbone else architecture["config"]
    width, depth = sizes["hidden_dim"], sizes["num_layers"] * (own.context == "attention")
    tables = sum(
        sizes.get(x, 0) for x in ("vocabulary_size", "max_sequence_length", "num_segments")
    )
    if own.input == "one_hot" and own.context != "none":
        tables *= own.window
    blocks = depth * (width + sizes["intermediate_dim"]) + own.num_labels + width
    _check_holds(arrays, tables * sizes.get("embedding_dim", width) + blocks * width)
    reader = WordPieces if backbone else WordFeatures
    tokenizer = reader((folder / reader.file_name).read_bytes())
    model = _LABELLERS[config["kind"]].from_config(architecture)
    return LabelModel(model, tokenizer, card=card, labels=tuple(config["labels"]))


def _check_holds(arrays: dict[str, np.ndarray], weights: int) -> None:
    # A subclassed block may have fewer weights than ours, so the bound is loose.
    if weights > 4 * sum(array.size for array in arrays.values()):
        raise ZooError(f"{CONFIG} describes a larger model than {WEIGHTS} holds")
