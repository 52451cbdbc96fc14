"""`zoo.load`. It imports Keras only for a model that needs it."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.files import cache_entry
from zoo.inference import LabelModel, Predictor, SpeechModel, TextModel, Transcriber, Translator
from zoo.runtime.litert import interpreter_class
from zoo.store import litert
from zoo.store.catalogue import DEFAULT_TRANSLATOR, locate
from zoo.store.folder import Folder

logger = logging.getLogger(__name__)

Name = str | Path


def load(
    model: Name = DEFAULT_TRANSLATOR,
    *,
    draft: Name | None = None,
    rerank: Name | None = None,
    **options: Any,
) -> Any:
    """Opens a bundled name, a folder or a Hugging Face id as a `Translator`, a `Transcriber` or
    a `Predictor`.

    Args:
        draft: a parallel model whose output `model` checks. The result is `model`'s greedy one.
        rerank: an autoregressive model that chooses among a parallel `model`'s lengths.
        **options: those of that class. They become the defaults of its calls. For a text model,
            `task` names one of the `text_to_text` recipe's.
            With `engine="litert"`, or a LiteRT export's folder, it can only generate.
    """
    folder = locate(model)
    is_export = (folder.path / litert.CONFIG).is_file()
    if not is_export and options.get("engine") != "litert":
        return _load_keras(model, draft, rerank, options)
    if draft or rerank:
        raise ZooError("draft and rerank do not apply to LiteRT")
    if not is_export:
        folder, options = _converted(model, folder, options), options | {"task": None}
    return Translator(litert.read(folder), **options)


def load_unchanging(model: Name, **options: Any) -> Any:
    """`load`, for a program that will not alter the model, so that its files settle its graphs and
    those can be kept between runs."""
    loaded = load(model, **options)
    names = filter(None, (model, options.get("draft"), options.get("rerank")))
    loaded.runtime.keep_traces(f"{[locate(x).fingerprint for x in names]}{options.get('task')}")
    return loaded


def _load_keras(model: Name, draft: Name | None, rerank: Name | None, options: dict) -> Any:
    from zoo import startup  # noqa: F401
    from zoo.pretrained.adapting import with_task
    from zoo.pretrained.loading import load_model, load_text_model

    main = load_model(model)
    if isinstance(main, SpeechModel | LabelModel) and (draft or rerank):
        raise ZooError("draft and rerank apply only to models from text to text")
    if isinstance(main, SpeechModel):
        return Transcriber(main, **options)
    if isinstance(main, LabelModel):
        return Predictor(main, **options)
    assert isinstance(main, TextModel)
    if task := options.pop("task", None):
        main = with_task(main, task)
    helpers = (None if name is None else load_text_model(name) for name in (draft, rerank))
    return Translator(main, *helpers, **options)


def _converted(model: Name, original: Folder, options: dict) -> Folder:
    """The LiteRT export of this model with these options, which is made once and then cached."""
    interpreter_class()  # A missing package should not wait for the conversion.
    names = [field.name for field in dataclasses.fields(DecodingOptions) if field.name != "seed"]
    baked = {name: options[name] for name in (*names, "task") if options.get(name) is not None}
    folder = cache_entry("litert", baked, original.fingerprint)
    if not folder.is_dir():
        loaded = _load_keras(model, None, None, baked)

        from zoo.export import export_litert

        logger.info(f"Converting {model} for LiteRT, once; it is kept in {folder}")
        try:
            export_litert(loaded, folder)
        except (ZooError, OSError):
            if not folder.is_dir():  # If it is, another process was quicker.
                raise
    return Folder(folder)
