"""What a stack's graph is told of positions: its inputs with them added, and its bias."""

import numpy as np

from zoo._core.positions import distance_buckets, relative_bias, sinusoids
from zoo.config import ModelConfig
from zoo.decoding.options import IMPOSSIBLE
from zoo.lite.session import Session


class Positions:
    def __init__(self, session: Session, config: ModelConfig, stack: str, causal: bool) -> None:
        self._config = config
        if config.positions in ("learned", "relative"):
            shape = position_table(config, stack)
            self._table = session.apply(
                f"{stack}_positions", "rows", shape, ids=np.arange(shape[0])
            )
        if config.positions == "relative":
            self._buckets = distance_buckets(
                config.relative_buckets, config.relative_max_distance, not causal
            )

    def added(self, states: np.ndarray, places: np.ndarray) -> np.ndarray:
        """`places` is `[1 or rows, length]`."""
        config, places = self._config, places + self._config.first_position
        if config.positions == "learned":
            # A search that checks a draft looks past its last position, and ignores what it finds.
            return states + self._table.take(places, axis=0, mode="clip")
        if config.positions == "sinusoid":
            return states + sinusoids(places, config.hidden_dim, config.sinusoids)
        return states

    def bias(self, queries: np.ndarray, keys: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """For the positions of `queries` `[1 or rows, n]`, and `visible` `[.., 1 or n, keys]`."""
        if self._config.positions == "relative":
            return hiding(visible) + relative_bias(self._table, self._buckets, queries, keys)
        return hiding(visible)


def hiding(visible: np.ndarray) -> np.ndarray:
    return ~visible[:, None] * np.float32(IMPOSSIBLE)


def position_table(config: ModelConfig, stack: str) -> tuple[int, int]:
    """Its shape, for learned or relative positions."""
    if config.positions == "relative":
        return config.relative_buckets, config.num_heads
    hears = stack == "encoder" and config.source == "audio"
    return config.frames(config.max_samples) if hears else config.max_length, config.hidden_dim
