"""Models assembled from `zoo.layers`."""

from zoo.models.config import ModelConfig
from zoo.models.seq2seq import Seq2Seq

__all__ = ["ModelConfig", "Seq2Seq"]
