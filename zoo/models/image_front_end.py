"""A ResNet (He et al. 2016) for inference: each batch norm is folded into its convolution."""

from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor
from zoo.config import DetectorConfig


class Convolution(keras.layers.Layer):
    """Padded alike on all sides, which Keras's "same" is not when it strides."""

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
        changes = inputs != outputs or stride > 1
        self.shortcut = Convolution(inputs, outputs, 1, stride) if changes else None

    def build(self, input_shape: Shape | None = None) -> None:
        """Its weights are made with it."""

    def call(self, inputs: Tensor) -> Tensor:
        first, second, last = self.convolutions
        update = last(ops.relu(second(ops.relu(first(inputs)))))
        return ops.relu(update + (self.shortcut(inputs) if self.shortcut else inputs))


class ImageFrontEnd(keras.layers.Layer):
    """From RGB `[batch, height, width, 3]`, 0 to 255, to a grid `[batch, rows, columns, dim]`."""

    def __init__(self, config: DetectorConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config, width, stages = config, config.stem_dim, []
        self.stem = Convolution(3, width, 7, 2)
        for number, (blocks, outputs) in enumerate(config.stages):
            first = Bottleneck(width, outputs, 2 if number else 1)
            stages.append([first, *(Bottleneck(outputs, outputs, 1) for _ in range(blocks - 1))])
            width = outputs
        self.stages, self.projection = stages, Convolution(width, config.hidden_dim)

    def build(self, input_shape: Shape | None = None) -> None:
        """Its weights are made with it."""

    def call(self, pixels: Tensor) -> Tensor:
        mean, deviation = (ops.array(x) * 255 for x in (self.config.mean, self.config.deviation))
        states = ops.relu(self.stem((ops.cast(pixels, "float32") - mean) / deviation))
        states = ops.max_pool(_padded(states, 1), 3, 2)  # After a ReLU, no zero beats a real value.
        for block in (block for stage in self.stages for block in stage):
            states = block(states)
        return self.projection(states)


def _padded(grid: Tensor, margin: int) -> Tensor:
    return ops.pad(grid, [[0, 0], [margin] * 2, [margin] * 2, [0, 0]])
