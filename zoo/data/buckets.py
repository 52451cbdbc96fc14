"""Groups examples of like length into batches of a few fixed shapes: XLA compiles each shape."""

import functools

import numpy as np

MAX_SHAPES = 4
# A further shape costs a compilation, so it must save this many padded slots in an epoch.
_WORTH_A_SHAPE = 5_000


class Buckets:
    """`buckets[n]` is the n-th batch's bucket, examples and rows; each epoch has a new order.

    A batch's rows times its bucket's edge is at most `slots`. Every example comes once an epoch,
    so a batch may have one example fewer than rows.
    """

    def __init__(self, lengths: np.ndarray, slots: int, seed: int) -> None:
        self.edges = _edges(lengths)
        bucket_of = np.searchsorted(self.edges, lengths)
        self.members = [np.flatnonzero(bucket_of == i) for i in range(len(self.edges))]
        self._counts = [
            -(-len(members) // max(slots // edge, 1))
            for members, edge in zip(self.members, self.edges, strict=True)
        ]
        self.per_epoch = sum(self._counts)
        self._seed = seed
        self._epoch = functools.lru_cache(maxsize=1)(self._shuffle)

    def __getitem__(self, number: int) -> tuple[int, list[int], int]:
        epoch, place = divmod(number, self.per_epoch)
        bucket, examples, rows = self._epoch(epoch)[place]
        return bucket, examples.tolist(), rows

    def _shuffle(self, epoch: int) -> list[tuple[int, np.ndarray, int]]:
        random, plan = np.random.default_rng([self._seed, epoch]), []
        for bucket, (members, count) in enumerate(zip(self.members, self._counts, strict=True)):
            # Spread evenly, so that the last batch is not a noisy handful.
            parts = np.array_split(random.permutation(members), count)
            plan += [(bucket, part, len(parts[0])) for part in parts]
        return [plan[index] for index in random.permutation(len(plan))]


def _edges(lengths: np.ndarray) -> list[int]:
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
