"""The public names of the pipelines and the stored models."""

from zoo.pipelines.chat import Chat
from zoo.pipelines.describer import Describer
from zoo.pipelines.detector import Detection, Detector
from zoo.pipelines.predictor import Prediction, Predictor
from zoo.pipelines.transcriber import Transcriber
from zoo.pipelines.transcript import Segment, Transcript, Word
from zoo.pipelines.translator import Translation, Translator
from zoo.pretrained.stored import DetectorModel, FeatureModel, LabelModel, SpeechModel, TextModel

__all__ = [
    "Chat",
    "Describer",
    "Detection",
    "Detector",
    "DetectorModel",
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
