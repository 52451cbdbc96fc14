"""Sequence-to-sequence layers, models, search and export for Keras 3."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from zoo._core.errors import ZooError

if TYPE_CHECKING:
    from zoo import decoding, explain, layers, models
    from zoo.loading import load

__all__ = ["ZooError", "decoding", "explain", "layers", "load", "models"]

# TensorFlow reads this once, on import. Its failures still arrive as Python exceptions.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def __getattr__(name: str) -> Any:
    # Importing Keras takes seconds, which `zoo --help` should not pay.
    if name == "load":
        return importlib.import_module("zoo.loading").load
    if name in __all__:
        return importlib.import_module(f"zoo.{name}")
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")


if "keras" in sys.modules:
    # Keras is loaded already, so register our classes for `keras.saving.load_model`.
    importlib.import_module("zoo.models")
