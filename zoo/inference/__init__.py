"""Strings in, strings out."""

from pathlib import Path
from typing import Any

from zoo.inference.translator import Translation, Translator
from zoo.pretrained.catalogue import DEFAULT_TRANSLATOR
from zoo.pretrained.folder import TextModel
from zoo.pretrained.loading import load_model

__all__ = ["TextModel", "Translation", "Translator", "load"]


def load(model: str | Path = DEFAULT_TRANSLATOR, **options: Any) -> Translator:
    """Opens a bundled name, a model folder or a Hugging Face id, ready to call on text.

    `options` are those of `Translator`, and become the defaults of its calls.
    """
    return Translator(load_model(model), **options)
