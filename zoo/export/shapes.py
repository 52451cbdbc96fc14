"""The few shapes that a compiled export runs in, since XLA compiles each for seconds."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from zoo.decoding.program import Input

_HEIGHTS = (1, 8)


class Shapes(NamedTuple):
    """Rows in a batch, and tokens or samples in a row. Each ascends."""

    heights: tuple[int, ...]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, source: Input) -> "Shapes":
        """Widths fall by fours from the longest that the model takes."""
        widths, shortest = [source.longest], max(source.shortest, source.unit)
        while widths[0] // 4 >= shortest:
            widths.insert(0, widths[0] // 4)
        return cls(_HEIGHTS, tuple(widths))

    def run(
        self,
        search: Callable[..., tuple],
        result: tuple,
        padding: int,
        source: tf.Tensor,
        *others: tf.Tensor,
    ) -> tuple:
        """`search(source, *others)` in these shapes only. `result` has its `TensorSpec`s."""
        rows, columns = tf.shape(source)[0], tf.shape(source)[1]
        height, width = _fitting(self.heights, rows), _fitting(self.widths, columns)
        margins = [[0, 0], [0, width - columns], [0, 0]][: len(source.shape)]
        source = tf.pad(source, margins, constant_values=padding)
        # Spare rows copy real ones, so that they keep no search running.
        turns = tf.reshape(tf.range(-(-rows // height) * height) % rows, [-1, height])
        found = tf.map_fn(
            lambda turn: search(*(tf.gather(x, turn) for x in (source, *others))),
            turns,
            fn_output_signature=result,
            parallel_iterations=1,
        )
        return tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]])[:rows], found)


def _fitting(sizes: tuple[int, ...], needed: tf.Tensor) -> tf.Tensor:
    """The smallest size that is enough, or else the largest."""
    return tf.reduce_min(tf.where(tf.constant(sizes) >= needed, sizes, sizes[-1]))
