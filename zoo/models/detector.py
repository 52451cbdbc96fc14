"""DETR (Carion et al. 2020): a ResNet, and a decoder whose slots each find one object or none."""

import dataclasses
import math
from typing import Any, Self

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo._core.positions import sinusoids
from zoo._core.validation import record
from zoo.config import DetectorConfig
from zoo.layers.base import register
from zoo.layers.blocks import built


class Convolution(keras.layers.Layer):
    """A 2-D convolution with symmetric padding, which Keras's "same" lacks with a stride."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.kernel = self.add_weight((size, size, inputs, outputs), "he_normal", name="kernel")
        self.bias = self.add_weight((outputs,), "zeros", name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        margin = self.kernel.shape[0] // 2
        if self.stride == 1 or not margin:
            return ops.conv(inputs, self.kernel, self.stride, "same") + self.bias
        return ops.conv(_padded(inputs, margin), self.kernel, self.stride) + self.bias


class Bottleneck(keras.layers.Layer):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        inner = outputs // 4
        self.convolutions = [
            Convolution(inputs, inner),
            Convolution(inner, inner, 3, stride),
            Convolution(inner, outputs),
        ]
        changes_shape = inputs != outputs or stride > 1
        self.shortcut = Convolution(inputs, outputs, 1, stride) if changes_shape else None

    def build(self, input_shape: Shape | None = None) -> None:
        """Does nothing: `__init__` creates the weights."""

    def call(self, inputs: Tensor) -> Tensor:
        first, second, last = self.convolutions
        update = last(ops.relu(second(ops.relu(first(inputs)))))
        return ops.relu(update + (self.shortcut(inputs) if self.shortcut else inputs))


class ImageFrontEnd(keras.layers.Layer):
    """From RGB `[batch, height, width, 3]`, 0 to 255, to a grid `[batch, rows, columns, dim]`."""

    def __init__(self, config: DetectorConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config = config
        width = config.stem_dim
        stages = []
        self.stem = Convolution(3, width, 7, 2)
        for number, (blocks, outputs) in enumerate(config.stages):
            first = Bottleneck(width, outputs, 2 if number else 1)
            stages.append([first, *(Bottleneck(outputs, outputs, 1) for _ in range(blocks - 1))])
            width = outputs
        self.stages = stages
        self.projection = Convolution(width, config.hidden_dim)

    def build(self, input_shape: Shape | None = None) -> None:
        """Does nothing: `__init__` creates the weights."""

    def call(self, pixels: Tensor) -> Tensor:
        mean, deviation = (ops.array(x) * 255 for x in (self.config.mean, self.config.deviation))
        states = ops.relu(self.stem((ops.cast(pixels, "float32") - mean) / deviation))
        states = ops.max_pool(_padded(states, 1), 3, 2)  # Zero padding is safe after a ReLU.
        for stage in self.stages:
            for block in stage:
                states = block(states)
        return self.projection(states)


def _padded(grid: Tensor, margin: int) -> Tensor:
    return ops.pad(grid, [[0, 0], [margin] * 2, [margin] * 2, [0, 0]])


@register
class SetPredictor(keras.Model):
    """An image front end, encoder blocks, and decoder blocks with no causal mask. It has no loss.

    It takes RGB `pixels` `[batch, height, width, 3]`, from 0 to 255 and with no padding. It returns
    `"logits"` `[batch, slots, num_labels + 1]`, whose last class is "no object"; and `"boxes"`
    `[batch, slots, 4]`: the centre's x and y, the width and the height, as shares of the picture.

    Args:
        config: the architecture.

    Example:
        >>> import numpy as np
        >>> from zoo import models
        >>> config = models.DetectorConfig(
        ...     num_labels=3, stages=[(1, 16)], num_encoder_layers=1, num_decoder_layers=1
        ... )
        >>> outputs = models.SetPredictor(config)(np.zeros((1, 32, 32, 3), "float32"))
        >>> tuple(outputs["logits"].shape), tuple(outputs["boxes"].shape)
        ((1, 100, 4), (1, 100, 4))
    """

    def __init__(self, config: DetectorConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config = config
        width = config.hidden_dim
        shape = (None, None, width)
        sizes = (config.num_heads, config.intermediate_dim)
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
        memory = ops.reshape(grid, (count, -1, width))
        positions = _grid_positions(rows, columns, width)
        for block in self.encoder:
            memory = block(memory, positions=positions)
        states = ops.zeros((count, self.config.num_slots, width), memory.dtype)
        encodings = {"positions": self.slots[None], "memory_positions": positions}
        for block in self.decoder:
            states = block(states, memory, use_causal_mask=False, **encodings)
        boxes = states = self.final_norm(states)
        for layer in self.box_head:
            boxes = layer(boxes)
        return {"logits": self.label_head(states), "boxes": boxes}

    def architecture(self) -> dict[str, Any]:
        """Returns what `from_config` needs, as JSON values."""
        return {"config": dataclasses.asdict(self.config)}

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self) | self.architecture()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"config": record(DetectorConfig, config["config"])})


def _grid_positions(rows: Tensor, columns: Tensor, width: int) -> Tensor:
    """Returns `[1, rows * columns, width]`: sinusoids of y, then of x, each scaled to (0, 2π]."""

    def waves(size: Tensor) -> Tensor:
        steps = ops.cast(ops.arange(size, dtype="int32") + 1, "float32")
        return sinusoids(steps / steps[-1] * 2 * math.pi, width // 2, "interleaved")

    both = ops.concatenate(
        [ops.repeat(waves(rows), columns, axis=0), ops.tile(waves(columns), (rows, 1))], axis=1
    )
    return ops.reshape(both, (1, -1, width))
