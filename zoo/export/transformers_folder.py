"""Exports a model as a folder that Hugging Face's transformers loads, without importing it.

A model folder does not record where its model came from. So each family says whether a model looks
like one of its own, and the export is read back to show that the family can express it.
"""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.files import new_folder
from zoo._core.validation import record
from zoo.config import Design
from zoo.inference.pipeline import Pipeline, require_keras
from zoo.models.weights import plain_weights
from zoo.pretrained import families
from zoo.pretrained.families.base import Family, Writer
from zoo.pretrained.folder import CARD, CONFIG, WEIGHTS, Folder
from zoo.pretrained.stored import StoredModel

logger = logging.getLogger(__name__)

# Fields that may read back differently, though the network computes the same.
_FREE_FIELDS = {
    *("dropout", "attention_dropout", "spec_augment"),  # only for training
    *("max_length", "max_seconds"),  # limits, or else the lengths of tables that we write whole
    "tie_output",  # The weights show it.
    *("pad_id", "begin_id", "end_id"),  # A family may renumber its tokens.
}


def export_transformers(loaded: Pipeline, output: str | Path) -> Path:
    """Writes a new folder for transformers' `from_pretrained`, or for CTranslate2's converter.

    It has float32 weights with any LoRA merged in, the tokenizer, and the model's options as
    generation settings. A model that no published family can express raises `ZooError`.

    Args:
        loaded: what `zoo.load` returned, with its options.
        output: the folder to write, which must be new or empty.

    Example:
        >>> import zoo
        >>> from zoo import export
        >>> translator = zoo.load("Helsinki-NLP/opus-mt-en-de")
        >>> folder = export.export_transformers(translator, "exports/transformers")
    """
    require_keras(loaded, "export")
    if loaded.has_helper_models:
        raise ZooError("export the model alone, without a draft or a reranker")
    if unheld := [*loaded.unexportable_options, *loaded.unstorable_options]:
        raise ZooError(f"a transformers folder cannot hold the option {unheld[0]}; leave it out")
    output = Path(output).expanduser()
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise ZooError(f"{output} is in use; name a new folder")
    try:
        family = _family_of(loaded.stored)
        with new_folder(output) as scratch:
            notes = _write(scratch, loaded.stored, *family)
    except UnsupportedError as error:
        name = loaded.name or "this model"
        raise ZooError(f"{name} cannot be exported to transformers: {error}") from None
    for note in notes:
        logger.warning(note)
    return output


def _family_of(stored: StoredModel) -> tuple[str, Family, Writer]:
    """Returns the `model_type` of the family that claims the model, the family, and its writer."""
    usual = Design(stored.model.config)
    own_blocks = {usual.encoder_block, usual.decoder_block, "zoo>DecoderOnlyBlock"}
    for name in families.NAMES:
        family = families.family(name)
        if family.kind == stored.kind_name and family.writer and family.writer.claims(stored):
            for part, block in stored.model.architecture().items():
                if part != "config" and block not in own_blocks:
                    raise UnsupportedError(f"its {part} is {block}, which transformers lacks")
            return name, family, family.writer
    known = ", ".join(families.NAMES)
    raise UnsupportedError(
        f"its architecture or its tokenizer is of none of the published families ({known}); "
        "fine-tune one of those with --init_from, or choose another --format"
    )


def _write(
    folder: Path, stored: StoredModel, model_type: str, family: Family, writer: Writer
) -> list[str]:
    """Writes and checks the folder. Returns what a user of transformers must know about it."""
    arrays = family.their_arrays(dict(plain_weights(stored.model)))
    files = writer.write(stored, arrays)
    config = files[CONFIG]
    config |= {
        "model_type": model_type,
        "architectures": [writer.architecture],
        "tie_word_embeddings": family.their_name("embedding.output_table") not in arrays,
    }
    notes = _describe_text_model(stored, config) if stored.kind_name == "text" else []
    files[CARD] = _card(stored.card, writer.architecture, notes).encode(errors="replace")
    for name, content in files.items():
        if not isinstance(content, bytes):
            content = (json.dumps(content, indent=2, default=np.generic.item) + "\n").encode()
        (folder / name).write_bytes(content)
    arrays = {k: np.asarray(x, "float32", order="C") for k, x in writer.prefixed(arrays).items()}
    (folder / WEIGHTS).write_bytes(safetensors.numpy.save(arrays, metadata={"format": "pt"}))
    _check(Folder(folder), stored, model_type, family)
    return notes


def _describe_text_model(stored: Any, config: dict[str, Any]) -> list[str]:
    """Records the text that goes around each source in `config`, and returns notes for the user."""
    prefix = stored.prefix.rstrip()
    config["prefix"] = config.get("prefix", "") + (f"{prefix} " if prefix else "")
    config.setdefault("suffix", "")
    notes = [
        f"In transformers, put {config[name]!r} {place} each input; it is `model.config.{name}`."
        for name, place in (("prefix", "before"), ("suffix", "after"))
        if config[name]
    ]
    if stored.symbols:
        notes.append("transformers does not hold the output to the model's labels, as we do.")
    return notes


def _check(folder: Folder, stored: StoredModel, model_type: str, family: Family) -> None:
    """Reads the export as a published checkpoint, and refuses it unless it is the same network."""
    config = stored.model.config
    read = record(type(config), family.config(folder, folder.fields()))
    for name, value in vars(config).items():
        if name not in _FREE_FIELDS and getattr(read, name) != value:
            raise UnsupportedError(
                f"it has {name}={value!r}, where {model_type} has {getattr(read, name)!r}"
            )


def _card(card: str, architecture: str, notes: list[str]) -> str:
    about = f"It loads in transformers as `{architecture}`."
    return f"{card}\n## This export\n\n{' '.join([about, *notes])}\n".lstrip()
