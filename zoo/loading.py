"""`zoo.load`. It chooses between LiteRT and Keras, and imports Keras only if that is needed."""

import dataclasses
import functools
import logging
import shutil
import sys
from pathlib import Path
from typing import Any

from zoo._core import cache
from zoo._core.errors import UnavailableError, ZooError
from zoo.decoding.options import DecodingOptions
from zoo.inference.engine import Engine
from zoo.inference.litert.convert import check_precision, converted, read_export
from zoo.inference.text.program import SOURCE
from zoo.pretrained.catalogue import BUNDLED, DEFAULT_TRANSLATOR, locate
from zoo.pretrained.checkpoint import blamed
from zoo.pretrained.folder import CONFIG, LITE_CONFIG, Folder

logger = logging.getLogger(__name__)

Name = str | Path
Models = dict[str, Any]  # the "model", and any "draft" or "rerank"


def load(
    model: Name = DEFAULT_TRANSLATOR,
    *,
    draft: Name | None = None,
    rerank: Name | None = None,
    precision: str | None = None,
    **options: Any,
) -> Any:
    """Opens a bundled name, a folder or a Hugging Face id as the pipeline for its kind of model:
    a `Translator` (for any text model), `Transcriber`, `Predictor`, `Detector` or `Describer`.

    Args:
        draft: `"source"`, or a cheaper model, for `model` to check. The result is its greedy one.
        rerank: an autoregressive model that chooses among a parallel `model`'s lengths.
        precision: `"float32"`; or `"int8"`, which is LiteRT's, and the default if you name that.
        **options: those of that class. They become the defaults of its calls. For a text model,
            `task` names one of the `text_to_text` recipe's.
    """
    return Loader(model, draft, rerank, precision, **options).load()


class Loader:
    """Does the work of `load`, and takes its arguments."""

    def __init__(
        self,
        model: Name,
        draft: Name | None = None,
        rerank: Name | None = None,
        precision: str | None = None,
        **options: Any,
    ) -> None:
        self.copies = draft == SOURCE and not Path(SOURCE, CONFIG).is_file()
        named = {"model": model, "draft": None if self.copies else draft, "rerank": rerank}
        self.names = {role: name for role, name in named.items() if name is not None}
        self.folders = {role: locate(name) for role, name in self.names.items()}
        self.options, self.engine, self.precision = (
            options,
            options.get("engine") or "auto",
            precision,
        )
        check_precision("float32" if precision is None else precision)
        if precision == "int8" and self.engine not in ("auto", "litert"):
            raise ZooError("int8 runs only on the engine litert")

    def load(self, will_use_weights: bool = True) -> Any:
        """A program that never asks for `.model` sets `will_use_weights` False, and so starts
        without Keras where the model runs on LiteRT."""
        loaded, folder = self._load(will_use_weights), self.folders["model"]
        loaded.name = folder.repository or folder.path.resolve().name
        return loaded

    def _load(self, will_use_weights: bool) -> Any:
        if self.engine == "litert" or self.precision == "int8":
            return self._pipeline(self._for_litert(self.precision or "int8"))
        if any(map(_is_export, self.folders.values())):
            return self._pipeline(self._for_litert("float32"))
        if self.engine == "auto" and (models := self._for_auto()):
            originals = functools.cache(self._for_keras)
            if will_use_weights and not all(map(_stays, self.folders.values())):
                originals()  # By the time that they are wanted, a folder may have changed or gone.
            loaded = self._pipeline(models)
            loaded.original = lambda: self._pipeline(originals())
            return loaded
        return self._pipeline(self._for_keras())

    def _pipeline(self, models: Models) -> Any:
        helpers = dict(models)
        main = helpers.pop("model")
        for role, helper in helpers.items():
            if type(helper) is not type(main):
                raise ZooError(
                    f"{self.names[role]} takes another kind of input than the model does"
                )
        if self.copies:
            helpers["draft"] = SOURCE
        return main.kind.pipeline(main, helpers, self.options)

    def _for_keras(self) -> Models:
        from zoo._core import import_keras  # noqa: F401
        from zoo.pretrained.keras_model import load_folder

        return {role: load_folder(self.names[role], x) for role, x in self.folders.items()}

    def _for_litert(self, precision: str) -> Models:
        models = {}
        for role, folder in self.folders.items():
            if not _is_export(folder):
                with blamed(self.names[role]):
                    found = converted(folder, precision)
                folder = found or self._baked(precision)
            models[role] = read_export(folder, self.precision)
        if (len(models) > 1 or self.copies) and any(
            isinstance(x.model, Engine) for x in models.values()
        ):
            raise ZooError("draft and rerank do not apply to this LiteRT model; export it again")
        return models

    def _for_auto(self) -> Models | None:
        """On a CPU, converting takes less time than starting TensorFlow, and then runs faster."""
        if _keras_is_wanted():
            return None
        most, models = cache.limit(), {}
        try:
            for role, folder in self.folders.items():
                if not (found := converted(folder, "float32", most)):
                    return None
                models[role] = read_export(found)
        except UnavailableError:
            raise
        except ZooError:
            return None  # Keras's loader says what is wrong, if it is the model.
        except OSError as error:
            logger.warning(
                f"LiteRT is faster, but needs to write in {cache.root()}: {error.strerror}"
            )
            return None
        return models

    def _baked(self, precision: str) -> Folder:
        """A model that only TensorFlow's converter can read, with these options baked in."""
        names = [
            field.name for field in dataclasses.fields(DecodingOptions) if field.name != "seed"
        ]
        baked = {x: self.options[x] for x in (*names, "task") if self.options.get(x) is not None}
        name, folder = self.names["model"], self.folders["model"]

        def make(scratch: Path) -> None:
            loaded = load(name, engine="graph", **baked)

            from zoo.export.baked import write_baked

            write_baked(scratch, loaded, precision)

        if len(self.names) > 1:
            raise ZooError("with a draft or a reranker, LiteRT needs models of the built-in blocks")
        return Folder(cache.kept((folder.fingerprint, precision, baked), make, size=0))


def _is_export(folder: Folder) -> bool:
    return (folder.path / LITE_CONFIG).is_file()


def _stays(folder: Folder) -> bool:
    return bool(folder.repository) or folder.path.parent == BUNDLED


def _keras_is_wanted() -> bool:
    """Whether there is a GPU that it can use, or the program has set its precision."""
    if (keras := sys.modules.get("keras")) and keras.config.dtype_policy().name != "float32":
        return True
    if not (shutil.which("nvidia-smi") or shutil.which("rocm-smi")):
        return False  # Asking the backend takes seconds.
    from zoo._core import import_keras  # noqa: F401
    from zoo._core.backend import gpu_capability

    return gpu_capability() is not None
