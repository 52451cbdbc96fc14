"""Models for TF Serving. Needs the TensorFlow backend."""

from zoo.export.saved_model import export_saved_model

__all__ = ["export_saved_model"]
