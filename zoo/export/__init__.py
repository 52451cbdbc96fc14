"""Exports models for LiteRT, transformers and TF Serving. The last needs the TensorFlow backend.

Start with `export_litert` for a small folder that runs on a CPU, `export_saved_model` for TF
Serving, or `export_transformers`. Each takes a model from `zoo.load`.
"""

from zoo._core import import_keras  # noqa: F401
from zoo.export.litert import export_litert
from zoo.export.saved_model import export_saved_model
from zoo.export.transformers_folder import export_transformers

__all__ = ["export_litert", "export_saved_model", "export_transformers"]
