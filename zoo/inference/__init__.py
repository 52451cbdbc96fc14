"""Strings in, strings out."""

from pathlib import Path
from typing import Any

from zoo.inference.translator import Translation, Translator
from zoo.pretrained.catalogue import DEFAULT_TRANSLATOR
from zoo.pretrained.folder import TextModel
from zoo.pretrained.loading import load_model

__all__ = ["TextModel", "Translation", "Translator", "load"]


def load(
    model: str | Path = DEFAULT_TRANSLATOR,
    *,
    draft: str | Path | None = None,
    rerank: str | Path | None = None,
    **options: Any,
) -> Translator:
    """Opens a bundled name, a model folder or a Hugging Face id, ready to call on text.

    Args:
        draft: a parallel model whose output `model` checks. The result is `model`'s greedy one.
        rerank: an autoregressive model that chooses among a parallel `model`'s lengths.
        **options: those of `Translator`. They become the defaults of its calls.
    """
    main = load_model(model)
    helpers = (None if name is None else load_model(name) for name in (draft, rerank))
    return Translator(main, *helpers, **options)
