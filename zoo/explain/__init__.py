"""Attention maps, saliency maps and word alignments, and metrics of how faithful a map is.

Start with `Explainer`, for a model from `zoo.load`. `attention_maps` takes a Keras model of your
own.
"""

from zoo._core import import_keras  # noqa: F401
from zoo.explain.alignment import Reading, align, alignment_error_rate, choose_reading
from zoo.explain.attention import attention_maps
from zoo.explain.detections import PictureExplanation
from zoo.explain.explainer import Explainer
from zoo.explain.explanation import Explanation, Map
from zoo.explain.metrics import faithfulness

__all__ = [
    "Explainer",
    "Explanation",
    "Map",
    "PictureExplanation",
    "Reading",
    "align",
    "alignment_error_rate",
    "attention_maps",
    "choose_reading",
    "faithfulness",
]
