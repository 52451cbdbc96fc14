"""Models assembled from `zoo.layers`."""

from zoo._core import import_keras  # noqa: F401
from zoo.config import DetectorConfig, LabellerConfig, ModelConfig
from zoo.models.detector import SetPredictor
from zoo.models.front_ends import FeatureFrontEnd
from zoo.models.labeller import Classifier, Tagger
from zoo.models.seq2seq import Seq2Seq

__all__ = [
    "Classifier",
    "DetectorConfig",
    "FeatureFrontEnd",
    "LabellerConfig",
    "ModelConfig",
    "Seq2Seq",
    "SetPredictor",
    "Tagger",
]
