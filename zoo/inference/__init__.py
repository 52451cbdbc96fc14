"""Strings or audio in, strings out."""

import importlib
from typing import TYPE_CHECKING, Any

from zoo.inference.texts import Translation
from zoo.inference.transcript import Segment, Transcript, Word

if TYPE_CHECKING:
    from zoo.inference.transcriber import Transcriber
    from zoo.inference.translator import Translator
    from zoo.pretrained.folder import SpeechModel, TextModel

__all__ = [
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
    "SpeechModel": "zoo.pretrained.folder",
    "TextModel": "zoo.pretrained.folder",
    "Transcriber": "zoo.inference.transcriber",
    "Translator": "zoo.inference.translator",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LATE[name]), name)
