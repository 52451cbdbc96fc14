"""Exports a model as a folder that runs on LiteRT, without TensorFlow."""

import dataclasses
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import new_folder
from zoo.config import Design
from zoo.export.baked import check_kind, write_baked
from zoo.export.saved_model import check_exportable
from zoo.inference import Transcriber, Translator
from zoo.inference.litert.convert import check_precision, write_export
from zoo.models.weights import plain_weights
from zoo.pretrained.checkpoint import Checkpoint


def export_litert(
    translator: Translator | Transcriber, output: str | Path, precision: str = "int8"
) -> Path:
    """Writes a new folder that `zoo.load` opens. The model's options become its defaults.

    Args:
        translator: what `zoo.load` returned, for text or for speech.
        output: the folder to write, which must be new or empty.
        precision: the type of the weights, `"int8"` or `"float32"`.

    Example:
        >>> import zoo
        >>> from zoo import export
        >>> folder = export.export_litert(zoo.load("multi30k-en-de"), "exports/litert")
        >>> translator = zoo.load(folder)
    """
    check_precision(precision)
    check_exportable(translator)
    stored = translator.stored
    output = Path(output).expanduser()
    check_kind(translator)
    if translator.has_helper_models:
        raise ZooError("export the model alone, and name its draft or reranker when you run it")
    if translator.unstorable_options:
        name = translator.unstorable_options[0]
        raise ZooError(f"a LiteRT export cannot hold the option {name}; give it when you run it")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise ZooError(f"{output} is in use; name a new folder")
    design = Design(**stored.model.architecture() | {"config": stored.model.config})
    with new_folder(output) as scratch:
        if design.converts:
            parts = {x.name: getattr(stored, x.name) for x in dataclasses.fields(stored)[1:]}
            checkpoint = Checkpoint(stored.kind, design, parts, dict(plain_weights(stored.model)))
            write_export(scratch, checkpoint, precision)
        else:
            write_baked(scratch, translator, precision)
    return output
