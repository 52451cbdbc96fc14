"""Builds any model from its files: one of our folders, or a checkpoint of a family."""

import functools
from pathlib import Path
from typing import Any

from zoo import families
from zoo.decoding.options import DecodingOptions
from zoo.errors import UnavailableError, UnsupportedError, ZooError
from zoo.fields import Fields
from zoo.internals import without_values
from zoo.models import Classifier, LabellerConfig, ModelConfig, Seq2Seq, Tagger
from zoo.models.base import find_block, is_ours
from zoo.models.weights import assign_weights, named_weights
from zoo.store import tokenizer_file
from zoo.store.catalogue import locate
from zoo.store.folder import CARD, CONFIG, WEIGHTS, Arrays, Folder
from zoo.store.stored import (
    FORMAT_VERSION,
    LabelModel,
    SpeechModel,
    StoredModel,
    TextModel,
    read_text_settings,
)
from zoo.tokenizers.words import WordFeatures, WordPieces
from zoo.validation import check_names


def load_model(name: str | Path) -> StoredModel:
    """Reads a bundled name, a folder or a Hub id. It runs no code from the model's files."""
    folder = locate(name)
    if not folder.has(CONFIG):
        raise ZooError(f"{name} is not a model folder: it has no {CONFIG}")
    # Only what the readers raise on purpose is blamed on the files. A bug keeps its traceback.
    try:
        config = folder.fields()
        read = _read if "format_version" in config.values else _import
        return read(folder, config)
    except UnavailableError:
        raise
    except UnsupportedError as error:
        raise ZooError(f"{name} is not supported: {error}") from None
    except ZooError as error:
        raise ZooError(
            f"{name} is damaged: {error}; copy, download or train the model again"
        ) from None


def load_text_model(name: str | Path) -> TextModel:
    loaded = load_model(name)
    if not isinstance(loaded, TextModel):
        raise ZooError(f"{name} is not a model from text to text, which this needs")
    return loaded


def _import(folder: Folder, theirs: Fields) -> StoredModel:
    if (kind := theirs.get("model_type", "nameless")) not in families.NAMES:
        known = ", ".join(families.NAMES)
        raise UnsupportedError(f"it is a {kind!r} model; those that load are {known}")
    family = families.family(kind)
    fields = family.config(folder, theirs)
    try:
        config = ModelConfig(**fields)
    except ZooError as error:
        raise UnsupportedError(error) from None
    parts = family.parts(folder, theirs)
    tokenizer_file.check(parts["tokenizer"], config, theirs)
    shared = config.source_vocabulary_size is None
    arrays, fields["tie_output"] = family.read_weights(folder, config.tie_output, shared)
    _check_holds(arrays, _size(config))
    model = without_values(lambda: Seq2Seq(ModelConfig(**fields)))
    shapes = {name: tuple(weight.shape) for name, weight in named_weights(model).items()}
    assign_weights(model, family.renamed(arrays, shapes))
    return (SpeechModel if config.source == "audio" else TextModel)(model, **parts)


def _read(folder: Folder, config: Fields) -> StoredModel:
    if (version := config.need("format_version")) > FORMAT_VERSION:
        raise UnsupportedError(f"it has format version {version}; upgrade seq2seq-zoo to open it")
    arrays = folder.weights()
    card = folder.read(CARD).decode(errors="replace") if folder.has(CARD) else ""
    kind, parts = (_labeller if "kind" in config.values else _seq2seq)(folder, config, arrays)
    # Recipes and families write a card, and size the table to the tokenizer.
    tokenizer_file.check(parts["tokenizer"], parts["model"].config, config, by_hand=not card)
    assign_weights(parts["model"], arrays)
    return kind(card=card, **parts)


def _seq2seq(folder: Folder, config: Fields, arrays: Arrays) -> tuple[type, dict[str, Any]]:
    architecture = config.section("architecture")
    fields = architecture.need("config", dict)
    _check_holds(arrays, _size(_record(ModelConfig, fields)))
    blocks = {x: architecture.need(x, str) for x in ("encoder_block", "decoder_block")}
    make = functools.partial(Seq2Seq.from_config, blocks | {"config": fields})
    # A user's block may make its weights only when it is called, which needs the others' values.
    are_ours = all(is_ours(find_block(name, object)) for name in blocks.values())
    model = without_values(make) if are_ours else make()
    parts = {"model": model, "decoding": _record(DecodingOptions, config.need("decoding", dict))}
    for name in families.NAMES:
        if config.get(name, {}) and (restore := families.family(name).restore):
            parts |= restore(folder, config.section(name))
    parts["tokenizer"] = parts.get("tokenizer") or tokenizer_file.read(folder, config)
    if model.config.source == "audio":
        return SpeechModel, parts
    return TextModel, parts | read_text_settings(config, model.config.end_id)


def _labeller(folder: Folder, config: Fields, arrays: Arrays) -> tuple[type, dict[str, Any]]:
    architecture = config.section("architecture")
    fields, backbone = architecture.need("config", dict), architecture.section("backbone")
    own = _record(LabellerConfig, fields)
    sizes = (backbone if backbone.values else architecture).section("config")
    width, depth = sizes.need("hidden_dim"), sizes.need("num_layers") * (own.context == "attention")
    tables = sum(
        sizes.get(x, 0) for x in ("vocabulary_size", "max_sequence_length", "num_segments")
    )
    if own.input == "one_hot" and own.context != "none":
        tables *= own.window
    blocks = depth * (width + sizes.need("intermediate_dim")) + own.num_labels + width
    _check_holds(arrays, tables * sizes.get("embedding_dim", width) + blocks * width)
    kind = Tagger if config.need("kind", str) == "tagger" else Classifier
    block = architecture.need("encoder_block", str)
    described = {"config": fields, "backbone": backbone.values or None, "encoder_block": block}
    tokenizer = tokenizer_file.read(folder, config, WordPieces if backbone.values else WordFeatures)
    labels = tuple(config.need("labels", list[str]))
    return LabelModel, {
        "model": kind.from_config(described),
        "tokenizer": tokenizer,
        "labels": labels,
    }


def _record(kind: type, values: dict[str, Any]) -> Any:
    check_names(kind, values)
    return kind(**values)


def _size(config: ModelConfig) -> int:
    heads = config.num_heads * config.head_dim if config.head_dim else config.hidden_dim
    depth = config.num_encoder_layers + config.num_decoder_layers
    tables = config.vocabulary_size + (config.source_vocabulary_size or 0)
    kernels = sum(width * width * size for width, size, _ in config.convolutions[1:])
    return (tables + depth * (heads + config.intermediate_dim)) * config.hidden_dim + kernels


def _check_holds(arrays: Arrays, weights: int) -> None:
    """Refuses, before anything is allocated, a config that claims far more than the file holds.

    A subclassed block may have fewer weights than ours, so the bound is loose.
    """
    if weights > 4 * sum(array.size for array in arrays.values()):
        raise ZooError(f"{CONFIG} describes a larger model than {WEIGHTS} holds")
