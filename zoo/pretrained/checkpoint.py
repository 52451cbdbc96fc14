"""Reads a sequence model's files, ours or a family's, for Keras or for LiteRT to build."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.errors import UnavailableError, UnsupportedError, ZooError
from zoo._core.validation import Fields, record
from zoo.config import Design, ModelConfig
from zoo.decoding.options import DecodingOptions
from zoo.pretrained import families, tokenizer_file
from zoo.pretrained.families.base import Family
from zoo.pretrained.folder import CARD, CONFIG, WEIGHTS, Arrays, Folder
from zoo.pretrained.stored import (
    FORMAT_VERSION,
    FeatureModel,
    SpeechModel,
    StoredModel,
    TextModel,
    read_text_settings,
)

_STORED = {"text": TextModel, "audio": SpeechModel, "features": FeatureModel}


class Checkpoint(NamedTuple):
    """`parts` is all that a stored model holds besides the model. `arrays` has `family`'s names."""

    design: Design
    parts: dict[str, Any]
    arrays: Arrays
    family: Family | None = None

    def weights(self, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
        """The arrays under our names and in our layout, given each of our weights' shapes."""
        return self.family.renamed(self.arrays, shapes) if self.family else self.arrays

    def stored(self, model: Any) -> StoredModel:
        return _STORED[model.config.source](model, **self.parts)


@contextlib.contextmanager
def blamed(name: str | Path) -> Iterator[None]:
    """Only what the readers raise on purpose is blamed on the files. A bug keeps its traceback."""
    try:
        yield
    except UnavailableError:
        raise
    except UnsupportedError as error:
        raise ZooError(f"{name} is not supported: {error}") from None
    except ZooError as error:
        raise ZooError(
            f"{name} is damaged: {error}; copy, download or train the model again"
        ) from None


def is_labeller(config: Fields) -> bool:
    return {"format_version", "kind"} <= config.values.keys()


def is_detector(config: Fields) -> bool:
    kind = config.values.get("kind" if "format_version" in config.values else "model_type")
    return kind in ("detector", *families.DETECTORS)


def read_checkpoint(folder: Folder, config: Fields) -> Checkpoint:
    if "format_version" not in config.values:
        return _import(folder, config)
    check_version(config, FORMAT_VERSION)
    design, arrays = read_design(config), folder.weights()
    check_holds(arrays, _size(design.config))
    return Checkpoint(design, read_parts(folder, config, design.config), arrays)


def check_version(config: Fields, latest: int) -> None:
    if (version := config.need("format_version")) > latest:
        raise UnsupportedError(f"it has format version {version}; upgrade seq2seq-zoo to open it")


def read_design(config: Fields) -> Design:
    architecture = config.section("architecture")
    blocks = (architecture.need(x, str) for x in ("encoder_block", "decoder_block"))
    model = record(ModelConfig, architecture.need("config", dict))
    front_end = architecture.need("front_end", str) if model.source == "features" else None
    return Design(model, next(blocks), next(blocks), front_end)


def read_parts(folder: Folder, config: Fields, model: ModelConfig) -> dict[str, Any]:
    parts = {
        "decoding": record(DecodingOptions, config.need("decoding", dict)),
        "card": read_card(folder),
    }
    for name in families.NAMES:
        if config.get(name, {}) and (restore := families.family(name).restore):
            parts |= restore(folder, config.section(name))
    parts["tokenizer"] = parts.get("tokenizer") or tokenizer_file.read(folder, config)
    # Recipes and families write a card, and size the table to the tokenizer.
    tokenizer_file.check(parts["tokenizer"], model, config, by_hand=not parts["card"])
    return parts | read_text_settings(config, model.end_id) if model.source == "text" else parts


def read_card(folder: Folder) -> str:
    return folder.read(CARD).decode(errors="replace") if folder.has(CARD) else ""


def check_holds(arrays: Arrays, weights: int) -> None:
    """Refuses, before anything is allocated, a config that claims far more than the file holds.

    A subclassed block may have fewer weights than ours, so the bound is loose.
    """
    if weights > 4 * sum(array.size for array in arrays.values()):
        raise ZooError(f"{CONFIG} describes a larger model than {WEIGHTS} holds")


def _import(folder: Folder, theirs: Fields) -> Checkpoint:
    if (kind := theirs.get("model_type", "nameless")) not in families.NAMES:
        known = ", ".join(families.NAMES + families.DETECTORS)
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
    check_holds(arrays, _size(config))
    return Checkpoint(Design(ModelConfig(**fields)), parts, arrays, family)


def _size(config: ModelConfig) -> int:
    heads = config.num_heads * config.head_dim if config.head_dim else config.hidden_dim
    depth = config.num_encoder_layers + config.num_decoder_layers
    tables = config.vocabulary_size + (config.source_vocabulary_size or 0)
    kernels = sum(width * width * size for width, size, _ in config.convolutions[1:])
    return (tables + depth * (heads + config.intermediate_dim)) * config.hidden_dim + kernels
