"""What `zoo.load` returns: a model, its engine, and defaults that each call may change."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from zoo._core.errors import ZooError
from zoo.inference.engine import Engine, RunOptions
from zoo.inference.litert.model import LiteEngine, LiteModel
from zoo.pretrained.stored import StoredModel

logger = logging.getLogger(__name__)


class Pipeline:
    """`stored` is all that belongs to the model, with these defaults.

    Attributes:
        original: if its model is a converted stand-in, makes the same pipeline with the Keras one.
    """

    verb: ClassVar[str]
    programs_class: ClassVar[type]  # what its engine runs: see `Programs`
    _stored_options: ClassVar[Sequence[str]] = ()  # the run options that `_settle` puts in `stored`
    name = ""  # what it was loaded by; of a path, only the last part
    unexported: Sequence[str] = ()  # options that are set, and that no export could honour

    def __init__(self, stored: Any, run: RunOptions, options: dict, **helpers: Any) -> None:
        self.stored, self.engine = stored, self._make_engine(stored, helpers)
        self.helped = any(helpers.values())  # by a drafter or a reranker inside its programs
        self.original: Callable[[], Pipeline] | None = None
        self._run: Any = run
        self.stored, self._run = self._settle(options)
        self.tokenizer, self.run_options = self.stored.tokenizer, self._run
        self.prompt = self.stored.processor.prompt()  # for an input that is taken in one piece
        plain, harmless = vars(type(run)()), (*vars(RunOptions()), *self._stored_options)
        changed = [
            x for x, value in vars(self._run).items() if (value or None) != (plain[x] or None)
        ]
        self.unstored = [x for x in changed if x not in harmless]  # no folder has a place for them

    @property
    def model(self) -> Any:
        """The `keras.Model`. From now on the pipeline runs it, with any changes that you make."""
        return on_keras(self).model

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Writes a model `folder`, with this pipeline's options as its defaults, and warns of those
        that a folder cannot hold. It replaces a model that is there only with `overwrite`.
        """
        need_keras(self, "save")
        self.stored.save(folder, overwrite)
        for name in self.unstored:
            logger.warning("%s does not hold the option %s; give it when you load it", folder, name)

    def _make_engine(self, stored: StoredModel, helpers: dict[str, Any]) -> Engine:
        if isinstance(stored.model, Engine):  # a LiteRT file with its search baked in
            return stored.model
        programs = self.programs_class(stored, **helpers)
        if isinstance(stored.model, LiteModel):
            return LiteEngine(programs)
        from zoo.inference.keras_engine import KerasEngine  # The model has imported Keras already.

        return KerasEngine(programs)

    def _settle(self, changes: dict[str, Any]) -> tuple[Any, Any]:
        """Hands each keyword to the options that it belongs to. None changes nothing."""
        given = {name: value for name, value in changes.items() if value is not None}
        for name in given.keys() - vars(self._run) - vars(self.stored.decoding).keys():
            raise ZooError(
                f"this model has no option {name!r}; see docs/decoding.md for those it has"
            )
        own = {name: given.pop(name) for name in vars(self._run) if name in given}
        run = dataclasses.replace(self._run, **own)
        if run.engine != "auto":
            on_keras(self)
        self.engine.choose_engine(run, workload=0)  # It refuses an engine that it lacks.
        decoding = self.engine.options(self.stored.decoding, given)
        return dataclasses.replace(self.stored, decoding=decoding), run


def on_keras(pipeline: Pipeline) -> Any:
    """Puts the Keras model in the place of any stand-in, and returns the stored model."""
    if pipeline.original:
        twin, pipeline.original = pipeline.original(), None
        pipeline.stored = dataclasses.replace(pipeline.stored, model=twin.stored.model)
        pipeline.engine = twin.engine
    return pipeline.stored


def need_keras(pipeline: Pipeline, verb: str) -> None:
    on_keras(pipeline)
    if not pipeline.engine.has_keras_model:
        raise ZooError(f"cannot {verb} a LiteRT model; use its original")
