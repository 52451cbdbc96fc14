"""Training batches of text, of about equal token counts."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.data.buckets import Buckets
from zoo.data.pairs import Corpus
from zoo.data.tokenizer import Tokenizer
from zoo.errors import ZooError

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    """Token ids, each side with its end token."""

    source: list[int]
    target: list[int]


def encode_pairs(
    corpus: Corpus,
    tokenizer: Tokenizer,
    end_id: int,
    max_length: int,
    prefix: str = "",
    fits: Callable[[list[int], list[int]], bool] = lambda source, target: True,
) -> list[Example]:
    """Tokenises the pairs, and reports those that it must skip. `fits` is the decoder's say."""
    examples, skipped = [], defaultdict(list)
    prefix_ids = tokenizer.encode(prefix)
    for pair in corpus.pairs:
        source, target = tokenizer.encode(pair.source), tokenizer.encode(pair.target)
        example = Example([*prefix_ids, *source, end_id], [*target, end_id])
        if not source or not target:
            skipped["an empty side"].append(f"{corpus.name}:{pair.line}")
        elif max(map(len, example)) > max_length:
            skipped[f"more than {max_length} tokens (see --max_length)"].append(
                f"{corpus.name}:{pair.line}"
            )
        elif not fits(*example):
            skipped["a target too long for the canvas (see --upsample)"].append(
                f"{corpus.name}:{pair.line}"
            )
        else:
            examples.append(example)
    report_skipped("pair", skipped)
    if not examples:
        raise ZooError(f"{corpus.name}: no pair is left to train on")
    return examples


def report_skipped(what: str, places: Mapping[str, Sequence[str]]) -> None:
    """Logs, for each reason, the first file and line that it hit, and how many."""
    for reason, hit in places.items():
        logger.warning(f"{hit[0]}: skipped this {what} for {reason}; {len(hit)} like it in all")


def pad(rows: Sequence[Sequence[int]], shape: tuple[int, int], value: int) -> np.ndarray:
    """The rows in the top left of an int32 array that is otherwise `value`."""
    padded = np.full(shape, value, "int32")
    for line, row in zip(padded, rows, strict=False):
        line[: len(row)] = row
    return padded


class Batches:
    """Iterates for ever over `{"source", "target"}` batches, shuffled anew for each epoch.

    A batch has at most `batch_tokens` slots on either side. A spare row is all padding.
    """

    def __init__(
        self, examples: Sequence[Example], batch_tokens: int, pad_id: int, seed: int = 0
    ) -> None:
        self._examples = examples
        self._pad_id = pad_id
        self._buckets = Buckets(np.array([max(map(len, x)) for x in examples]), batch_tokens, seed)
        self.num_examples, self.per_epoch = len(examples), self._buckets.per_epoch

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        lengths = np.array([list(map(len, example)) for example in self._examples])
        widths = [lengths[members].max(axis=0) for members in self._buckets.members]
        for bucket, chosen, rows in self._buckets:
            sides = zip(*(self._examples[i] for i in chosen), strict=True)
            yield {
                name: pad(side, (rows, width), self._pad_id)
                for name, side, width in zip(Example._fields, sides, widths[bucket], strict=True)
            }
