"""`zoo.load`. It imports Keras only for a model that needs it."""

import dataclasses
import hashlib
import logging
from importlib import metadata
from pathlib import Path
from typing import Any

from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.files import cache_folder, fingerprint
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
    """Opens a bundled name, a folder or a Hugging Face id as a `Translator`, a `Transcriber` or
    a `Predictor`.

    Args:
        draft: a parallel model whose output `model` checks. The result is `model`'s greedy one.
        rerank: an autoregressive model that chooses among a parallel `model`'s lengths.
        **options: those of that class. They become the defaults of its calls. For a text model,
            `task` names one of the `text_to_text` recipe's. With
            `engine="litert"`, or a LiteRT export's folder, the result is a `LiteTranslator`.
    """
    folder = locate(model)
    is_export = (folder / litert.CONFIG).is_file()
    if not is_export and options.get("engine") != "litert":
        return _load_keras(model, draft, rerank, options)
    if draft or rerank:
        raise ZooError("draft and rerank do not apply to LiteRT")
    if not is_export:
        folder, options = _converted(model, folder, options), options | {"task": None}
    return litert.LiteTranslator(folder, **options)


def load_unchanging(model: Name, **options: Any) -> Any:
    """`load`, for a program that will not alter the model, so that its files settle its graphs and
    those can be kept between runs."""
    loaded = load(model, **options)
    if hasattr(loaded, "_engine"):
        names = filter(None, (model, options.get("draft"), options.get("rerank")))
        files = [fingerprint(locate(name).iterdir()) for name in names]
        loaded._engine.identity = f"{files}{options.get('task')}{loaded.model.dtype_policy}"
    return loaded


def _load_keras(model: Name, draft: Name | None, rerank: Name | None, options: dict) -> Any:
    from zoo import startup  # noqa: F401
    from zoo.inference import LabelModel, Predictor, SpeechModel, TextModel, Transcriber, Translator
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


def _converted(model: Name, original: Path, options: dict) -> Path:
    """The LiteRT export of this model with these options, which is made once and then cached."""
    litert.interpreter_class()  # A missing package should not wait for the conversion.
    names = [field.name for field in dataclasses.fields(DecodingOptions) if field.name != "seed"]
    baked = {name: options[name] for name in (*names, "task") if options.get(name) is not None}
    key = repr([metadata.version("seq2seq-zoo"), baked, fingerprint(original.iterdir())]).encode()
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
