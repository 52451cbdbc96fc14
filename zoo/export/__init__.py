"""Exports models for LiteRT, and for TF Serving, which needs the TensorFlow backend."""

from zoo._core import import_keras  # noqa: F401
from zoo.export.litert import export_litert
from zoo.export.saved_model import export_saved_model

__all__ = ["export_litert", "export_saved_model"]
