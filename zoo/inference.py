"""Strings or audio in, strings out: the public names of the pipelines and the stored models."""

from zoo.pipelines.describer import Describer
from zoo.pipelines.predictor import Prediction, Predictor
from zoo.pipelines.transcriber import Transcriber
from zoo.pipelines.transcript import Segment, Transcript, Word
from zoo.pipelines.translator import Translation, Translator
from zoo.store.stored import FeatureModel, LabelModel, SpeechModel, TextModel

__all__ = [
    "Describer",
    "FeatureModel",
    "LabelModel",
    "Prediction",
    "Predictor",
    "Segment",
    "SpeechModel",
    "TextModel",
    "Transcriber",
    "Transcript",
    "Translation",
    "Translator",
    "Word",
]
