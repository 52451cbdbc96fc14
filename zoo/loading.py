"""`zoo.load`. It chooses between LiteRT and Keras, and imports Keras only if that is needed."""

import dataclasses
import logging
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from zoo._core import cache
from zoo._core.errors import UnavailableError, ZooError
from zoo.decoding.options import DecodingOptions
from zoo.inference.engine import Engine
from zoo.inference.litert.convert import check_precision, convert_once, read_export
from zoo.inference.text.program import SOURCE
from zoo.pretrained.catalogue import BUNDLED, is_served, locate
from zoo.pretrained.checkpoint import blame_files, warn_of_unapplied_settings
from zoo.pretrained.default_translator import choose_translator
from zoo.pretrained.folder import CONFIG, LITE_CONFIG, Folder
from zoo.pretrained.stored import StoredModel

logger = logging.getLogger(__name__)

Name = str | Path
Models = dict[str, StoredModel]  # by role: "model", and any "draft", "rerank", "member 2", ...


def load(
    model: Name | None = None,
    *,
    ensemble: Name | Sequence[Name] | None = None,
    draft: Name | None = None,
    rerank: Name | None = None,
    precision: str | None = None,
    **options: Any,
) -> Any:
    """Opens a bundled name, a folder or a Hugging Face id as the pipeline for its kind of model:
    a `Translator` (for any text model), `Transcriber`, `Predictor`, `Detector` or `Describer`.

    Call the result on your input. `help()` on the result lists its methods and options.

    Args:
        model: by default, the translator from `source_language` (`"en"`) to `target_language`
            (`"de"`), which is downloaded on first use: T5-small or an Opus-MT model. With
            `"grpc://HOST:PORT/NAME"`, the network runs on TF Serving: see docs/serving.md.
        ensemble: further text models with `model`'s vocabulary. They decode together with it.
        draft: `"source"`, or a cheaper model, for speculative decoding. The output stays the same
            as `model`'s greedy output.
        rerank: an autoregressive model that picks among a non-autoregressive `model`'s lengths.
        precision: `"float32"`, the default, or `"int8"`, which only LiteRT runs.
        **options: the pipeline's options, which become the defaults of its calls. For a text model,
            `task` names a task of the `text_to_text` recipe.

    Example:
        >>> import zoo
        >>> translator = zoo.load("multi30k-en-de", beam_size=2)
        >>> translator("A dog runs.")
        'Ein Hund rennt.'
    """
    options |= {"ensemble": ensemble, "draft": draft, "rerank": rerank, "precision": precision}
    return load_pipeline(model, options)


def load_pipeline(
    model: Name | None, options: dict[str, Any], will_use_weights: bool = True
) -> Any:
    """Does as `load`, whose keywords are the `options`. See `Loader.load` for the last argument."""
    if is_served(model):
        return _load_served(str(model), **options)
    if model is not None:
        return Loader(model, **options).load(will_use_weights)
    if options.get("ensemble"):
        raise ZooError("--ensemble adds models to the one that --model names; give --model too")
    default = choose_translator(options)
    with default.downloading():
        return Loader(default.repository, **default.options).load(will_use_weights)


def _load_served(
    address: str,
    draft: Name | None = None,
    rerank: Name | None = None,
    precision: str | None = None,
    **options: Any,
) -> Any:
    from zoo.inference.served.engine import open_served  # gRPC is slow to import.

    for name, value in (("draft", draft), ("rerank", rerank)):
        if value is not None:
            raise ZooError(f"{address} cannot take a {name} now; give it to `zoo export`")
    if options.get("ensemble"):
        raise ZooError(f"{address} cannot be in an ensemble, since its server runs the search")
    if precision not in (None, "float32"):
        raise ZooError(f"{address} cannot run precision={precision}; its server runs float32")
    served = open_served(address)
    given = {name: value for name, value in options.items() if value is not None}
    loaded = served.stored.kind.pipeline(served.stored, {}, served.options | given)
    loaded.name = served.name
    return loaded


class Loader:
    """Does the work of `load` for a named model, and takes its arguments."""

    def __init__(
        self,
        model: Name,
        draft: Name | None = None,
        rerank: Name | None = None,
        precision: str | None = None,
        ensemble: Name | Sequence[Name] | None = None,
        **options: Any,
    ) -> None:
        self.drafts_from_source = draft == SOURCE and not Path(SOURCE, CONFIG).is_file()
        draft_model = None if self.drafts_from_source else draft
        named = {"model": model, "draft": draft_model, "rerank": rerank}
        members = [ensemble] if isinstance(ensemble, str | Path) else ensemble or ()
        self.members = {f"member {number}": name for number, name in enumerate(members, start=2)}
        self.names = {role: name for role, name in named.items() if name is not None} | self.members
        self.folders = {role: locate(name) for role, name in self.names.items()}
        self.options = options
        self.engine = options.get("engine") or "auto"
        self.precision = precision
        check_precision("float32" if precision is None else precision)
        if precision == "int8" and self.engine not in ("auto", "litert"):
            raise ZooError("int8 runs only on the engine litert; leave out --engine or --precision")

    def load(self, will_use_weights: bool = True) -> Any:
        """Returns the pipeline. A caller that never reads its `.model` passes
        `will_use_weights=False`, so that a model which runs on LiteRT starts without Keras."""
        loaded = self._load(will_use_weights)
        folder = self.folders["model"]
        warn_of_unapplied_settings(folder, loaded.stored)
        loaded.name = folder.repository or folder.path.resolve().name
        return loaded

    def _load(self, will_use_weights: bool) -> Any:
        if self.engine == "litert" or self.precision == "int8":
            return self._pipeline(self._for_litert(self.precision or "float32"))
        if any(map(_is_export, self.folders.values())):
            return self._pipeline(self._for_litert("float32"))
        if self.engine == "auto" and (models := self._for_auto()):
            original = _Original(self.folders, self._for_keras, self._pipeline)
            if will_use_weights and not all(map(_is_permanent, self.folders.values())):
                original.read()  # Now, since a folder may change or vanish before it is used.
            loaded = self._pipeline(models)
            loaded.original = original
            return loaded
        return self._pipeline(self._for_keras())

    def _pipeline(self, models: Models) -> Any:
        helpers: dict[str, Any] = dict(models)
        main = helpers.pop("model")
        for role, helper in helpers.items():
            if type(helper) is not type(main):
                name = self.names[role]
                raise ZooError(f"{name} takes another kind of input than the model; choose another")
        if self.members:
            helpers["ensemble"] = [helpers.pop(role) for role in self.members]
        if self.drafts_from_source:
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
                with blame_files(self.names[role]):
                    converted = convert_once(folder, precision)
                folder = converted or self._baked(precision)
            models[role] = read_export(folder, self.precision)
        has_helpers = len(models) > 1 or self.drafts_from_source
        if has_helpers and any(isinstance(stored.model, Engine) for stored in models.values()):
            raise ZooError("this LiteRT model takes no draft, rerank or ensemble; export it again")
        return models

    def _for_auto(self) -> Models | None:
        """Returns the models on LiteRT, or None if Keras should run them. On a CPU, converting
        takes less time than starting TensorFlow, and the result runs faster."""
        if _keras_is_wanted():
            return None
        max_bytes = cache.limit()
        models = {}
        try:
            for role, folder in self.folders.items():
                if not (converted := convert_once(folder, "float32", max_bytes)):
                    return None
                models[role] = read_export(converted)
        except UnavailableError:
            raise
        except ZooError:
            return None  # If the model is at fault, Keras's loader reports it.
        except OSError as error:
            logger.warning(
                f"LiteRT is faster, but needs to write in {cache.root()}: {error.strerror}"
            )
            return None
        return models

    def _baked(self, precision: str) -> Folder:
        """Converts a model that needs TensorFlow's converter, with the current options baked in."""
        names = [x.name for x in dataclasses.fields(DecodingOptions) if x.name != "seed"] + ["task"]
        baked = {name: self.options[name] for name in names if self.options.get(name) is not None}
        name, folder = self.names["model"], self.folders["model"]

        def make(scratch: Path) -> None:
            loaded = load(name, engine="graph", **baked)

            from zoo.export.baked import write_baked

            write_baked(scratch, loaded, precision)

        if len(self.names) > 1:
            raise ZooError("LiteRT runs a model with custom blocks only alone; use --engine graph")
        return Folder(cache.kept((folder.fingerprint, precision, baked), make, size=0))


class _Original:
    """Gives the Keras pipeline for which a converted one stands in. A pickle leaves the Keras
    models out, so that a worker does not import Keras unless it needs them."""

    def __init__(
        self,
        folders: dict[str, Folder],
        read_models: Callable[[], Models],
        make_pipeline: Callable[[Models], Any],
    ) -> None:
        self._versions = {folder: folder.fingerprint for folder in folders.values()}
        self._read_models, self._make_pipeline = read_models, make_pipeline
        self._models: Models | None = None

    def __call__(self) -> Any:
        return self._make_pipeline(self.read())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_models": None}

    def read(self) -> Models:
        if self._models is None:
            for folder, version in self._versions.items():
                if not folder.path.is_dir() or folder.fingerprint != version:
                    raise ZooError(f"{folder.path} has changed since it was loaded; load it again")
            self._models = self._read_models()
        return self._models


def _is_export(folder: Folder) -> bool:
    return (folder.path / LITE_CONFIG).is_file()


def _is_permanent(folder: Folder) -> bool:
    return bool(folder.repository) or folder.path.parent == BUNDLED


def _keras_is_wanted() -> bool:
    """Returns whether Keras has a usable GPU, or the program has set Keras's dtype policy."""
    keras = sys.modules.get("keras")
    if keras and keras.config.dtype_policy().name != "float32":
        return True
    if not (shutil.which("nvidia-smi") or shutil.which("rocm-smi")):
        return False  # Asking the backend takes seconds.
    from zoo._core import import_keras  # noqa: F401
    from zoo._core.backend import gpu_capability

    return gpu_capability() is not None
