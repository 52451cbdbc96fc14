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
# Older versions of these ops lack features that we use, such as per-channel scales.
_OP_VERSIONS = {"FULLY_CONNECTED": 12, "CONV_2D": 6, "BATCH_MATMUL": 4}
_TITLE_CASED = ("ADD", "SUB", "MUL", "DIV", "CONCATENATION", "GATHER", "GELU", "SHAPE", "SOFTMAX")
_OPTIONS = {  # The schema's name for the options of each op that has any.
    "BATCH_MATMUL": "BatchMatMul",
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "FULLY_CONNECTED": "FullyConnected",
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX"), "Reducer"),
    **{op: op.title() for op in _TITLE_CASED},
}


class Constant(NamedTuple):
    """An array in the file. If it is quantised, `scales` has a scale for each index on axis 0."""

    buffer: int
    shape: tuple[int, ...]
    dtype: str
    scales: np.ndarray | None = None


class Value(NamedTuple):
    """An input of a graph, or the result of one of its ops."""

    number: int
    shape: tuple[int, ...]


class Graph:
    """One subgraph of the file, which is called through the signature of the same name."""

    def __init__(self, file: "ModelFile") -> None:
        self.file = file
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.tensors: list[schema.TensorT] = []
        self.operators: list[schema.OperatorT] = []

    def input(self, name: str, *shape: int, dtype: str = "float32", least: int = 1) -> Value:
        """Adds an input. LiteRT prepares the graph on loading, with `least` for each `ANY` size."""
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
        """Adds an op. An input is a `Value`, a `Constant`, a number, a list of ints, or None."""
        operator = schema.OperatorT(self.file.codes.setdefault(kind, len(self.file.codes)))
        operator.inputs = list(map(self._operand, inputs))
        operator.outputs = [self._tensor(shape, dtype)]
        if kind in _OPTIONS:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{_OPTIONS[kind]}Options")
            operator.builtinOptions = getattr(schema, f"{_OPTIONS[kind]}OptionsT")(**options)
        self.operators.append(operator)
        return Value(operator.outputs[0], tuple(shape))

    def top_k(self, values: Value, count: int) -> Value:
        """Adds an op that finds the indices of the `count` largest `values` on the last axis."""
        shape = (*values.shape[:-1], count)
        self.op("TOPK_V2", [values, self.file.constant(count, "int32")], shape)
        indices = self._tensor(shape, "int32")
        self.operators[-1].outputs.append(indices)
        return Value(indices, shape)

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
        kind = getattr(schema.TensorType, dtype.upper())
        name = str(len(self.tensors))
        self.tensors.append(schema.TensorT(sizes, kind, name=name, shapeSignature=list(shape)))
        return len(self.tensors) - 1


class ModelFile:
    """Builds a file. Constants wait in `spool`, then follow the flatbuffer, past its 2 GB cap."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.codes: dict[str, int] = {}
        self._spool = spool
        self._graphs: dict[str, Graph] = {}
        self._extents: list[tuple[int, int]] = []

    def graph(self, name: str) -> Graph:
        return self._graphs.setdefault(name, Graph(self))

    def constant(self, values: Any, dtype: str = "float32", scales: Any = None) -> Constant:
        array = np.asarray(values, dtype, order="C")
        self._extents.append((self._spool.tell(), array.nbytes))
        self._spool.write(array.data)
        # Kernels may read a little past an array's end.
        self._spool.write(bytes(_ALIGNMENT + -array.nbytes % _ALIGNMENT))
        return Constant(len(self._extents), array.shape, dtype, scales)

    def int4_constant(self, values: np.ndarray, scales: np.ndarray) -> Constant:
        """Stores whole numbers from -8 to 7, two to a byte, with the first in the low bits."""
        nibbles = values.astype("int8").ravel().view("uint8") & 15
        packed = self.constant(nibbles[::2] | nibbles[1::2] << 4, "uint8")
        return Constant(packed.buffer, values.shape, "int4", scales)

    def write(self, path: Path) -> None:
        size = len(self._header(_ALIGNMENT))  # The size is the same for any start offset.
        start = size + -size % _ALIGNMENT
        with path.open("wb") as file:
            file.write(self._header(start).ljust(start, b"\0"))
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, file)

    def _header(self, start: int) -> bytes:
        buffers = [schema.BufferT(offset=start + at, size=size) for at, size in self._extents]
        codes = list(map(_operator_code, self.codes))
        model = schema.ModelT(
            _SCHEMA_VERSION, codes, [], buffers=[schema.BufferT(), *buffers], signatureDefs=[]
        )
        for number, (name, graph) in enumerate(self._graphs.items()):
            sides = (graph.inputs, graph.outputs)
            indices = [[x.number for x in side.values()] for side in sides]
            maps = [[schema.TensorMapT(key, x.number) for key, x in side.items()] for side in sides]
            model.subgraphs.append(schema.SubGraphT(graph.tensors, *indices, graph.operators, name))
            model.signatureDefs.append(schema.SignatureDefT(*maps, name, subgraphIndex=number))
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def _operator_code(kind: str) -> schema.OperatorCodeT:
    code = getattr(schema.BuiltinOperator, kind)
    # The first field is the deprecated one-byte code, and the last is the full code.
    return schema.OperatorCodeT(min(code, 127), None, _OP_VERSIONS.get(kind, 1), code)
