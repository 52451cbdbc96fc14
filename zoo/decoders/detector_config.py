"""The architecture of an object detector, as plain values."""

from dataclasses import MISSING, dataclass
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import bounded, check_fields, one_of


@dataclass(frozen=True, kw_only=True)
class DetectorConfig:
    """Everything needed to build a `SetPredictor`.

    Attributes:
        num_labels: the kinds of object, without "no object".
        num_slots: the most objects in a picture.
        stem_dim, stages: the ResNet's first width, and each stage's (blocks, width).
        short_side, long_side: a picture is scaled to the first, unless that outgrows the second.
        mean, deviation: those of red, green and blue from 0 to 1, which are taken off.
        num_encoder_layers, num_decoder_layers: how many blocks.
        hidden_dim, intermediate_dim, num_heads, activation: those of each block.
    """

    num_labels: int = bounded(MISSING, 1, 2**16)
    num_slots: int = bounded(100, 1, 4096)
    stem_dim: int = bounded(64, 1, 4096)
    stages: Any = ((3, 256), (4, 512), (6, 1024), (3, 2048))
    short_side: int = bounded(800, 1, 2048)
    long_side: int = bounded(1333, 1, 2048)
    mean: Any = (0.485, 0.456, 0.406)
    deviation: Any = (0.229, 0.224, 0.225)
    num_encoder_layers: int = bounded(6, 1, 128)
    num_decoder_layers: int = bounded(6, 1, 128)
    hidden_dim: int = bounded(256, 4, 2**15)
    intermediate_dim: int = bounded(2048, 1, 2**17)
    num_heads: int = bounded(8, 1, 256)
    activation: str = one_of("relu", "gelu", "gelu_tanh", "silu")

    def __post_init__(self) -> None:
        check_fields(self)
        try:
            stages = tuple((int(blocks), int(width)) for blocks, width in self.stages)
            mean, deviation = (tuple(map(float, x)) for x in (self.mean, self.deviation))
        except (TypeError, ValueError):
            stages = mean = deviation = ()
        is_sound = all(0 < blocks <= 64 and 4 <= width <= 8192 for blocks, width in stages)
        if not (is_sound and 0 < len(stages) <= 8 and len(mean) == len(deviation) == 3):
            raise ZooError("stages must list blocks and widths, and mean and deviation 3 numbers")
        if self.hidden_dim % 4 or self.hidden_dim % self.num_heads:
            raise ZooError("hidden_dim must be a multiple of 4 and of num_heads")
        vars(self).update(stages=stages, mean=mean, deviation=deviation)
