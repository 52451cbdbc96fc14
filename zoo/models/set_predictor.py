"""A parallel decoder whose slots each find one object, or none (Carion et al. 2020)."""

import dataclasses
import math
from typing import Any, Self

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Tensor
from zoo._core.positions import sinusoids
from zoo._core.validation import record
from zoo.config import DetectorConfig
from zoo.layers.base import register
from zoo.layers.blocks import built
from zoo.models.image_front_end import ImageFrontEnd


@register
class SetPredictor(keras.Model):
    """An image front end, encoder blocks, and decoder blocks with no causal mask. It has no loss.

    It takes RGB `pixels` `[batch, height, width, 3]`, from 0 to 255 and with no padding. It returns
    `"logits"` `[batch, slots, num_labels + 1]`, whose last class is "no object"; and `"boxes"`
    `[batch, slots, 4]`: the centre's x and y, the width and the height, as shares of the picture.

    Args:
        config: the architecture.
    """

    def __init__(self, config: DetectorConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config, width = config, config.hidden_dim
        shape, sizes = (None, None, width), (config.num_heads, config.intermediate_dim)
        options: dict[str, Any] = {"activation": config.activation, "norm_first": False}
        self.front_end = ImageFrontEnd(config)
        self.encoder = [
            built(layers.EncoderBlock(*sizes, **options), shape)
            for _ in range(config.num_encoder_layers)
        ]
        self.decoder = [
            layers.DecoderBlock(*sizes, **options) for _ in range(config.num_decoder_layers)
        ]
        for block in self.decoder:
            block.build(shape, shape)
        self.slots = self.add_weight((config.num_slots, width), "random_normal", name="slots")
        self.final_norm = built(self.decoder[0].make_norm("final_norm"), shape)
        self.label_head = built(keras.layers.Dense(config.num_labels + 1, dtype="float32"), shape)
        self.box_head = [
            built(keras.layers.Dense(units, activation, dtype="float32"), shape)
            for units, activation in ((width, "relu"), (width, "relu"), (4, "sigmoid"))
        ]
        self.built = True

    def call(self, pixels: Tensor) -> dict[str, Tensor]:
        grid = self.front_end(pixels)
        count, rows, columns, width = ops.shape(grid)
        memory, places = ops.reshape(grid, (count, -1, width)), _places(rows, columns, width)
        for block in self.encoder:
            memory = block(memory, positions=places)
        states = ops.zeros((count, self.config.num_slots, width), memory.dtype)
        where = {"positions": self.slots[None], "memory_positions": places}
        for block in self.decoder:
            states = block(states, memory, use_causal_mask=False, **where)
        boxes = states = self.final_norm(states)
        for layer in self.box_head:
            boxes = layer(boxes)
        return {"logits": self.label_head(states), "boxes": boxes}

    def architecture(self) -> dict[str, Any]:
        """What `from_config` needs, as JSON values."""
        return {"config": dataclasses.asdict(self.config)}

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self) | self.architecture()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"config": record(DetectorConfig, config["config"])})


def _places(rows: Tensor, columns: Tensor, width: int) -> Tensor:
    """`[1, rows * columns, width]`: waves of y, then of x. Each axis counts from 1, up to 2π."""

    def waves(size: Tensor) -> Tensor:
        steps = ops.cast(ops.arange(size, dtype="int32") + 1, "float32")
        return sinusoids(steps / steps[-1] * 2 * math.pi, width // 2, "interleaved")

    both = ops.concatenate(
        [ops.repeat(waves(rows), columns, axis=0), ops.tile(waves(columns), (rows, 1))], axis=1
    )
    return ops.reshape(both, (1, -1, width))
