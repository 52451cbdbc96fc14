"""A text model's whole search as one LiteRT file, with int8 weights."""

import contextlib
import io
import json
from pathlib import Path

import tensorflow as tf

from zoo.errors import ZooError, first_line, silenced
from zoo.export.saved_model import check_exportable
from zoo.files import staging
from zoo.inference import Translator, litert
from zoo.internals import converter_error


def export_litert(translator: Translator, output: str | Path) -> Path:
    """Writes a new folder that `zoo.load` opens without TensorFlow. The search is baked in."""
    check_exportable(translator)
    if (
        not isinstance(translator, Translator)
        or not translator.model.decoder.causal
        or translator.generator.draft
    ):
        raise ZooError("LiteRT is for autoregressive text models, with no draft")
    output = Path(output).expanduser()
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise ZooError(f"{output} is in use; name a new folder")
    text_model, config = translator.text_model, translator.model.config
    description = {
        "format_version": litert.FORMAT_VERSION,
        **{name: getattr(config, name) for name in ("max_length", "pad_id", "end_id")},
        "prefix": text_model.prefix,
        "task": text_model.task,
        "decoding": text_model.decoding.changed(),
    }
    contents = {
        litert.MODEL: _convert(translator),
        litert.CONFIG: json.dumps(description, indent=2).encode(),
        text_model.tokenizer.file_name: text_model.tokenizer.proto,
        "README.md": text_model.card.encode(errors="replace"),
    }
    with staging(output.parent) as scratch:
        (scratch / "export").mkdir()
        for name, content in contents.items():
            (scratch / "export" / name).write_bytes(content)
        return (scratch / "export").replace(output)


def _convert(translator: Translator) -> bytes:
    options, generator = translator.text_model.decoding, translator.generator
    inputs = dict.fromkeys(("source", "prefix"), tf.TensorSpec([None, None], tf.int32))
    if options.samples:
        inputs["noise"] = tf.TensorSpec([None, options.n_best, None], tf.float32)
    search = tf.function(lambda **x: generator.generate(options, x)._asdict(), autograph=False)
    root = tf.Module()
    root.weights = [variable.value for variable in generator.variables]
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [search.get_concrete_function(**inputs)], root
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT]  # int8 weights, float activations
    try:
        with silenced(), contextlib.redirect_stdout(io.StringIO()):
            return converter.convert()
    except converter_error() as error:
        raise ZooError(
            f"this search does not convert to LiteRT: {first_line(error):.200}"
        ) from None
