"""Training batches of about equal token counts, in a few fixed shapes: XLA compiles each shape."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zoo.data.pairs import Corpus
from zoo.data.tokenizer import Tokenizer
from zoo.errors import ZooError

logger = logging.getLogger(__name__)

MAX_SHAPES = 4
# A further shape costs a compilation, so it must save this many padded tokens in an epoch.
_WORTH_A_SHAPE = 5_000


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
            skipped["an empty side"].append(pair.line)
        elif max(map(len, example)) > max_length:
            skipped[f"more than {max_length} tokens (see --max_length)"].append(pair.line)
        elif not fits(*example):
            skipped["a target too long for the canvas (see --upsample)"].append(pair.line)
        else:
            examples.append(example)
    for reason, lines in skipped.items():
        logger.warning(
            f"{corpus.name}:{lines[0]}: skipped this pair for {reason}; {len(lines)} like it in all"
        )
    if not examples:
        raise ZooError(f"{corpus.name}: no pair is left to train on")
    return examples


def pad(rows: Sequence[Sequence[int]], shape: tuple[int, int], value: int) -> np.ndarray:
    """The rows in the top left of an int32 array that is otherwise `value`."""
    padded = np.full(shape, value, "int32")
    for line, row in zip(padded, rows, strict=False):
        line[: len(row)] = row
    return padded


class Batches:
    """Iterates for ever over `{"source", "target"}` batches, shuffled anew for each epoch.

    A batch has at most `batch_tokens` slots on either side. Every example comes once an epoch:
    rows of padding fill up a bucket's last batch.
    """

    def __init__(
        self, examples: Sequence[Example], batch_tokens: int, pad_id: int, seed: int = 0
    ) -> None:
        self.num_examples = len(examples)
        self._pad_id = pad_id
        self._seed = seed
        lengths = np.array([max(map(len, example)) for example in examples])
        edges = _bucket_edges(lengths)
        bucket_of = np.searchsorted(edges, lengths)
        self._buckets: list[tuple[int, dict[str, np.ndarray]]] = []
        for bucket, edge in enumerate(edges):
            members = [examples[i] for i in np.flatnonzero(bucket_of == bucket).tolist()]
            arrays = {
                side: pad(rows, (len(rows), max(map(len, rows))), pad_id)
                for side, rows in zip(Example._fields, zip(*members, strict=True), strict=True)
            }
            # Spread evenly, so that the last batch is not a noisy handful.
            count = -(-len(members) // max(batch_tokens // edge, 1))
            self._buckets.append((count, arrays))

    @property
    def per_epoch(self) -> int:
        return sum(count for count, _ in self._buckets)

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        for epoch in itertools.count():
            random = np.random.default_rng([self._seed, epoch])
            plan = []
            for count, arrays in self._buckets:
                parts = np.array_split(random.permutation(len(arrays["source"])), count)
                plan += [(arrays, part, len(parts[0])) for part in parts]
            for index in random.permutation(len(plan)):
                arrays, part, rows = plan[index]
                filler = ((0, rows - len(part)), (0, 0))
                yield {
                    side: np.pad(array[part], filler, constant_values=self._pad_id)
                    for side, array in arrays.items()
                }


def _bucket_edges(lengths: np.ndarray) -> list[int]:
    """Each bucket's longest length. Adds, one at a time, the edge that saves the most padding."""
    values, counts = np.unique(lengths, return_counts=True)

    def slots(edges: list[int]) -> int:
        return int(np.array(edges)[np.searchsorted(edges, values)] @ counts)

    edges = [int(values[-1])]
    while len(edges) < MAX_SHAPES:
        best = min((sorted({*edges, int(value)}) for value in values), key=slots)
        if slots(edges) - slots(best) < _WORTH_A_SHAPE:
            break
        edges = best
    return edges
