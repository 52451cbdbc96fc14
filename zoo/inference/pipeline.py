"""What `zoo.load` returns: a model, its engine, and defaults that each call may change."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.processors.prompter import Output
from zoo.decoding.program import Row, Search
from zoo.inference.engine import RunOptions
from zoo.inference.engines import engine_for

logger = logging.getLogger(__name__)


class Pipeline:
    """`stored` is all that belongs to the model, with these defaults.

    Attributes:
        original: if its model is a converted stand-in, makes the same pipeline with the Keras one.
    """

    verb: ClassVar[str]
    _stored_options: ClassVar[Sequence[str]] = ()  # the run options that `_settle` puts in `stored`
    name = ""  # what it was loaded by; of a path, only the last part
    unexported: Sequence[str] = ()  # options that are set, and that no export could honour

    def __init__(self, stored: Any, run: RunOptions, options: dict, **helpers: Any) -> None:
        self.stored, self.engine = stored, engine_for(stored, **helpers)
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


def best_outputs(
    pipeline: Pipeline, search: Search, rows: Sequence[Row], run: RunOptions, retry: bool = True
) -> list[Output]:
    """The best hypothesis for each row, after any retries that the model's family makes."""
    processor, options = pipeline.stored.processor, search.options
    if options.samples:
        # The same noise for every row, so that no result depends on its place in the batch.
        random = np.random.default_rng(options.seed)
        noise = random.random((options.n_best, processor.config.max_length), "float32")
        rows = [row | {"noise": noise} for row in rows]

    def read(found: Row) -> Output:
        tokens = found["tokens"][0, : found["lengths"][0]].tolist()
        score, at_limit = float(found["scores"][0]), bool(found["at_limit"][0])
        log_prob = score * (len(tokens) + 1) ** (options.length_penalty - 1)
        prompt = list(map(int, found.get("prompt", processor.prompt())))
        return Output(tokens, processor.decode(tokens), score, log_prob, at_limit, prompt, found)

    outputs = list(map(read, pipeline.engine.run(search, rows, run))) if rows else []
    return retried(pipeline, search, rows, run, outputs) if retry else outputs


def retried(
    pipeline: Pipeline, search: Search, rows: Sequence[Row], run: RunOptions, outputs: list[Output]
) -> list[Output]:
    def sample(numbers: list[int], temperature: float) -> list[Output]:
        sampling = search.options.override(temperature=temperature, seed=0)
        freer = dataclasses.replace(search, options=sampling, drafted=False)
        return best_outputs(pipeline, freer, [rows[number] for number in numbers], run)

    prompter = pipeline.stored.processor.prompter
    return outputs if search.options.samples else prompter.retried(outputs, sample)
