"""Writes a SavedModel as the next version in a folder that TF Serving watches."""

from pathlib import Path

import tensorflow as tf

from zoo import backend
from zoo.errors import ZooError, first_line
from zoo.export.speech import speech_service
from zoo.export.text import text_service
from zoo.files import staging
from zoo.inference import Transcriber, Translator


def export_saved_model(loaded: Translator | Transcriber, output: str | Path) -> Path:
    """Exports what `zoo.load` returned, with its options baked in. Returns `output/VERSION`."""
    if not backend.ON_TENSORFLOW:
        raise ZooError("exporting needs KERAS_BACKEND=tensorflow; any model folder loads there")
    output = Path(output)
    if output.exists() and not output.is_dir():
        raise ZooError(f"{output} is a file; name a folder")
    service = text_service(loaded) if isinstance(loaded, Translator) else speech_service(loaded)
    # The server loads any folder whose name is a number, whole or not: write first, then rename.
    with staging(output) as scratch:
        try:
            tf.saved_model.save(service, str(scratch / "model"), {"serving_default": service.serve})
        except tf.errors.OpError as error:
            raise ZooError(f"cannot write to {output}: {first_line(error)}") from None
        versions = [int(path.name) for path in output.iterdir() if path.name.isdecimal()]
        return (scratch / "model").rename(output / str(max(versions, default=0) + 1))
