"""Builds a Keras model from its files: one of our folders, a family's checkpoint, or a backbone."""

import json
from pathlib import Path
from typing import Any

import keras

from zoo._core.errors import ZooError, first_line
from zoo._core.private_apis import preset_class_name
from zoo.data.tokenizers.words import WordPieces
from zoo.models.labeller_encoders import check_backbone
from zoo.models.weights import assign_weights, named_weights
from zoo.pretrained.catalogue import locate
from zoo.pretrained.checkpoint import blame_files, read_checkpoint, warn_of_unapplied_settings
from zoo.pretrained.folder import CONFIG, Folder
from zoo.pretrained.stored import StoredModel, TextModel


def load_model(name: str | Path) -> StoredModel:
    """Reads a bundled name, a folder or a Hub id. It runs no code from the model's files."""
    folder = locate(name)
    stored = load_folder(name, folder)
    warn_of_unapplied_settings(folder, stored)
    return stored


def load_folder(name: str | Path, folder: Folder) -> StoredModel:
    if not folder.has(CONFIG):
        raise ZooError(f"{name} is not a model folder: it has no {CONFIG}")
    with blame_files(name):
        checkpoint = read_checkpoint(folder, folder.fields())
        model = checkpoint.kind.build_network(checkpoint.design)
        shapes = {key: tuple(weight.shape) for key, weight in named_weights(model).items()}
        assign_weights(model, checkpoint.weights(shapes))
        return checkpoint.stored(model)


def load_text_model(name: str | Path) -> TextModel:
    """Loads the Keras text model and tokenizer of a bundled `name`, a folder or a Hub id.

    Example:
        >>> from zoo import training
        >>> text_model = training.load_text_model("multi30k-en-de")
        >>> network, tokenizer = text_model.model, text_model.tokenizer
        >>> training.metric_of(text_model)
        'BLEU'
    """
    loaded = load_model(name)
    if not isinstance(loaded, TextModel):
        raise ZooError(f"{name} is not a model from text to text; `zoo list` shows some that are")
    return loaded


def load_backbone(preset: str, **changes: Any) -> tuple[keras.Model, WordPieces]:
    """Loads an encoder from a KerasHub `preset`: `hf://OWNER/NAME`, a built-in name, or a
    folder."""
    import keras_hub

    from zoo.pretrained.hub import quieten

    quieten()
    try:
        # The class is checked first, so that an unsuitable model costs no large download.
        check_backbone(preset_class_name(preset))
        tokenizer = keras_hub.tokenizers.Tokenizer.from_preset(preset)
        if not isinstance(tokenizer, keras_hub.tokenizers.WordPieceTokenizer):
            raise ZooError("its tokenizer is not WordPiece")
        backbone = keras_hub.models.Backbone.from_preset(preset, **changes)
    except Exception as error:  # KerasHub lets through the errors of every hub's client.
        message = f"cannot use the backbone {preset}: {first_line(error):.200}"
        if not isinstance(error, ZooError):
            message += "; try hf://distilbert/distilbert-base-uncased"
        raise ZooError(message) from None
    description = {"lowercase": tokenizer.lowercase, "vocabulary": tokenizer.get_vocabulary()}
    return backbone, WordPieces(json.dumps(description, ensure_ascii=False).encode())
