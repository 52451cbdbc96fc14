"""A text model's whole search as one LiteRT file, with int8 weights."""

import contextlib
import io
from pathlib import Path

import tensorflow as tf

from zoo.errors import ZooError, first_line, silenced
from zoo.export.saved_model import check_exportable
from zoo.files import new_folder
from zoo.inference import Translator
from zoo.internals import converter_error
from zoo.runtime.program import Program, Search
from zoo.runtime.traces import specs
from zoo.store import litert


def export_litert(translator: Translator, output: str | Path) -> Path:
    """Writes a new folder that `zoo.load` opens without TensorFlow. The search is baked in."""
    check_exportable(translator)
    programs = translator.runtime.programs
    is_plain_text = isinstance(translator, Translator) and len(programs.models) == 1
    if not (is_plain_text and "prefix" in translator.model.decoder.takes):
        raise ZooError("LiteRT is for autoregressive text models, with no draft")
    output = Path(output).expanduser()
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise ZooError(f"{output} is in use; name a new folder")
    converted = _convert(
        programs.build(Search(translator.stored.decoding, prefixed=True, banning=True))
    )
    with new_folder(output) as scratch:
        for name, content in litert.contents(translator.stored, converted).items():
            (scratch / name).write_bytes(content)
    return output


def _convert(program: Program) -> bytes:
    function = tf.function(lambda **inputs: program.function(inputs), autograph=False)
    root = tf.Module()
    root.weights = [variable.value for variable in program.variables]
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function(**specs(program))], root
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT]  # int8 weights, float activations
    try:
        with silenced(), contextlib.redirect_stdout(io.StringIO()):
            return converter.convert()
    except converter_error() as error:
        raise ZooError(
            f"this search does not convert to LiteRT: {first_line(error):.200}"
        ) from None
