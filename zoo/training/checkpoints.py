"""A run's checkpoints: model folders that also hold all that the run needs to go on."""

import dataclasses
import json
import logging
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors.numpy

from zoo.errors import ZooError, first_line
from zoo.files import new_folder, staging
from zoo.models.weights import assign_weights
from zoo.store.folder import Folder
from zoo.store.stored import StoredModel
from zoo.training.history import History, Record
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
RUN, STATE = "training.json", "state.safetensors"
_SAY_NOTHING_OF = ("max_minutes",)


class Checkpoints:
    """`output_dir/checkpoints/step-N`. Each appears and disappears whole, by a rename."""

    def __init__(self, output_dir: Path) -> None:
        self.folder = output_dir / "checkpoints"

    def steps(self) -> list[int]:
        numbers = (path.name.removeprefix("step-") for path in self.folder.glob("step-*"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step}"

    def resumable(self) -> bool:
        return bool(self.steps()) and not (self.path(self.steps()[-1]) / "finished").exists()

    def mark_finished(self) -> None:
        (self.path(self.steps()[-1]) / "finished").touch()

    def save(
        self, stored: StoredModel, history: History, settings: TrainingSettings, examples: int
    ) -> None:
        run = {
            "format_version": FORMAT_VERSION,
            "settings": _described(settings, examples),
            "records": [record._asdict() for record in history.records],
        }
        state = {name: np.array(x.numpy(), order="C") for name, x in _state(stored.model).items()}
        try:
            with new_folder(self.path(history.step)) as scratch:
                stored.save(scratch)
                (scratch / STATE).write_bytes(safetensors.numpy.save(state))
                (scratch / RUN).write_text(json.dumps(run, indent=2))
        except OSError as error:
            raise ZooError(
                f"cannot write a checkpoint in {self.folder}: {error.strerror}; "
                "mend that, and the same command goes on from the last one"
            ) from None

    def keep_only(self, steps: Collection[int]) -> None:
        """Also clears away what a killed run left half written."""
        for step in sorted(set(self.steps()) - set(steps)):
            with staging(self.folder) as scratch:
                self.path(step).rename(scratch / "old")
        for leftover in self.folder.glob(".staging-*"):
            shutil.rmtree(leftover)

    def restore(
        self, stored: StoredModel, settings: TrainingSettings, examples: int
    ) -> list[Record]:
        """Loads the last one into a compiled model. Returns the run's records."""
        path, model = self.path(self.steps()[-1]), stored.model
        try:
            run = json.loads((path / RUN).read_bytes())
            if run["format_version"] > FORMAT_VERSION:
                raise ZooError("a newer seq2seq-zoo wrote it")
            records = [Record(**record) for record in run["records"]]
            changes = _differences(run["settings"], _described(settings, examples))
            clash = _clash(path, stored)
            weights, state = Folder(path).weights(), safetensors.numpy.load_file(path / STATE)
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise ZooError(
                f"cannot read {path} ({first_line(error)}); delete it to go on from an earlier one"
            ) from None
        variables = _state(model)
        shapes = [{name: tuple(x[name].shape) for name in x} for x in (state, variables)]
        if not clash and shapes[0] != shapes[1]:
            clash = (
                "the optimiser's state differs (see --accumulate, --precision, --freeze_encoder)"
            )
        if clash:
            raise ZooError(
                f"cannot go on from {path}: {clash}; undo that, or name another --output_dir"
            )
        assign_weights(model, weights)
        for name, variable in variables.items():
            variable.assign(state[name])
        logger.info(f"Going on from {path}")
        if changes:
            logger.warning(f"this run has changed: {changes}")
        return records

    def load_mean(self, model: keras.Model, steps: Sequence[int]) -> None:
        """Gives the model the mean of these checkpoints' weights."""
        each = [Folder(self.path(step)).weights() for step in steps]
        mean = {name: np.mean([np.asarray(x[name]) for x in each], 0) for name in each[0]}
        assign_weights(model, mean)


def _state(model: keras.Model) -> dict[str, keras.Variable]:
    """What `model.weights` leaves out: the optimiser's variables, and the seeds of dropout."""
    weights = set(map(id, model.weights))
    seeds = [variable for variable in model.variables if id(variable) not in weights]
    groups = {"optimizer": model.optimizer.variables, "seed": seeds}
    return {f"{kind}.{i}": x for kind, group in groups.items() for i, x in enumerate(group)}


def _clash(path: Path, stored: StoredModel) -> str:
    """What keeps the checkpoint's weights from being this model's."""

    def flat(architecture: dict[str, Any]) -> dict[str, Any]:
        return architecture | architecture["config"] | {"config": None}

    theirs = path / stored.tokenizer.file_name
    before, now = Folder(path).fields(), json.loads(json.dumps(stored.model.architecture()))
    changes = _differences(flat(before.need("architecture", dict)), flat(now))
    starts = {x: list(getattr(stored.tokenizer, x, ())) for x in ("source_start", "target_start")}
    if not changes and _differences(before.section("tokenizer").values, starts):
        return "the languages differ"
    if not changes and theirs.read_bytes() != stored.tokenizer.proto:
        return "the vocabulary differs, as it does if the data, its units or the seed changed"
    return changes


def _described(settings: TrainingSettings, examples: int) -> dict[str, Any]:
    values = dataclasses.asdict(settings) | {"the number of examples": examples}
    return {name: value for name, value in values.items() if name not in _SAY_NOTHING_OF}


def _differences(before: dict[str, Any], now: dict[str, Any]) -> str:
    changed = [name for name in before if name in now and before[name] != now[name]]
    return ", ".join(f"{name} was {before[name]} and is now {now[name]}" for name in changed)
