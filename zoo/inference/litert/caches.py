"""The KV caches of a LiteRT decoder, updated in place. `KVCache.reorder` follows the beams."""

from typing import Self

import numpy as np

from zoo.inference.litert.c_api import Buffer, aligned

_GROWTH = 16  # The cache grows by this many slots, since each new shape makes LiteRT replan memory.


class KVCache:
    """The self-attention KV cache, `[parts, rows, heads, slots, head_dim]`, where each layer has
    two parts: its keys and its values. A search treats it as one tensor with the rows on axis 0.

    Attributes:
        inputs: the parts, as the graph's inputs. If `grouped`, each has a unit axis after `heads`.
    """

    def __init__(
        self, parts: int, rows: int, heads: int, head_dim: int, grouped: bool = False
    ) -> None:
        self._filled = 0
        self._grouped = grouped
        self._common = np.zeros((rows, rows), int)  # how many first slots two rows have in common
        self._set_array(aligned((parts, rows, heads, _GROWTH, head_dim)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape[1:]

    def write(self, new: np.ndarray, slots: np.ndarray) -> None:
        """Stores `new`, `[rows, parts * heads, n, head_dim]`, at `slots`, `[1 or rows, n]`."""
        parts, rows, heads, capacity, head_dim = self._array.shape
        end = int(slots.max()) + 1
        if end > capacity:
            before = self._array
            self._set_array(aligned((parts, rows, heads, end + -end % _GROWTH, head_dim)))
            self._array[:, :, :, :capacity] = before
        new = new.reshape(rows, parts, heads, -1, head_dim).swapaxes(0, 1)
        if len(slots) == 1:
            self._array[:, :, :, slots[0, 0] : end] = new
        else:
            self._array[:, np.arange(rows)[:, None], :, slots] = new.transpose(1, 3, 0, 2, 4)
        self._filled = end
        np.minimum(self._common, slots.min(), out=self._common)
        np.fill_diagonal(self._common, end)

    def reorder(self, rows: np.ndarray) -> Self:
        """Reorders the KV cache in place, so that row `i` holds what row `rows[i]` held. Beam
        search passes each beam's parent, and the decoding loop passes the unfinished rows."""
        if len(rows) > self.shape[0]:
            before = self._array
            self._set_array(aligned((len(before), len(rows), *self.shape[1:])))
            np.take(before, rows, axis=1, out=self._array, mode="clip")  # "raise" makes a copy.
        else:
            self._copy_rows(rows)
            if len(rows) < self.shape[0]:
                self._set_array(self._array[:, : len(rows)])
        self._common = self._common[np.ix_(rows, rows)]
        return self

    def _copy_rows(self, rows: np.ndarray) -> None:
        """Copies only the slots in which two rows differ. Beams mostly share a long start."""
        starts = self._common[rows, np.arange(len(rows))]
        copies = [
            (row, start, self._array[:, rows[row], :, start : self._filled].copy())
            for row, start in enumerate(starts.tolist())
            if rows[row] != row
        ]
        for row, start, values in copies:
            self._array[:, row, :, start : self._filled] = values

    # `decoding/beam.py` calls `backend.take_rows(cache, rows)`, which on NumPy is `cache[rows]`.
    __getitem__ = reorder

    def _set_array(self, array: np.ndarray) -> None:
        self._array = array
        parts = array[:, :, :, None] if self._grouped else array
        self.inputs = {f"cache_{i}": Buffer(part) for i, part in enumerate(parts) if part.size}


class CrossAttentionCache:
    """Keys and values projected from the encoder's `states`. A source's beams share one row."""

    def __init__(self, states: np.ndarray, buffers: dict[str, Buffer]) -> None:
        """`buffers` are the graph's inputs that have a row for each source."""
        self.states = states
        self._inputs = buffers
        self._arrays = {name: buffer.array for name, buffer in buffers.items()}
        self._order = self._chosen = list(range(len(states)))

    def inputs(self, rows: list[int]) -> dict[str, Buffer]:
        """Swaps these source `rows` to the front, and returns them as the graph's inputs."""
        if rows != self._chosen:
            order = self._order
            displaced = (row for row in order[: len(rows)] if row not in rows)
            wanted = rows + [next(displaced) if row in rows else row for row in order[len(rows) :]]
            moved = [place for place, row in enumerate(wanted) if order[place] != row]
            sources = [order.index(wanted[place]) for place in moved]
            for array in self._arrays.values():
                array[moved] = array[sources]
            self._order, self._chosen = wanted, rows
            self._inputs = {name: Buffer(x[: len(rows)]) for name, x in self._arrays.items()}
        return self._inputs
