"""What importers share: no weight may be missing, unused or misshapen."""

from collections.abc import Callable, Iterator

import numpy as np

from zoo.errors import ZooError
from zoo.models import ModelConfig, Seq2Seq
from zoo.models.weights import assign_weights
from zoo.pretrained.folder import check_size

Arrays = dict[str, np.ndarray]


def build_from(
    config: ModelConfig,
    arrays: Arrays,
    rename: Callable[[Arrays, ModelConfig], Iterator[tuple[str, np.ndarray]]],
) -> Seq2Seq:
    """`rename` takes each of their arrays and yields it under our name."""
    check_size(config, arrays)
    ours = dict(rename(arrays, config))
    if arrays:
        raise ZooError(f"{len(arrays)} weights are unused, such as {min(arrays)}")
    model = Seq2Seq(config)
    assign_weights(model, ours)
    return model


def take(arrays: Arrays, name: str) -> np.ndarray:
    if name not in arrays:
        raise ZooError(f"the weight {name} is missing")
    return arrays.pop(name)
