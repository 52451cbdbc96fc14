"""Writes LiteRT's file format: graphs of its built-in ops, which share one set of weights."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

ANY = -1  # a size that changes from call to call
_ALIGNMENT = 64
_SCHEMA_VERSION = 3
# Older versions of these lack what we use of them, such as a scale for each channel.
_OP_VERSIONS = {"FULLY_CONNECTED": 12, "CONV_2D": 6, "BATCH_MATMUL": 4}
_OPTIONS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "FULLY_CONNECTED": "FullyConnected",
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX"), "Reducer"),
    **{
        x: x.title()
        for x in ("ADD", "SUB", "MUL", "DIV", "CONCATENATION", "GATHER", "GELU", "SHAPE", "SOFTMAX")
    },
}


class Constant(NamedTuple):
    """An array in the file. If it is int8, `scales` has a factor for each place on axis 0."""

    buffer: int
    shape: tuple[int, ...]
    dtype: str
    scales: np.ndarray | None = None


class Value(NamedTuple):
    """An input of a graph, or the result of one of its ops."""

    number: int
    shape: tuple[int, ...]


class Graph:
    """One signature."""

    def __init__(self, file: "ModelFile") -> None:
        self.file = file
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.tensors: list[Any] = []
        self.operators: list[Any] = []

    def input(self, name: str, *shape: int, dtype: str = "float32", least: int = 1) -> Value:
        """LiteRT prepares a graph at once, as if each open size were `least`."""
        self.inputs[name] = Value(self._tensor(shape, dtype, least), shape)
        return self.inputs[name]

    def op(
        self,
        kind: str,
        inputs: Sequence[Any],
        shape: Sequence[int],
        dtype: str = "float32",
        **options: Any,
    ) -> Value:
        """An input may also be a `Constant`, a number, a list of integers, or None."""
        operator = schema.OperatorT(self.file.codes.setdefault(kind, len(self.file.codes)))
        operator.inputs = list(map(self._operand, inputs))
        operator.outputs = [self._tensor(shape, dtype)]
        if kind in _OPTIONS:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{_OPTIONS[kind]}Options")
            operator.builtinOptions = getattr(schema, f"{_OPTIONS[kind]}OptionsT")(**options)
        self.operators.append(operator)
        return Value(operator.outputs[0], tuple(shape))

    def _operand(self, value: Any) -> int:
        if value is None or isinstance(value, Value):
            return value.number if value else -1
        if not isinstance(value, Constant):
            value = self.file.constant(value, "int32" if isinstance(value, list) else "float32")
        number = self._tensor(value.shape, value.dtype)
        self.tensors[number].buffer = value.buffer
        if value.scales is not None:
            self.tensors[number].quantization = schema.QuantizationParametersT(
                scale=value.scales, zeroPoint=np.zeros(len(value.scales), "int64")
            )
        return number

    def _tensor(self, shape: Sequence[int], dtype: str, least: int = 1) -> int:
        sizes = [least if size == ANY else size for size in shape]
        kind, name = getattr(schema.TensorType, dtype.upper()), str(len(self.tensors))
        self.tensors.append(schema.TensorT(sizes, kind, name=name, shapeSignature=list(shape)))
        return len(self.tensors) - 1


class ModelFile:
    """Constants wait in `spool`, and end up after the flatbuffer, outside its limit of 2 GB."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.codes: dict[str, int] = {}
        self._spool = spool
        self._graphs: dict[str, Graph] = {}
        self._places: list[tuple[int, int]] = []

    def graph(self, name: str) -> Graph:
        return self._graphs.setdefault(name, Graph(self))

    def constant(self, values: Any, dtype: str = "float32", scales: Any = None) -> Constant:
        array = np.asarray(values, dtype, order="C")
        self._places.append((self._spool.tell(), array.nbytes))
        self._spool.write(array.data)
        # Kernels may read a little past an array's end.
        self._spool.write(bytes(_ALIGNMENT + -array.nbytes % _ALIGNMENT))
        return Constant(len(self._places), array.shape, dtype, scales)

    def write(self, path: Path) -> None:
        size = len(self._header(_ALIGNMENT))  # Offsets have a fixed width, so it will not change.
        start = size + -size % _ALIGNMENT
        with path.open("wb") as file:
            file.write(self._header(start).ljust(start, b"\0"))
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, file)

    def _header(self, start: int) -> bytes:
        buffers = [schema.BufferT(offset=start + at, size=size) for at, size in self._places]
        codes = list(map(_operator_code, self.codes))
        model = schema.ModelT(
            _SCHEMA_VERSION, codes, [], buffers=[schema.BufferT(), *buffers], signatureDefs=[]
        )
        for number, (name, graph) in enumerate(self._graphs.items()):
            sides = (graph.inputs, graph.outputs)
            ends = [[x.number for x in side.values()] for side in sides]
            maps = [[schema.TensorMapT(key, x.number) for key, x in side.items()] for side in sides]
            model.subgraphs.append(schema.SubGraphT(graph.tensors, *ends, graph.operators, name))
            model.signatureDefs.append(schema.SignatureDefT(*maps, name, subgraphIndex=number))
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def _operator_code(kind: str) -> Any:
    code = getattr(schema.BuiltinOperator, kind)
    # The first field is a byte, from the days of fewer ops.
    return schema.OperatorCodeT(min(code, 127), None, _OP_VERSIONS.get(kind, 1), code)
