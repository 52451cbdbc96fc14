"""Builds a Keras model from its files: one of our folders, a family's checkpoint, or a backbone."""

import functools
import json
from pathlib import Path
from typing import Any

import keras

from zoo._core.errors import ZooError, first_line
from zoo._core.private_apis import preset_class_name, without_values
from zoo._core.validation import Fields, record
from zoo.data.tokenizers.words import WordFeatures, WordPieces
from zoo.models import Classifier, DetectorConfig, LabellerConfig, Seq2Seq, SetPredictor, Tagger
from zoo.models.base import find_block, is_ours
from zoo.models.labeller_encoders import check_backbone
from zoo.models.weights import assign_weights, named_weights
from zoo.pretrained import families, tokenizer_file
from zoo.pretrained.catalogue import locate
from zoo.pretrained.checkpoint import (
    blamed,
    check_holds,
    check_version,
    is_detector,
    is_labeller,
    read_card,
    read_checkpoint,
)
from zoo.pretrained.folder import CONFIG, Folder
from zoo.pretrained.stored import FORMAT_VERSION, DetectorModel, LabelModel, StoredModel, TextModel


def load_model(name: str | Path) -> StoredModel:
    """Reads a bundled name, a folder or a Hub id. It runs no code from the model's files."""
    return load_folder(name, locate(name))


def load_folder(name: str | Path, folder: Folder) -> StoredModel:
    if not folder.has(CONFIG):
        raise ZooError(f"{name} is not a model folder: it has no {CONFIG}")
    with blamed(name):
        config = folder.fields()
        if is_detector(config):
            return _detector(folder, config)
        return _labeller(folder, config) if is_labeller(config) else _seq2seq(folder, config)


def load_text_model(name: str | Path) -> TextModel:
    """The Keras model and the tokenizer of a bundled `name`, a folder or a Hugging Face id."""
    loaded = load_model(name)
    if not isinstance(loaded, TextModel):
        raise ZooError(f"{name} is not a model from text to text, which this needs")
    return loaded


def _seq2seq(folder: Folder, config: Fields) -> StoredModel:
    checkpoint = read_checkpoint(folder, config)
    make = functools.partial(Seq2Seq.from_config, checkpoint.design.architecture())
    # A user's block may make its weights only when it is called, which needs the others' values.
    _, *blocks, front_end = checkpoint.design
    are_ours = not front_end and all(is_ours(find_block(name, object)) for name in blocks)
    model = without_values(make) if are_ours else make()
    shapes = {name: tuple(weight.shape) for name, weight in named_weights(model).items()}
    assign_weights(model, checkpoint.weights(shapes))
    return checkpoint.stored(model)


def _labeller(folder: Folder, config: Fields) -> LabelModel:
    check_version(config, FORMAT_VERSION)
    arrays, card = folder.weights(), read_card(folder)
    architecture = config.section("architecture")
    fields, backbone = architecture.need("config", dict), architecture.section("backbone")
    own = record(LabellerConfig, fields)
    sizes = (backbone if backbone.values else architecture).section("config")
    width, depth = sizes.need("hidden_dim"), sizes.need("num_layers") * (own.context == "attention")
    tables = sum(
        sizes.get(x, 0) for x in ("vocabulary_size", "max_sequence_length", "num_segments")
    )
    if own.input == "one_hot" and own.context != "none":
        tables *= own.window
    blocks = depth * (width + sizes.need("intermediate_dim")) + own.num_labels + width
    check_holds(arrays, tables * sizes.get("embedding_dim", width) + blocks * width)
    kind = Tagger if config.need("kind", str) == "tagger" else Classifier
    block = architecture.need("encoder_block", str)
    described = {"config": fields, "backbone": backbone.values or None, "encoder_block": block}
    tokenizer = tokenizer_file.read(folder, config, WordPieces if backbone.values else WordFeatures)
    labels = tuple(config.need("labels", list[str]))
    model = kind.from_config(described)
    tokenizer_file.check(tokenizer, model.config, config, by_hand=not card)
    assign_weights(model, arrays)
    return LabelModel(model, tokenizer, card=card, labels=labels)


def _detector(folder: Folder, config: Fields) -> DetectorModel:
    if family := "format_version" not in config.values and families.family(
        config.need("model_type", str)
    ):
        fields, parts = family.config(folder, config), family.parts(folder, config)
        arrays, _ = family.read_weights(folder, tied=False, shared=False)
    else:
        check_version(config, FORMAT_VERSION)
        fields, arrays = config.section("architecture").need("config", dict), folder.weights()
        parts = {"labels": tuple(config.need("labels", list[str])), "card": read_card(folder)}
    own = record(DetectorConfig, fields)
    model = without_values(lambda: SetPredictor(own))
    shapes = {name: tuple(weight.shape) for name, weight in named_weights(model).items()}
    assign_weights(model, family.renamed(arrays, shapes) if family else arrays)
    return DetectorModel(model, **parts)


def load_backbone(preset: str, **changes: Any) -> tuple[keras.Model, WordPieces]:
    """`preset` is KerasHub's: `hf://OWNER/NAME`, a built-in name, or a folder."""
    import keras_hub

    from zoo.pretrained.hub import quieten

    quieten()
    try:
        # The class comes first, so that a model that does not fit costs no large download.
        check_backbone(preset_class_name(preset))
        tokenizer = keras_hub.tokenizers.Tokenizer.from_preset(preset)
        if not isinstance(tokenizer, keras_hub.tokenizers.WordPieceTokenizer):
            raise ZooError("its tokenizer is not WordPiece")
        backbone = keras_hub.models.Backbone.from_preset(preset, **changes)
    except Exception as error:  # KerasHub lets through the errors of every hub's client.
        hint = (
            "" if isinstance(error, ZooError) else "; try hf://distilbert/distilbert-base-uncased"
        )
        raise ZooError(
            f"cannot use the backbone {preset}: {first_line(error):.200}{hint}"
        ) from None
    description = {"lowercase": tokenizer.lowercase, "vocabulary": tokenizer.get_vocabulary()}
    return backbone, WordPieces(json.dumps(description, ensure_ascii=False).encode())
