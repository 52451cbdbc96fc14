"""Bakes a text model's whole search into one int8 LiteRT file with TensorFlow's converter. This is
the fallback for custom blocks, which `zoo.inference.litert` cannot convert."""

import contextlib
import io
from pathlib import Path

import tensorflow as tf

from zoo._core.errors import ZooError, first_line, silenced
from zoo._core.private_apis import converter_error
from zoo.decoding.program import Program, Search
from zoo.export.saved_model import check_tensorflow
from zoo.inference.litert import baked
from zoo.inference.pipeline import Pipeline
from zoo.inference.traces import specs


def check_kind(loaded: Pipeline) -> None:
    if not (kind := loaded.stored.kind).converts:
        raise ZooError(f"LiteRT cannot run {kind.description}; export a SavedModel")


def write_baked(folder: Path, loaded: Pipeline, precision: str) -> None:
    check_kind(loaded)
    takes_prefix = loaded.model.config.source == "text" and "prefix" in loaded.model.decoder.takes
    if not takes_prefix or loaded.model.config.is_language_model:
        raise ZooError(
            "with blocks or a score of your own, LiteRT takes only an autoregressive text model "
            "that has an encoder"
        )
    if precision != "int8":
        raise ZooError("with blocks or a score of your own, LiteRT needs --precision int8")
    check_tensorflow()
    search = Search(loaded.stored.decoding, prefixed=True, banning=True)
    converted = _convert(loaded.engine.programs.build(search))
    for name, content in baked.contents(loaded.stored, converted).items():
        (folder / name).write_bytes(content)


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
