"""The pipelines that `zoo.load` returns, their results, and the stored models that they run.

Start with `zoo.load`. It returns a `Translator` for text, a `Transcriber` for speech, a `Predictor`
for labels, a `Detector` for pictures, or a `Describer` for series of vectors.
"""

from zoo.inference.describer import Describer
from zoo.inference.detector import Detection, Detector
from zoo.inference.formats.translating import TranslatedFile
from zoo.inference.predictor import Prediction, Predictor
from zoo.inference.speech.alignment.aligner import align
from zoo.inference.speech.live import LiveTranscriber
from zoo.inference.speech.transcriber import Transcriber
from zoo.inference.speech.transcript import (
    AlignedWord,
    Alignment,
    Mismatch,
    Segment,
    Transcript,
    Word,
)
from zoo.inference.text.chat import Chat
from zoo.inference.text.translator import Translation, Translator
from zoo.pretrained.stored import DetectorModel, FeatureModel, LabelModel, SpeechModel, TextModel

__all__ = [
    "AlignedWord",
    "Alignment",
    "Chat",
    "Describer",
    "Detection",
    "Detector",
    "DetectorModel",
    "FeatureModel",
    "LabelModel",
    "LiveTranscriber",
    "Mismatch",
    "Prediction",
    "Predictor",
    "Segment",
    "SpeechModel",
    "TextModel",
    "Transcriber",
    "Transcript",
    "TranslatedFile",
    "Translation",
    "Translator",
    "Word",
    "align",
]
