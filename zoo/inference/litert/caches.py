"""The keys and values that a decoder's graph reads. They are large, so they change in place."""

from typing import Self

import numpy as np

from zoo.inference.litert.c_api import Buffer, aligned

_ROOM = 16  # The cache grows by this many slots, since a new shape makes LiteRT plan its memory.


class Cache:
    """Those of the output so far. To a search it is one tensor with the rows on axis 0.

    Attributes:
        inputs: the graph's, by name.
    """

    def __init__(
        self, parts: int, rows: int, heads: int, head_dim: int, grouped: bool = False
    ) -> None:
        """If `grouped`, the graph wants an axis of size 1 after the heads."""
        self._filled, self._grouped = 0, grouped
        self._hold(aligned((parts, rows, heads, _ROOM, head_dim)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape[1:]

    def write(self, new: np.ndarray, places: np.ndarray) -> None:
        """`new` is `[rows, parts * heads, n, head_dim]`, and `places` `[1 or rows, n]`."""
        parts, rows, heads, room, head_dim = self._array.shape
        end = int(places.max()) + 1
        if end > room:
            before = self._array
            self._hold(aligned((parts, rows, heads, end + -end % _ROOM, head_dim)))
            self._array[:, :, :, :room] = before
        new = new.reshape(rows, parts, heads, -1, head_dim).swapaxes(0, 1)
        if len(places) == 1:
            self._array[:, :, :, places[0, 0] : end] = new
        else:
            self._array[:, np.arange(rows)[:, None], :, places] = new.transpose(1, 3, 0, 2, 4)
        self._filled = end

    def __getitem__(self, rows: np.ndarray) -> Self:
        before, moved = self._array[:, :, :, : self._filled], np.arange(len(rows))
        if len(rows) == self.shape[0]:
            moved = np.flatnonzero(rows != moved)
        else:
            self._hold(aligned((len(before), len(rows), *self.shape[1:])))
        for old, new in zip(before, self._array, strict=True):  # Each fits the processor's cache.
            new[moved, :, : self._filled] = old[rows[moved]]
        return self

    def _hold(self, array: np.ndarray) -> None:
        self._array = array
        parts = array[:, :, :, None] if self._grouped else array
        self.inputs = {f"cache_{i}": Buffer(x) for i, x in enumerate(parts) if x.size}


class Projection:
    """Those of the encoder's `states`."""

    def __init__(self, states: np.ndarray, buffers: dict[str, Buffer]) -> None:
        self.states = states
        self._arrays = {name: buffer.array for name, buffer in buffers.items()}
        self._order, self._inputs = list(range(len(states))), buffers
        self._chosen = self._order

    def inputs(self, rows: list[int]) -> dict[str, Buffer]:
        """The graph's, for these rows. They move to the front; the others stay, further back."""
        if rows != self._chosen:
            order = self._order
            displaced = (row for row in order[: len(rows)] if row not in rows)
            wanted = rows + [next(displaced) if x in rows else x for x in order[len(rows) :]]
            moved = [place for place, row in enumerate(wanted) if order[place] != row]
            sources = [order.index(wanted[place]) for place in moved]
            for array in self._arrays.values():
                array[moved] = array[sources]
            self._order, self._chosen = wanted, rows
            self._inputs = {name: Buffer(x[: len(rows)]) for name, x in self._arrays.items()}
        return self._inputs
