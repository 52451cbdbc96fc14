"""A run's checkpoints: model folders that also hold the state needed to resume training."""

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
from zoo.data import AudioBatches, Batches
from zoo.models.weights import adapters, assign_weights, named_weights, plain_weights
from zoo.pretrained.folder import Arrays, Folder
from zoo.pretrained.stored import StoredModel
from zoo.training.history import History, Record
from zoo.training.optimizer import describe
from zoo.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
RUN_FILE = "training.json"
STATE_FILE = "state.safetensors"
_UNRECORDED_SETTINGS = ("max_minutes", "validate_first", "changed_data")
_CLAIMED: set[Path] = set()


@contextlib.contextmanager
def claimed(output_dir: Path) -> Iterator[None]:
    """Locks `output_dir` against other runs. It is re-entrant: a recipe and `train` both lock."""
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
    """The folders `output_dir/checkpoints/step-N`. Each is created and deleted atomically."""

    def __init__(self, output_dir: Path) -> None:
        self.folder = output_dir / "checkpoints"

    def steps(self) -> list[int]:
        numbers = (path.name.removeprefix("step-") for path in self.folder.glob("step-*"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step}"

    def latest(self) -> Path:
        return self.path(self.steps()[-1])

    def resumable(self) -> bool:
        return bool(self.steps()) and not (self.latest() / "finished").exists()

    def holds_out_by_row(self) -> bool:
        """Whether the unfinished run began in format version 1, and so held out its data by row."""
        if not self.resumable():
            return False
        with _reading(path := self.latest()):
            return _read_run(path).get("preparation", 1) == 1

    def mark_finished(self) -> None:
        (self.latest() / "finished").touch()

    def save(
        self,
        stored: StoredModel,
        history: History,
        settings: TrainingSettings,
        batches: Batches | AudioBatches,
        optimizer: dict[str, Any],
    ) -> None:
        """Writes a checkpoint. `optimizer` is what `describe` returned before the first step."""
        run = {
            "format_version": FORMAT_VERSION,
            "preparation": 1 if self.holds_out_by_row() else 2,
            "settings": _settings_record(settings),
            "optimizer": optimizer,
            "data": _data_record(batches),
            "metric": history.metric.name,
            "since": history.since,
            "start": history.start,
            "records": [record._asdict() for record in history.records],
        }
        state = {name: np.array(x.numpy(), order="C") for name, x in _state(stored.model).items()}
        try:
            with new_folder(self.path(history.step)) as scratch:
                stored.save(scratch)
                (scratch / STATE_FILE).write_bytes(safetensors.numpy.save(state))
                (scratch / RUN_FILE).write_text(json.dumps(run, indent=2))
        except OSError as error:
            raise ZooError(
                f"cannot write a checkpoint in {self.folder}: {error.strerror}; "
                "fix that, then run the same command to resume from the last checkpoint"
            ) from None

    def keep_only(self, steps: Collection[int]) -> None:
        """Deletes all checkpoints but those of `steps`, and any that a killed run half wrote."""
        for step in sorted(set(self.steps()) - set(steps)):
            with staging(self.folder) as scratch:
                self.path(step).rename(scratch / "old")
        for leftover in self.folder.glob(".staging-*"):
            shutil.rmtree(leftover)

    def has_other_data(self, batches: Batches | AudioBatches) -> bool:
        """Whether the latest checkpoint was trained on other examples than those of `batches`."""
        with _reading(path := self.latest()):
            run = _read_run(path)
            # Format version 1 has only the number of examples, among its settings.
            return bool(_differences(run.get("data", run["settings"]), _data_record(batches)))

    def other_data_error(self, stored: StoredModel) -> ZooError:
        """Returns an error with the user's choices. A changed model rules out resuming."""
        with _reading(path := self.latest()):
            mismatch = _mismatch(path, stored)
        choices = "--changed_data=restart to delete its checkpoints and start afresh"
        reason = f", and {mismatch}" if mismatch else ""
        if not mismatch:
            choices = f"--changed_data=resume to train it further on this data, or {choices}"
        return ZooError(
            f"the unfinished run in {self.folder.parent} was trained on other data{reason}; "
            f"name another --output_dir, or add {choices}"
        )

    def restore(self, stored: StoredModel, history: History, settings: TrainingSettings) -> None:
        """Loads the latest checkpoint into `history` and the compiled model of `stored`."""
        path = self.latest()
        with _reading(path):
            run = _read_run(path)
            history.records = [Record(**record) for record in run["records"]]
            history.since = run.get("since", 0)
            history.start = run.get("start")
            if run.get("metric", history.metric.name) != history.metric.name:
                history.since, history.start = history.step, None  # The scores are not comparable.
            changes = _differences(run["settings"], _settings_record(settings))
            # A checkpoint that names no optimiser was trained with the default one.
            before = run.get("optimizer", {"class": "AdamW", "rate": None})
            class_before, rate_before = before["class"], before["rate"]
            mismatch = _mismatch(path, stored)
            weights = Folder(path).weights()
            state = safetensors.numpy.load_file(path / STATE_FILE)
        model = stored.model
        variables = _state(model)
        now = describe(model.optimizer)
        if not mismatch and class_before != now["class"]:
            mismatch = f"its optimiser was {class_before} and is now {now['class']}"
        shapes = {name: tuple(variable.shape) for name, variable in variables.items()}
        if not mismatch and shapes != {name: array.shape for name, array in state.items()}:
            flags = "--accumulate, --precision, --freeze_encoder, --lora_rank"
            mismatch = f"the optimiser's state differs (see {flags})"
        if not mismatch:
            for name, variable in variables.items():
                variable.assign(state[name])
            mismatch = _load(model, weights)
        if mismatch:
            raise ZooError(
                f"cannot resume from {path}: {mismatch}; undo that, or name another --output_dir"
            )
        logger.info(f"Resuming from {path}")
        if changes:
            logger.warning(f"this run has changed: {changes}")
        # A constant rate is part of the state, where a callback may have changed it. The restored
        # rate is kept unless the user has asked for a different rate.
        if now["rate"] not in (None, rate_before):
            model.optimizer.learning_rate = now["rate"]
            logger.warning(f"the optimiser's learning rate is now {now['rate']:g}")

    def load_mean(self, model: keras.Model, steps: Sequence[int]) -> None:
        """Loads the mean of the weights of the checkpoints at `steps` into `model`."""
        saved = [Folder(self.path(step)).weights() for step in steps]
        mean = {name: np.mean([np.asarray(x[name]) for x in saved], 0) for name in saved[0]}
        assign_weights(model, mean)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise ZooError(
            f"cannot read {path} ({first_line(error)}); delete it to resume from an earlier one"
        ) from None


def _read_run(path: Path) -> dict[str, Any]:
    run = json.loads((path / RUN_FILE).read_bytes())
    if run["format_version"] > FORMAT_VERSION:
        raise ZooError("a newer seq2seq-zoo wrote it")
    return run


def _load(model: keras.Model, weights: Arrays) -> str:
    """Loads `weights` into `model`. Returns a description of any mismatch, or "".

    With LoRA the checkpoint's frozen weights have the adapters merged in, so they are only compared
    with the model's, not assigned.
    """
    if not adapters(model):
        assign_weights(model, weights)
        return ""
    variables = named_weights(model)
    for name, merged in plain_weights(model):
        if variables[name].trainable:
            variables[name].assign(np.asarray(weights[name]))
        elif not np.allclose(merged, weights[name], atol=1e-5):
            return "the model that it began with differs"
    return ""


def _state(model: keras.Model) -> dict[str, keras.Variable]:
    """Returns what a model folder omits: optimiser variables, dropout seeds and LoRA adapters."""
    weights = set(map(id, model.weights))
    seeds = [variable for variable in model.variables if id(variable) not in weights]
    groups = {"optimizer": model.optimizer.variables, "seed": seeds, "adapter": adapters(model)}
    return {f"{kind}.{i}": x for kind, group in groups.items() for i, x in enumerate(group)}


def _mismatch(path: Path, stored: StoredModel) -> str:
    """Returns why the checkpoint at `path` does not fit the `stored` model, or "" if it fits."""

    def flat(architecture: dict[str, Any]) -> dict[str, Any]:
        return architecture | architecture["config"] | {"config": None}

    tokenizer = stored.tokenizer
    saved = Folder(path).fields()
    architecture = json.loads(json.dumps(stored.model.architecture()))  # Tuples become lists.
    changes = _differences(flat(saved.need("architecture", dict)), flat(architecture))
    starts = {name: list(getattr(tokenizer, name)) for name in ("source_start", "target_start")}
    if not changes and _differences(saved.section("tokenizer").values, starts):
        return "the languages differ"
    for name in ("labels", "symbols", "task"):  # Any kind of model may have these fields.
        current = json.loads(json.dumps({name: getattr(stored, name, None) or None}))
        if difference := _differences({name: saved.values.get(name) or None}, current):
            return f"its {difference}"
    if not changes and (path / tokenizer.file_name).read_bytes() != tokenizer.proto:
        return "the vocabulary differs, as it does if the data, its units or the seed changed"
    return changes


def _settings_record(settings: TrainingSettings) -> dict[str, Any]:
    values = dataclasses.asdict(settings)
    return {name: value for name, value in values.items() if name not in _UNRECORDED_SETTINGS}


def _data_record(batches: Batches | AudioBatches) -> dict[str, Any]:
    digest = getattr(batches, "digest", None)  # A user's own batches may have none.
    return {"the number of examples": batches.num_examples, "digest": digest}


def _differences(before: dict[str, Any], now: dict[str, Any]) -> str:
    changed = [name for name in before if name in now and before[name] != now[name]]
    return ", ".join(
        f"{name} was {before[name]!s:.200} and is now {now[name]!s:.200}" for name in changed
    )
