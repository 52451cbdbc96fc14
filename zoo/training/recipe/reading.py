"""Reads the data that `--train`, `--valid` and `--test` name."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from zoo import data
from zoo.data import labelled, manifests, multi30k, splitting, tasks
from zoo.errors import ZooError
from zoo.training.recipe.flags import FLAGS

logger = logging.getLogger(__name__)


class Splits(NamedTuple):
    """Each is a `Corpus`, or a list of clips or of labelled texts. `test` may be None."""

    train: Any
    valid: Any
    test: Any
    credit: str  # where the data came from, for the model card


def read_parallel_text() -> Splits:
    if bool(FLAGS.train) == bool(FLAGS.dataset):
        raise ZooError("give either --train or --dataset")

    def read(files: str) -> data.Corpus:
        return data.read_pairs(files, FLAGS.columns)

    if FLAGS.train:
        return _splits("pairs", read, lambda train: train.hold_out(FLAGS.seed), read(FLAGS.train))
    train, valid, test = data.download_multi30k(FLAGS.languages, FLAGS.dataset_url)
    splits = _splits("pairs", read, lambda _: (train, valid), train, test)
    return splits._replace(credit=multi30k.CREDIT)


def read_clips() -> Splits:
    def read(source: str) -> list[data.Clip]:
        clips = data.read_clips(source, FLAGS.columns)
        return [x._replace(text=x.text.lower()) for x in clips] if FLAGS.lowercase else clips

    return _splits("clips", read, lambda x: manifests.hold_out(x, FLAGS.seed), read(FLAGS.train))


def read_labelled(reader: Callable[[str], list[labelled.Labelled]]) -> tuple[Splits, list[str]]:
    """The splits, and the labels of the training data. The others may have no further ones."""
    train = reader(FLAGS.train)
    names = labelled.label_names(FLAGS.train, labelled.every_label(train))
    if len(names) < 2:
        raise ZooError(f"{FLAGS.train}: every label is {names[0]!r}, so there is nothing to learn")

    def read(path: str) -> list[labelled.Labelled]:
        examples = reader(path)
        labelled.check_known(path, labelled.every_label(examples), names)
        return examples

    def hold_out(examples: Sequence[Any]) -> Any:
        return splitting.hold_out(examples, range(len(examples)), FLAGS.seed, FLAGS.train)

    return _splits("examples", read, hold_out, train), names


def read_task(task: str, label_file: str | None = None) -> tuple[Splits, list[str]]:
    """The splits, and the task's symbols: those in `label_file`, then the training data's."""
    if label_file and task != "multi_label":
        raise ZooError("--labels applies only to --task multi_label")
    listed = tasks.read_label_list(label_file) if label_file else []
    train = data.read_task(task, FLAGS.train, FLAGS.columns, listed)
    symbols = list(dict.fromkeys(listed + tasks.symbols_in(task, train)))

    def hold_out(corpus: data.Corpus) -> Any:
        # Questions on one paragraph stay together, as do the pairs made of one row.
        groups = [x.source.partition(" context: ")[2] or str(x.line) for x in corpus.pairs]
        parts = splitting.hold_out(corpus.pairs, groups, FLAGS.seed, corpus.name)
        return [data.Corpus(corpus.name, part) for part in parts]

    def read(path: str) -> data.Corpus:
        return data.read_task(task, path, FLAGS.columns, symbols)

    return _splits("pairs", read, hold_out, train), symbols


def _splits(
    what: str, read: Callable[[str], Any], split: Callable[[Any], Any], train: Any, test: Any = None
) -> Splits:
    """Without `--valid`, `split` makes the training and the validation data of `train`."""
    train, valid = (train, read(FLAGS.valid)) if FLAGS.valid else split(train)
    test = read(FLAGS.test) if FLAGS.test else test
    sizes = [len(getattr(part, "pairs", part) or ()) for part in (train, valid, test)]
    held = "" if FLAGS.valid or not FLAGS.train else " (held out)"
    logger.info(
        f"Read {sizes[0]:,} {what} for training from {FLAGS.train or FLAGS.dataset}, "
        f"{sizes[1]:,} for validation{held}, and {sizes[2]:,} for the test"
    )
    credit = f"{sizes[0]:,} {what} from {FLAGS.train}. That data's terms apply to this model."
    return Splits(train, valid, test, credit)
