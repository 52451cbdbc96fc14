"""Our layers as LiteRT ops. A layer's `name` is the path under which its weights are stored.

States are flat, `[rows * length, width]`, since XNNPACK reshapes only with one unknown size.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from zoo.config import ModelConfig
from zoo.inference.litert.flatbuffer import ANY, Constant, Graph, ModelFile, Value

# `read(name, shape)` returns the named weight in float32.
Read: TypeAlias = Callable[[str, tuple[int, ...]], np.ndarray]


class Weights:
    """Puts each weight in the file once, however many graphs use it."""

    def __init__(self, file: ModelFile, read: Read, int8: bool) -> None:
        self.read, self._file, self.int8 = read, file, int8
        self.vector, self.matrix = functools.cache(self._vector), functools.cache(self._matrix)

    def _vector(self, name: str, shape: tuple[int, ...], factor: float = 1.0) -> Constant:
        return self._file.constant(self.read(name, shape).ravel() * factor)

    def _matrix(
        self, name: str, shape: tuple[int, ...], inputs: int, factor: float, exact: bool
    ) -> Constant:
        """Stores a kernel or a table as `[outputs, inputs]`. In int8 each output has a scale."""
        rows = self.read(name, shape)
        rows = rows.reshape(inputs, -1).T if name.endswith("kernel") else rows
        if exact or not self.int8:
            return self._file.constant(rows if factor == 1 else rows * factor)
        steps, scales = quantised(rows, 127)
        return self._file.constant(steps, "int8", scales * factor)


def quantised(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns `rows` as whole numbers from `-most` to `most`, and the scale of each row."""
    scales = np.maximum(np.maximum(rows.max(axis=1), -rows.min(axis=1)), 1e-20) / most
    steps = rows / scales[:, None]
    return np.rint(steps, out=steps), scales


class Layers:
    """Adds layers to one graph."""

    def __init__(self, graph: Graph, weights: Weights, config: ModelConfig) -> None:
        self.graph, self.weights, self.config = graph, weights, config
        self.width, self.heads = config.hidden_dim, config.num_heads
        self.head_dim = config.head_dim or self.width // self.heads

    def each(self, kind: str, *inputs: Any, **options: Any) -> Value:
        """Adds an elementwise op, whose result has the shape of its first input."""
        return self.graph.op(kind, inputs, inputs[0].shape, **options)

    def reduce(self, kind: str, values: Value, axis: int = -1) -> Value:
        shape = list(values.shape)
        axis %= len(shape)
        shape[axis] = 1
        return self.graph.op(kind, [values, [axis]], shape, keepDims=True)

    def reshape(self, values: Value, *shape: int) -> Value:
        return self.graph.op("RESHAPE", [values, list(shape)], shape)

    def swap(self, values: Value, one: int = 1, other: int = 2) -> Value:
        order = list(range(len(values.shape)))
        order[one], order[other] = other, one
        return self.permute(values, order)

    def permute(self, values: Value, order: list[int]) -> Value:
        return self.graph.op("TRANSPOSE", [values, order], [values.shape[axis] for axis in order])

    def part(self, values: Value, axis: int, start: int, size: int) -> Value:
        starts, shape = [0] * len(values.shape), list(values.shape)
        starts[axis], shape[axis] = start, size
        return self.graph.op("SLICE", [values, starts, shape], shape)

    def join(self, parts: Sequence[Value], axis: int) -> Value:
        shape = list(parts[0].shape)
        shape[axis] = max(sum(part.shape[axis] for part in parts), ANY)
        if len(parts) == 1:
            return parts[0]
        return self.graph.op("CONCATENATION", parts, shape, axis=axis)

    def matmul(self, left: Value, right: Value, transposed: bool = False) -> Value:
        shape = (*left.shape[:-1], right.shape[-2 if transposed else -1])
        return self.graph.op("BATCH_MATMUL", [left, right], shape, adjY=transposed)

    def multiply(self, states: Value, matrix: Constant, bias: Constant | None = None) -> Value:
        shape = (*states.shape[:-1], matrix.shape[0])
        options: dict[str, Any] = {"keepNumDims": True, "asymmetricQuantizeInputs": True}
        return self.graph.op("FULLY_CONNECTED", [states, matrix, bias], shape, **options)

    def dense(
        self,
        name: str,
        states: Value,
        *outputs: int,
        inputs: tuple[int, ...] = (),
        bias: bool = True,
        factor: float = 1.0,
        exact: bool = False,
    ) -> Value:
        """Adds a dense layer with a kernel `[*inputs, *outputs]`, kept in float32 if `exact`."""
        shape = (*(inputs or states.shape[-1:]), *outputs)
        matrix = self.weights.matrix(f"{name}.kernel", shape, states.shape[-1], factor, exact)
        offsets = self.weights.vector(f"{name}.bias", outputs, factor) if bias else None
        return self.multiply(states, matrix, offsets)

    def lookup(self, table: Constant, ids: Value) -> Value:
        shape = (*ids.shape, table.shape[1])
        rows = self.graph.op("GATHER", [table._replace(scales=None), ids], shape, table.dtype)
        if table.scales is None:
            return rows
        scales = self.graph.op("GATHER", [table.scales[:, None], ids], (*ids.shape, 1))
        return self.each("MUL", self.each("CAST", rows), scales)

    def standardise(
        self, values: Value, epsilon: float, axis: int = -1, centre: bool = True
    ) -> Value:
        if centre:
            values = self.each("SUB", values, self.reduce("MEAN", values, axis))
        variance = self.reduce("MEAN", self.each("SQUARE", values), axis)
        return self.each("MUL", values, self.each("RSQRT", self.each("ADD", variance, epsilon)))

    def layer_norm(self, name: str, values: Value, epsilon: float, axis: int = -1) -> Value:
        gamma = self.weights.vector(f"{name}.gamma", values.shape[-1:])
        beta = self.weights.vector(f"{name}.beta", values.shape[-1:])
        scaled = self.each("MUL", self.standardise(values, epsilon, axis), gamma)
        return self.each("ADD", scaled, beta)

    def norm(self, name: str, states: Value) -> Value:
        if self.config.norm == "layer":
            return self.layer_norm(name, states, self.config.norm_epsilon)
        scale = self.weights.vector(f"{name}.scale", (self.width,))
        normalised = self.standardise(states, self.config.norm_epsilon, centre=False)
        return self.each("MUL", normalised, scale)

    def activate(self, kind: str, values: Value) -> Value:
        if kind == "relu":
            return self.each("RELU", values)
        if kind == "silu":
            return self.each("MUL", values, self.each("LOGISTIC", values))
        return self.each("GELU", values, approximate=kind == "gelu_tanh")

    def convolve(
        self,
        values: Value,
        kernel: np.ndarray,
        bias: Constant | np.ndarray | None = None,
        stride: int = 1,
        margins: tuple[int, int] = (0, 0),
    ) -> Value:
        """Convolves `[1, 1, time, channels]`, in groups if the kernel has fewer input channels."""
        if any(margins):
            values = self.each("PAD", values, [[0, 0], [0, 0], list(margins), [0, 0]])
        outputs = kernel.shape[2]
        bias = np.zeros(outputs) if bias is None else bias
        inputs = [values, kernel.transpose(2, 0, 1)[:, None], bias]
        options = {"padding": schema.Padding.VALID, "strideW": stride, "strideH": 1}
        return self.graph.op("CONV_2D", inputs, (1, 1, ANY, outputs), **options)

    def layout(self, like: Value, *heads: int) -> Value:
        """Computes the shape `[rows, length, heads, head_dim]` from `[rows, length, width]`."""
        last = list(heads or (self.heads, self.head_dim))
        shape = self.graph.op("SHAPE", [like], (3,), "int32", outType=schema.TensorType.INT32)
        sizes = self.graph.op("GATHER", [shape, [0, 1]], (2,), "int32")
        return self.graph.op("CONCATENATION", [sizes, last], (2 + len(last),), "int32")

    def split_heads(self, name: str, states: Value, layout: Value | None) -> Value:
        """Projects `states` to queries, keys or values, as `[rows, heads, length, head_dim]`.
        Without a `layout`, the length is 1."""
        scaled = name.endswith("query") and self.config.score == "scaled_dot"
        sizes = (self.heads, self.head_dim)
        factor = self.head_dim**-0.5 if scaled else 1.0
        flat = self.dense(name, states, *sizes, bias=self.config.use_bias, factor=factor)
        if layout is None:
            return self.reshape(flat, ANY, self.heads, 1, self.head_dim)
        return self.swap(self.graph.op("RESHAPE", [flat, layout], (ANY, ANY, *sizes)))

    def merge_heads(self, name: str, context: Value) -> Value:
        sizes = (self.heads, self.head_dim)
        flat = self.reshape(self.swap(context), ANY, math.prod(sizes))
        return self.dense(
            f"{name}.output", flat, self.width, inputs=sizes, bias=self.config.use_bias
        )

    def feed_forward(self, name: str, states: Value) -> Value:
        config = self.config
        dense = functools.partial(self.dense, bias=config.use_bias)
        hidden = dense(f"{name}.inner", states, config.intermediate_dim)
        if config.gated:
            gate = dense(f"{name}.gate", states, config.intermediate_dim)
            hidden = self.each("MUL", self.activate(config.activation, gate), hidden)
        else:
            hidden = self.activate(config.activation, hidden)
        return dense(f"{name}.outer", hidden, self.width)

    def residual(self, name: str, states: Value, layer: Callable[[str, Value], Value]) -> Value:
        if self.config.norm_first:
            return self.each("ADD", states, layer(name, self.norm(f"{name}_norm", states)))
        return self.norm(f"{name}_norm", self.each("ADD", states, layer(name, states)))

    def stack(
        self, name: str, inputs: Value, depth: int, block: Callable[[str, Value], Value]
    ) -> Value:
        """Adds `depth` blocks. `block` adds the sublayers before each feed-forward network."""
        states = self.reshape(inputs, ANY, self.width)
        if self.config.embedding_norm:
            states = self.norm(f"{name}.embedding_norm", states)
        for number in range(depth):
            path = f"{name}.blocks.{number}"
            states = self.residual(f"{path}.feed_forward", block(path, states), self.feed_forward)
        return self.norm(f"{name}.final_norm", states) if self.config.norm_first else states
