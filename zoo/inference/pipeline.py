"""The base class of what `zoo.load` returns: a stored model, its engine and default options."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from zoo._core.errors import ZooError
from zoo.inference.engine import Engine, RunOptions
from zoo.inference.litert.model import LiteEngine, LiteModel
from zoo.pretrained.new_tokens import with_tokens
from zoo.pretrained.stored import StoredModel

logger = logging.getLogger(__name__)

Stored = TypeVar("Stored", bound=StoredModel)
Options = TypeVar("Options", bound=RunOptions)


class Pipeline(Generic[Stored, Options]):
    """Turns a user's inputs into rows for an `Engine`, and the engine's results into outputs.

    A subclass provides `verb`, `programs_class` and a `__call__`, which starts by passing its
    keywords to `_resolve_options`. Its `__init__` passes on the stored model, its default
    `RunOptions`, the user's options and any helper models. `Describer` is the shortest example.

    Attributes:
        verb: what the pipeline does, such as `"translate"`.
        programs_class: its `Programs`, which is called with the stored model and the helpers.
        stored: the model and its tokenizer, with this pipeline's options as their defaults.
        original: if the model was converted to LiteRT on loading, loads the Keras pipeline.
    """

    verb: ClassVar[str]
    programs_class: ClassVar[type]
    _stored_options: ClassVar[Sequence[str]] = ()  # the run options that a model folder records
    name = ""  # the name given to `zoo.load`, or the last part of the path
    unexportable_options: Sequence[str] = ()  # options that are set, but that no export can honour
    is_ensemble = False

    def __init__(self, stored: Stored, run: Options, options: dict, **helpers: Any) -> None:
        self.stored, self._run = stored, run
        self.engine = self._make_engine(stored, helpers)
        self.has_helper_models = any(helpers.values())  # such as a draft model or a reranker
        self.original: Callable[[], Pipeline] | None = None
        self.stored, self._run = self._resolve_options(options)
        self.run_options = self._run
        self.tokenizer = self.stored.tokenizer
        self.prompt = self.stored.processor.prompt()  # for an input that is not split
        defaults, exempt = vars(type(run)()), (*vars(RunOptions()), *self._stored_options)
        changed = [k for k, v in vars(self._run).items() if (v or None) != (defaults[k] or None)]
        # No folder records these options.
        self.unstorable_options = [name for name in changed if name not in exempt]

    @property
    def model(self) -> Any:
        """The `keras.Model`. From now on the pipeline runs it, with any changes that you make."""
        _refuse_ensemble(self, "give one Keras model for")
        return switch_to_keras(self).model

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Writes a model `folder` with this pipeline's options as its defaults, and warns of any
        option that a folder cannot record. An existing model is replaced only with `overwrite`."""
        require_keras(self, "save")
        self.stored.save(folder, overwrite)
        for name in self.unstorable_options:
            logger.warning("%s does not hold the option %s; give it when you load it", folder, name)

    def add_tokens(self, tokens: str | Iterable[str]) -> None:
        """Makes each of the `tokens` one token, in the tokenizer and in the network. The network is
        replaced, with any LoRA merged in, so call this before `compile` or `enable_lora`."""
        require_keras(self, "add tokens to")
        if self.has_helper_models:
            raise ZooError("add the tokens to the model alone, without a draft or a reranker")
        self.stored = with_tokens(self.stored, tokens)
        self.tokenizer = self.stored.tokenizer
        self.engine = self._make_engine(self.stored, {})

    def _make_engine(self, stored: StoredModel, helpers: dict[str, Any]) -> Engine:
        if isinstance(stored.model, Engine):  # a LiteRT file with its search baked in
            return stored.model
        programs = self.programs_class(stored, **helpers)
        if isinstance(stored.model, LiteModel):
            return LiteEngine(programs)
        from zoo.inference.keras_engine import KerasEngine  # The model has imported Keras already.

        return KerasEngine(programs)

    def _resolve_options(self, changes: dict[str, Any]) -> tuple[Stored, Options]:
        """Returns the stored model and the run options for one call, with the keywords `changes`
        applied. None means no change. A subclass extends this to check its own options."""
        given = {name: value for name, value in changes.items() if value is not None}
        if unknown := given.keys() - vars(self._run) - vars(self.stored.decoding).keys():
            raise ZooError(f"this model has no option {min(unknown)!r}; see docs/decoding.md")
        run_changes = {name: given.pop(name) for name in vars(self._run) if name in given}
        run = dataclasses.replace(self._run, **run_changes)
        if run.engine != "auto":
            switch_to_keras(self)
        self.engine.choose_engine(run, workload=0)  # Raises if that engine is unavailable.
        decoding = self.engine.options(self.stored.decoding, given)
        return dataclasses.replace(self.stored, decoding=decoding), run


def switch_to_keras(pipeline: Pipeline[Stored, Any]) -> Stored:
    """Replaces a model converted on loading by its Keras original, and returns the stored model."""
    if pipeline.original:
        original, pipeline.original = pipeline.original(), None
        pipeline.stored = dataclasses.replace(pipeline.stored, model=original.stored.model)
        pipeline.engine = original.engine
    return pipeline.stored


def require_keras(pipeline: Pipeline, verb: str) -> None:
    _refuse_ensemble(pipeline, verb)
    switch_to_keras(pipeline)
    if not pipeline.engine.has_keras_model:
        raise ZooError(f"cannot {verb} an exported model; load the model that it was exported from")


def _refuse_ensemble(pipeline: Pipeline, verb: str) -> None:
    if pipeline.is_ensemble:
        raise ZooError(
            f"cannot {verb} an ensemble, which is several networks; load each model alone, "
            "or distil them into one with `zoo train parallel_translation`"
        )
