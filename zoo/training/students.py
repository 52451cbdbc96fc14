"""A student that starts where its teacher stands, and the further sources that it learns from."""

import dataclasses
import itertools
import logging
from typing import Any

from zoo._core.errors import ZooError
from zoo.data import Corpus
from zoo.data.corpus import Pair, PairFile
from zoo.data.lines import read_lines
from zoo.data.splicing import spliced
from zoo.inference import TextModel
from zoo.models import ModelConfig
from zoo.models.weights import named_weights, plain_weights

logger = logging.getLogger(__name__)

_MOST_SPLICED_FROM = 200_000  # sentences


def student_config(teacher: TextModel, **changes: Any) -> ModelConfig:
    """The teacher's own, with `changes`. A student sees its data too few times to need dropout."""
    config, fields = teacher.model.config, {"dropout": 0.0} | changes
    if config.continues:
        raise ZooError("a teacher needs an encoder, and a language model has none")
    if config.positions == "learned" and changes.get("decoder") == "ctc":
        fields["positions"] = "sinusoid"  # A canvas would outgrow the table.
    return dataclasses.replace(config, **fields)


def start_from(student: TextModel, teacher: TextModel) -> None:
    """Gives the student each of the teacher's weights that has the same name and shape."""
    own, theirs, copied = named_weights(student.model), dict(plain_weights(teacher.model)), 0
    for name, weight in own.items():
        if name in theirs and theirs[name].shape == weight.shape:
            weight.assign(theirs[name])
            copied += 1
    logger.info(f"{copied} of the student's {len(own)} weights start as the teacher's")


def with_more_sources(
    corpus: Corpus, path: str | None = None, splices: int = 0, seed: int = 0
) -> Corpus:
    """Adds pairs that have no target yet, for `distil`.

    Args:
        corpus: the pairs so far.
        path: a file with a source on each line.
        splices, seed: how many more to make by splicing the others, and which.
    """
    lines = [line for line in read_lines(path) if line.strip()] if path else []
    known = [x.source for x in corpus.sample(_MOST_SPLICED_FROM)] + lines[:_MOST_SPLICED_FROM]
    made = list(spliced(known, splices, seed)) if splices else []
    logger.info(f"Adding {len(lines):,} untranslated sources, and {len(made):,} spliced ones")
    more = (Pair(0, source, "") for source in itertools.chain(lines, made))
    return dataclasses.replace(corpus, pairs=PairFile(itertools.chain(corpus.pairs, more)))
