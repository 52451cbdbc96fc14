"""Reads the data that `--train`, `--valid` and `--test` name."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo import data
from zoo._core.errors import ZooError
from zoo.config import ModelConfig
from zoo.data import labelled, manifests, screening, splitting, tasks
from zoo.pretrained.folder import Folder
from zoo.training.checkpoints import Checkpoints
from zoo.training.recipe.flags import FLAGS, given, output_dir
from zoo.training.recipe.modes import choose_mode
from zoo.training.reporting import FLAGFILE

logger = logging.getLogger(__name__)


class Splits(NamedTuple):
    """A run's data.

    Attributes:
        train, valid, test: each a `Corpus`, or a list of clips or of labelled texts. `test` may
            be None.
        credit: where the data came from, for the model card.

    Example:
        See `zoo.training.recipe.run`.
    """

    train: Any
    valid: Any
    test: Any
    credit: str


def read_clips() -> Splits:
    """Reads the clips of `--train`. If there are many speakers, whole speakers are held out.

    Example:
        >>> from zoo.training import recipe
        >>> recipe.define_clip_flags()
        >>> recipe.define_training_flags()
        >>> def main():
        ...     train, valid, test, credit = recipe.read_clips()
    """

    def read(source: str) -> list[data.Clip]:
        clips = data.read_clips(source, FLAGS.columns)
        return [x._replace(text=x.text.lower()) for x in clips] if FLAGS.lowercase else clips

    train = read(FLAGS.train)
    return _splits(
        "clips", read, lambda x: manifests.hold_out(x, FLAGS.seed, resumes_by_row()), train
    )


def read_labelled(
    reader: Callable[[str], list[labelled.Labelled]], clean: bool = False
) -> tuple[Splits, list[str]]:
    """Returns the splits and the training data's labels. The other splits may add no labels.

    Args:
        reader: reads one file, as `data.read_classified` does.
        clean: drop the examples that repeat an earlier one.

    Example:
        >>> from absl import flags
        >>> from zoo import data
        >>> from zoo.training import recipe
        >>> recipe.define_label_flags("a table of texts and labels")
        >>> recipe.define_training_flags()
        >>> recipe.define_clean_flag()
        >>> def main():
        ...     splits, labels = recipe.read_labelled(data.read_classified, flags.FLAGS.clean)
    """
    train = reader(FLAGS.train)
    names = labelled.label_names(FLAGS.train, labelled.every_label(train))
    if len(names) < 2:
        raise ZooError(f"{FLAGS.train}: every label is {names[0]!r}, so there is nothing to learn")
    answers = splitting.content_keys("|".join(x.name for x in example.labels) for example in train)
    faults = {screening.REPEAT: screening.repeats(_input_keys(train), answers)}
    kept = screening.report_faults(
        faults, lambda i: f"{FLAGS.train}:{train[i].labels[0].line}", clean
    )

    def read(path: str) -> list[labelled.Labelled]:
        examples = reader(path)
        labelled.canonical_labels(path, labelled.every_label(examples), names)
        return examples

    def hold_out(examples: Sequence[labelled.Labelled]) -> Any:
        by_row = resumes_by_row()
        groups = np.arange(len(examples)) if by_row else _input_keys(examples)
        return splitting.hold_out(examples, groups, FLAGS.seed, FLAGS.train, by_row)

    return _splits("examples", read, hold_out, list(itertools.compress(train, kept))), names


def read_task(
    task: str, label_file: str | None = None, clean: bool = False
) -> tuple[Splits, list[str]]:
    """Returns the splits and the task's symbols: first from `label_file`, then from the data.

    Args:
        task: one of `data.TASKS`.
        label_file: names the labels 0, 1 and so on, one on each line.
        clean: drop the pairs that repeat an earlier one.

    Example:
        >>> from zoo.training import recipe
        >>> recipe.define_task_flags()
        >>> recipe.define_training_flags()
        >>> def main():
        ...     splits, symbols = recipe.read_task("parsing")
    """
    if label_file and task != "multi_label":
        raise ZooError("--labels applies only to --task multi_label")
    listed = tasks.read_label_list(label_file) if label_file else []
    train = data.read_task(task, FLAGS.train, FLAGS.columns, listed)
    train = data.screen(train, clean, translations=False)
    symbols = list(dict.fromkeys(listed + tasks.symbols_in(task, train)))

    def hold_out(corpus: data.Corpus) -> Any:
        # Questions on one paragraph stay together, as do the pairs made of one row.
        by_row = resumes_by_row()
        first_sources: dict[int, str] = {}  # by line number
        texts = []
        for line, source, _ in corpus.pairs:
            row = str(line) if by_row else first_sources.setdefault(line, source)
            context = source.partition(" context: ")[2]
            texts.append(context or row)
        groups = np.array(texts, object) if by_row else splitting.content_keys(texts)
        parts = splitting.hold_out(corpus.pairs, groups, FLAGS.seed, corpus.name, by_row)
        return [data.Corpus(corpus.name, part) for part in parts]

    def read(path: str) -> data.Corpus:
        return data.read_task(task, path, FLAGS.columns, symbols)

    return with_mode(_splits("pairs", read, hold_out, train), task), symbols


def resumed_config() -> dict[str, str]:
    """Returns the config fields that no flag sets, and that a resumed run must keep.

    Example:
        See `zoo.training.recipe.read_set_flag`.
    """
    checkpoints = Checkpoints(output_dir())
    if not checkpoints.resumable() or FLAGS.changed_data == "restart":
        return {}
    saved = Folder(checkpoints.latest()).fields().section("architecture").need("config", dict)
    return {"length_predictor": ModelConfig.from_stored(saved).length_predictor}


def vocabulary() -> str | Path | None:
    """Returns the SentencePiece file for a new model, or None if it should learn a vocabulary.

    The file is that of `--vocabulary`, or that of the unfinished run which this command resumes.

    Example:
        See `zoo.training.recipe.read_set_flag`.
    """
    if FLAGS.vocabulary:
        if "units" in FLAGS and FLAGS.units:
            raise ZooError("--vocabulary determines what a token is; leave --units out")
        return FLAGS.vocabulary
    checkpoints = Checkpoints(output_dir())
    if not checkpoints.resumable() or FLAGS.changed_data == "restart":
        return None
    # If the vocabulary flags changed, learn a new vocabulary; resuming then reports the mismatch.
    flagfile = output_dir() / FLAGFILE
    earlier = flagfile.read_text("utf-8", "replace").split("\n") if flagfile.is_file() else []
    names = [name for name in ("units", "vocabulary", "vocabulary_size") if name in FLAGS]
    before = {line for line in earlier if line.partition("=")[0].removeprefix("--") in names}
    if before != {f"--{name}={value}" for name, value in given(*names).items()}:
        return None
    path = checkpoints.latest() / data.Tokenizer.file_name
    return path if path.is_file() else None


def resumes_by_row() -> bool:
    """Whether this command resumes a run of format version 1, which held out data by row."""
    return Checkpoints(output_dir()).holds_out_by_row() and FLAGS.changed_data != "restart"


def with_mode(splits: Splits, task: str | None = None) -> Splits:
    """Marks the training pairs as raw or prose. A model trained on them inherits the mode."""
    train = dataclasses.replace(splits.train, mode=choose_mode(splits.train, task))
    return splits._replace(train=train)


def _splits(
    what: str, read: Callable[[str], Any], split: Callable[[Any], Any], train: Any
) -> Splits:
    """Reads `--valid` and `--test`. Without `--valid`, `split` holds out part of `train`."""
    train, valid = (train, read(FLAGS.valid)) if FLAGS.valid else split(train)
    test: Any = read(FLAGS.test) if FLAGS.test else None
    sizes = [len(x.pairs if isinstance(x, data.Corpus) else x or ()) for x in (train, valid, test)]
    held = "" if FLAGS.valid else " (held out)"
    logger.info(
        f"Read {sizes[0]:,} {what} for training from {FLAGS.train}, "
        f"{sizes[1]:,} for validation{held}, and {sizes[2]:,} for the test"
    )
    for name, part in ((FLAGS.valid, valid), (FLAGS.test, test)):
        if name:
            screening.report_overlap(_input_keys(train), _input_keys(part), name)
    credit = f"{sizes[0]:,} {what} from {FLAGS.train}. That data's terms apply to this model."
    return Splits(train, valid, test, credit)


def _input_keys(part: data.Corpus | Sequence[data.Clip | labelled.Labelled]) -> np.ndarray:
    """Returns a hash of each example's input, for finding duplicates."""
    if isinstance(part, data.Corpus):
        return part.source_keys
    texts = (
        ascii(x.path.resolve()) if isinstance(x, data.Clip) else " ".join(x.words) for x in part
    )
    return splitting.content_keys(texts)
