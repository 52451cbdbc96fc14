"""The messages between a client and an export's `pipeline_` signatures.

TF Serving merges requests along axis 0, and fails them all if they differ in any other size. So
each row's array travels as bytes. An input `NAME` has a row's little-endian values, and
`NAME_shape` has their shape as a batch of one. An output `NAME_bytes` has a row's `TensorProto`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from zoo._core.errors import ZooError

FORMAT_VERSION = 1  # of the signatures, their layout and the description in `SETTINGS`
SETTINGS = "pipeline_settings"  # the signature that returns the model's files, without the weights
SHAPE, BYTES = "_shape", "_bytes"
# The run options that an export can hold. A client takes no others: a glossary would name a file.
EXPORTED_OPTIONS = ("task", "prompt", "threshold")

# The fields that we use of TF Serving's messages. Its own classes would import TensorFlow.
_MESSAGES = """
name: "predict.proto" syntax: "proto3"
message_type { name: "Dim" field { name: "size" number: 1 type: TYPE_INT64 } }
message_type { name: "Shape"
  field { name: "dim" number: 2 type_name: "Dim" label: LABEL_REPEATED } }
message_type { name: "Tensor"
  field { name: "dtype" number: 1 type: TYPE_INT32 }
  field { name: "tensor_shape" number: 2 type_name: "Shape" }
  field { name: "tensor_content" number: 4 type: TYPE_BYTES }
  field { name: "string_val" number: 8 type: TYPE_BYTES label: LABEL_REPEATED } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type_name: "Tensor" } }
message_type { name: "ModelSpec"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "signature_name" number: 3 type: TYPE_STRING } }
message_type { name: "Request"
  field { name: "model_spec" number: 1 type_name: "ModelSpec" }
  field { name: "inputs" number: 2 type_name: "Entry" label: LABEL_REPEATED } }
message_type { name: "Response"
  field { name: "outputs" number: 1 type_name: "Entry" label: LABEL_REPEATED } }
"""
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_MESSAGES, descriptor_pb2.FileDescriptorProto()))
_Tensor, _Request, _Response = (
    message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))
    for name in ("Tensor", "Request", "Response")
)
_INT32, _STRING = 3, 7  # values of TensorFlow's `DataType`
_DTYPES = {1: "<f4", _INT32: "<i4", 9: "<i8", 10: "bool"}


def packed(batch: Mapping[str, Sequence[np.ndarray]]) -> dict[str, np.ndarray]:
    """Returns a signature's inputs for a `batch` of a program's inputs."""
    inputs = {}
    for name, rows in batch.items():
        inputs[name] = np.array([row.tobytes() for row in rows], object)
        inputs[name + SHAPE] = np.array([(1, *row.shape) for row in rows], "int32")
    return inputs


def unpacked(outputs: Mapping[str, Sequence[bytes]]) -> dict[str, list[np.ndarray]]:
    """Returns a program's results from a signature's `outputs`. Rows may differ in padding."""
    return {
        name.removesuffix(BYTES): [read_array(row) for row in rows]
        for name, rows in outputs.items()
        if name.endswith(BYTES)
    }


def write_request(model: str, signature: str, inputs: Mapping[str, np.ndarray]) -> bytes:
    """Returns a `PredictRequest`. Each of the `inputs` holds either bytes objects or int32."""
    request = _Request(model_spec={"name": model, "signature_name": signature})
    for name, array in inputs.items():
        tensor: dict[str, Any] = {"tensor_shape": {"dim": [{"size": x} for x in array.shape]}}
        if array.dtype == object:
            tensor |= {"dtype": _STRING, "string_val": array.tolist()}
        else:
            tensor |= {"dtype": _INT32, "tensor_content": array.tobytes()}
        request.inputs.add(key=name, value=tensor)
    return request.SerializeToString()


def read_response(content: bytes, rows: int) -> dict[str, list[bytes]]:
    """Returns the outputs of a `PredictResponse`, which must have a string for each of `rows`."""
    outputs = {x.key: list(x.value.string_val) for x in _parse(_Response, content).outputs}
    for name, values in outputs.items():
        if len(values) != rows:
            raise ZooError(f"{name!r:.40} has {len(values)} strings for {rows} rows")
    return outputs


def read_array(content: bytes) -> np.ndarray:
    """Reads a `TensorProto` that `tf.io.serialize_tensor` wrote."""
    tensor = _parse(_Tensor, content)
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    if tensor.dtype not in _DTYPES:
        raise ZooError("a tensor has an unknown type")
    try:
        return np.frombuffer(bytearray(tensor.tensor_content), _DTYPES[tensor.dtype]).reshape(shape)
    except ValueError:
        raise ZooError("a tensor's values do not fill its shape") from None


def _parse(message: Any, content: bytes) -> Any:
    try:
        return message.FromString(content)
    except DecodeError:
        raise ZooError("it is not one of TF Serving's messages") from None
