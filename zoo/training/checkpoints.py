"""A run's checkpoints: model folders that also hold all that the run needs to go on."""

import contextlib
import dataclasses
import json
import logging
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors.numpy

from zoo._core.errors import ZooError, first_line
from zoo._core.files import locked, new_folder, staging
from zoo.models.weights import adapters, assign_weights, named_weights, plain_weights
from zoo.pretrained.folder import Arrays, Folder
from zoo.pretrained.stored import StoredModel
from zoo.training.history import History, Record
from zoo.training.optimizer import describe
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
RUN, STATE = "training.json", "state.safetensors"
_SAY_NOTHING_OF = ("max_minutes", "validate_first", "changed_data")
_CLAIMED: set[Path] = set()


@contextlib.contextmanager
def claimed(output_dir: Path) -> Iterator[None]:
    """Keeps other runs out. A recipe holds its claim around that of `train`."""
    if (folder := output_dir.resolve()) in _CLAIMED:
        yield
        return
    with staging(output_dir):
        pass  # A folder that cannot be written should fail now, not at a checkpoint.
    with locked(output_dir, wait=False):
        _CLAIMED.add(folder)
        try:
            yield
        finally:
            _CLAIMED.remove(folder)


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

    def holds_out_by_row(self) -> bool:
        """Whether the unfinished run began in format version 1, and so held out its data by row."""
        if not self.resumable():
            return False
        with _reading(path := self.path(self.steps()[-1])):
            return _read_run(path).get("preparation", 1) == 1

    def mark_finished(self) -> None:
        (self.path(self.steps()[-1]) / "finished").touch()

    def save(
        self,
        stored: StoredModel,
        history: History,
        settings: TrainingSettings,
        batches: Any,
        optimizer: dict[str, Any],
    ) -> None:
        """`optimizer` is `describe`'s account of it, from before any step or callback."""
        run = {
            "format_version": FORMAT_VERSION,
            "preparation": 1 if self.holds_out_by_row() else 2,
            "settings": _described(settings),
            "optimizer": optimizer,
            "data": _data(batches),
            "since": history.since,
            "start": history.start,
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

    def has_other_data(self, batches: Any) -> bool:
        """Whether the last one was trained on other examples than those of `batches`."""
        with _reading(path := self.path(self.steps()[-1])):
            run = _read_run(path)
            # Format version 1 has only the number of examples, among its settings.
            return bool(_differences(run.get("data", run["settings"]), _data(batches)))

    def other_data_error(self, stored: StoredModel) -> ZooError:
        """Says what the user can choose. Resuming is no choice if the model has changed too."""
        with _reading(path := self.path(self.steps()[-1])):
            clash = _clash(path, stored)
        choices = "--changed_data=restart to delete its checkpoints and start afresh"
        reason = f", and {clash}" if clash else ""
        if not clash:
            choices = f"--changed_data=resume to train it further on this data, or {choices}"
        return ZooError(
            f"the unfinished run in {self.folder.parent} was trained on other data{reason}; "
            f"name another --output_dir, or add {choices}"
        )

    def restore(self, stored: StoredModel, history: History, settings: TrainingSettings) -> None:
        """Loads the last one into a compiled model and `history`."""
        path, model = self.path(self.steps()[-1]), stored.model
        with _reading(path):
            run = _read_run(path)
            history.records = [Record(**record) for record in run["records"]]
            history.since, history.start = run.get("since", 0), run.get("start")
            changes = _differences(run["settings"], _described(settings))
            # A checkpoint that names no optimiser was trained with the default one.
            before = run.get("optimizer", {"class": "AdamW", "rate": None})
            kind_before, rate_before = before["class"], before["rate"]
            clash = _clash(path, stored)
            weights, state = Folder(path).weights(), safetensors.numpy.load_file(path / STATE)
        variables, now = _state(model), describe(model.optimizer)
        if not clash and kind_before != now["class"]:
            clash = f"its optimiser was {kind_before} and is now {now['class']}"
        shapes = [{name: tuple(x[name].shape) for name in x} for x in (state, variables)]
        if not clash and shapes[0] != shapes[1]:
            flags = "--accumulate, --precision, --freeze_encoder, --lora_rank"
            clash = f"the optimiser's state differs (see {flags})"
        if not clash:
            for name, variable in variables.items():
                variable.assign(state[name])
            clash = _load(model, weights)
        if clash:
            raise ZooError(
                f"cannot go on from {path}: {clash}; undo that, or name another --output_dir"
            )
        logger.info(f"Going on from {path}")
        if changes:
            logger.warning(f"this run has changed: {changes}")
        # A constant rate is part of the state, where a callback may have changed it. The restored
        # one holds, unless the user has asked for another.
        if now["rate"] not in (None, rate_before):
            model.optimizer.learning_rate = now["rate"]
            logger.warning(f"the optimiser's learning rate is now {now['rate']:g}")

    def load_mean(self, model: keras.Model, steps: Sequence[int]) -> None:
        """Gives the model the mean of these checkpoints' weights."""
        each = [Folder(self.path(step)).weights() for step in steps]
        mean = {name: np.mean([np.asarray(x[name]) for x in each], 0) for name in each[0]}
        assign_weights(model, mean)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise ZooError(
            f"cannot read {path} ({first_line(error)}); delete it to go on from an earlier one"
        ) from None


def _read_run(path: Path) -> dict[str, Any]:
    run = json.loads((path / RUN).read_bytes())
    if run["format_version"] > FORMAT_VERSION:
        raise ZooError("a newer seq2seq-zoo wrote it")
    return run


def _load(model: keras.Model, weights: Arrays) -> str:
    """With LoRA, the checkpoint's frozen weights have the adapters merged in. The model's own must
    stay, so they are only compared. Returns any clash."""
    if not adapters(model):
        assign_weights(model, weights)
        return ""
    variables = named_weights(model)
    for name, own in plain_weights(model):
        if variables[name].trainable:
            variables[name].assign(np.asarray(weights[name]))
        elif not np.allclose(own, weights[name], atol=1e-5):
            return "the model that it began with differs"
    return ""


def _state(model: keras.Model) -> dict[str, keras.Variable]:
    """What a model folder leaves out: the optimiser's variables, dropout's seeds, any adapters."""
    weights = set(map(id, model.weights))
    seeds = [variable for variable in model.variables if id(variable) not in weights]
    groups = {"optimizer": model.optimizer.variables, "seed": seeds, "adapter": adapters(model)}
    return {f"{kind}.{i}": x for kind, group in groups.items() for i, x in enumerate(group)}


def _clash(path: Path, stored: StoredModel) -> str:
    """What keeps the checkpoint's weights from being this model's."""

    def flat(architecture: dict[str, Any]) -> dict[str, Any]:
        return architecture | architecture["config"] | {"config": None}

    theirs = path / stored.tokenizer.file_name
    before, now = Folder(path).fields(), json.loads(json.dumps(stored.model.architecture()))
    changes = _differences(flat(before.need("architecture", dict)), flat(now))
    starts = {x: list(getattr(stored.tokenizer, x)) for x in ("source_start", "target_start")}
    if not changes and _differences(before.section("tokenizer").values, starts):
        return "the languages differ"
    for name in ("labels", "symbols", "task"):
        own = json.loads(json.dumps({name: getattr(stored, name, None) or None}))
        if found := _differences({name: before.values.get(name) or None}, own):
            return f"its {found}"
    if not changes and theirs.read_bytes() != stored.tokenizer.proto:
        return "the vocabulary differs, as it does if the data, its units or the seed changed"
    return changes


def _described(settings: TrainingSettings) -> dict[str, Any]:
    return {k: x for k, x in dataclasses.asdict(settings).items() if k not in _SAY_NOTHING_OF}


def _data(batches: Any) -> dict[str, Any]:
    digest = getattr(batches, "digest", None)  # A user's own batches may have none.
    return {"the number of examples": batches.num_examples, "digest": digest}


def _differences(before: dict[str, Any], now: dict[str, Any]) -> str:
    changed = [name for name in before if name in now and before[name] != now[name]]
    return ", ".join(
        f"{name} was {before[name]!s:.200} and is now {now[name]!s:.200}" for name in changed
    )
