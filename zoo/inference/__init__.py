"""Strings or audio in, strings out."""

from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.inference.transcriber import Transcriber
from zoo.inference.transcript import Segment, Transcript, Word
from zoo.inference.translator import Translation, Translator
from zoo.pretrained.catalogue import DEFAULT_TRANSLATOR
from zoo.pretrained.folder import SpeechModel, TextModel
from zoo.pretrained.loading import load_model, load_text_model

__all__ = [
    "Segment",
    "SpeechModel",
    "TextModel",
    "Transcriber",
    "Transcript",
    "Translation",
    "Translator",
    "Word",
    "load",
]


def load(
    model: str | Path = DEFAULT_TRANSLATOR,
    *,
    draft: str | Path | None = None,
    rerank: str | Path | None = None,
    **options: Any,
) -> Any:
    """Opens a bundled name, a folder or a Hugging Face id as a `Translator` or a `Transcriber`.

    Args:
        draft: a parallel model whose output `model` checks. The result is `model`'s greedy one.
        rerank: an autoregressive model that chooses among a parallel `model`'s lengths.
        **options: those of that class. They become the defaults of its calls.
    """
    main = load_model(model)
    if isinstance(main, SpeechModel):
        if draft or rerank:
            raise ZooError("draft and rerank apply only to text models")
        return Transcriber(main, **options)
    helpers = (None if name is None else load_text_model(name) for name in (draft, rerank))
    return Translator(main, *helpers, **options)
