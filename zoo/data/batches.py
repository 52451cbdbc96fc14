"""Training batches of text, of about equal token counts."""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from zoo.data.buckets import Buckets
from zoo.data.examples import Example, Examples
from zoo.runtime.batching import pad


class Batches:
    """`batches[n]` is the n-th `{"source", "target"}` batch, for any n. Each epoch is reshuffled.

    A batch has at most `batch_tokens` slots on either side. A spare row is all padding.

    Args:
        examples: from `encode_pairs`, or any `(source, target)` lists of ids.
        pad_id: fills the shorter rows of each `[rows, length]` array.
        seed: for the order.
    """

    def __init__(
        self, examples: Sequence[Example], batch_tokens: int, pad_id: int, seed: int = 0
    ) -> None:
        self._examples = examples
        self._pad_id = pad_id
        if isinstance(examples, Examples):
            lengths = examples.lengths
        else:
            lengths = np.array([list(map(len, example)) for example in examples])
        self._buckets = Buckets(lengths.max(axis=1), batch_tokens, seed)
        self._widths = [lengths[members].max(axis=0) for members in self._buckets.members]
        self.num_examples, self.per_epoch = len(examples), self._buckets.per_epoch

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the examples, by which a run notices that its data has changed."""
        if isinstance(self._examples, Examples):
            return self._examples.digest
        digest = hashlib.sha256()
        for side in itertools.chain.from_iterable(self._examples):
            digest.update(np.asarray(side, "int64").tobytes() + b"|")
        return digest.hexdigest()

    def __getitem__(self, number: int) -> dict[str, np.ndarray]:
        bucket, chosen, rows = self._buckets[number]
        sides = zip(*(self._examples[i] for i in chosen), strict=True)
        return {
            name: pad(side, (rows, width), self._pad_id)
            for name, side, width in zip(Example._fields, sides, self._widths[bucket], strict=True)
        }

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        return map(self.__getitem__, itertools.count())
