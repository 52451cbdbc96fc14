"""`zoo.load`. It imports Keras only for a model that needs it."""

import dataclasses
import hashlib
import logging
from importlib import metadata
from pathlib import Path
from typing import Any

from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.files import cache_folder
from zoo.inference import litert
from zoo.pretrained.catalogue import DEFAULT_TRANSLATOR, locate

logger = logging.getLogger(__name__)

Name = str | Path


def load(
    model: Name = DEFAULT_TRANSLATOR,
    *,
    draft: Name | None = None,
    rerank: Name | None = None,
    **options: Any,
) -> Any:
    """Opens a bundled name, a folder or a Hugging Face id as a `Translator` or a `Transcriber`.

    Args:
        draft: a parallel model whose output `model` checks. The result is `model`'s greedy one.
        rerank: an autoregressive model that chooses among a parallel `model`'s lengths.
        **options: those of that class. They become the defaults of its calls. With
            `engine="litert"`, or a LiteRT export's folder, the result is a `LiteTranslator`.
    """
    is_export = (locate(model) / litert.CONFIG).is_file()
    if not is_export and options.get("engine") != "litert":
        return _load_keras(model, draft, rerank, options)
    if draft or rerank:
        raise ZooError("draft and rerank do not apply to LiteRT")
    folder = locate(model) if is_export else _converted(model, options)
    return litert.LiteTranslator(folder, **options)


def _load_keras(model: Name, draft: Name | None, rerank: Name | None, options: dict) -> Any:
    from zoo.inference import SpeechModel, Transcriber, Translator
    from zoo.pretrained.loading import load_model, load_text_model

    main = load_model(model)
    if isinstance(main, SpeechModel):
        if draft or rerank:
            raise ZooError("draft and rerank apply only to text models")
        return Transcriber(main, **options)
    helpers = (None if name is None else load_text_model(name) for name in (draft, rerank))
    return Translator(main, *helpers, **options)


def _converted(model: Name, options: dict) -> Path:
    """The LiteRT export of this model with these options, which is made once and then cached."""
    litert.interpreter_class()  # A missing package should not wait for the conversion.
    names = [field.name for field in dataclasses.fields(DecodingOptions) if field.name != "seed"]
    baked = {name: options[name] for name in names if options.get(name) is not None}
    files = [(x.resolve(), x.stat().st_size, x.stat().st_mtime_ns) for x in locate(model).iterdir()]
    key = repr([metadata.version("seq2seq-zoo"), baked, sorted(files)]).encode()
    folder = cache_folder() / "litert" / hashlib.sha256(key).hexdigest()[:32]
    if not folder.is_dir():
        loaded = _load_keras(model, None, None, baked)

        from zoo.export import export_litert

        logger.info(f"Converting {model} for LiteRT, once; it is kept in {folder}")
        try:
            export_litert(loaded, folder)
        except (ZooError, OSError):
            if not folder.is_dir():  # If it is, another process was quicker.
                raise
    return folder
