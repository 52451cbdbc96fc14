"""Strings or audio in, strings out."""

import importlib
from typing import TYPE_CHECKING, Any

from zoo.inference.texts import Translation
from zoo.inference.transcript import Segment, Transcript, Word

if TYPE_CHECKING:
    from zoo.inference.predictor import Prediction, Predictor
    from zoo.inference.transcriber import Transcriber
    from zoo.inference.translator import Translator
    from zoo.pretrained.stored import LabelModel, SpeechModel, TextModel

__all__ = [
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

# These need Keras, which a LiteRT model must run without.
_LATE = {
    "LabelModel": "zoo.pretrained.stored",
    "Prediction": "zoo.inference.predictor",
    "Predictor": "zoo.inference.predictor",
    "SpeechModel": "zoo.pretrained.stored",
    "TextModel": "zoo.pretrained.stored",
    "Transcriber": "zoo.inference.transcriber",
    "Translator": "zoo.inference.translator",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LATE[name]), name)
