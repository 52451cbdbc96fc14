"""Models assembled from `zoo.layers`.

Start with `Seq2Seq`, which a `ModelConfig` describes. `Classifier` and `Tagger` predict labels, and
`SetPredictor` detects objects. For a model that is already trained, use `zoo.load`.
"""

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
