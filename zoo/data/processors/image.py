"""Prepares a picture for a `SetPredictor`."""

from types import ModuleType

import numpy as np
from PIL import Image

from zoo._core.ops import Tensor
from zoo.config import DetectorConfig
from zoo.decoding.program import Input


class PictureProcessor:
    def __init__(self, config: DetectorConfig) -> None:
        self.config = config
        self.inputs = {"source": Input((None, None, 3), "uint8")}

    def encode(self, image: Image.Image, size: tuple[int, int]) -> np.ndarray:
        """Returns resized pixels `[height, width, 3]`. `size` is the original width and height."""
        scaled = scaled_size(np.array(size, "float64"), self.config, np)
        width, height = scaled.astype(int).tolist()
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))

    def prompt(self) -> list[int]:
        return []


def scaled_size(size: Tensor, config: DetectorConfig, ops: ModuleType) -> Tensor:
    """Scales the two float64 sides in `size` for the model. `ops` is NumPy or TensorFlow's NumPy.

    The short side is rounded, and the long one rounded down, as in the published processor.
    """
    short, long = ops.min(size), ops.max(size)
    wanted = ops.minimum(ops.float64(config.short_side), config.long_side * short / long)
    sides = ops.where(size == short, ops.round(wanted), ops.floor(wanted * long / short + 1e-9))
    return ops.maximum(sides, 1.0)
