"""Runs an export's warm-up requests as TF Serving does, and prints the replies as JSON.

    python -P replay.py VERSION_FOLDER [--xla] [--requests FILE]

This script imports nothing from `zoo`, so that the export cannot rely on anything that the server
lacks. `tf.saved_model.load` would prove little, because it repairs faults that the server does not.
"""

import argparse
import base64
import ctypes
import gc
import json
import re
import sys
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from importlib import metadata
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    # TensorFlow would spend seconds importing these, which the server does not have either.
    sys.modules["keras"] = sys.modules["jax"] = None  # type: ignore[assignment]
    gc.disable()  # The process is short, and makes little garbage.

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

WARM_UP = "assets.extra/tf_serving_warmup_requests"
# The server links core TensorFlow and these ops of tensorflow-text, and has no Python. It links
# NormalizeUTF8 and CaseFoldUTF8 too, but its official build lacks the data that they need.
_TEXT_OPS = re.compile(
    r"Sentencepiece\w+|TFText>Fast(Sentencepiece|Wordpiece)\w+|FastWordpiece\w+"
    r"|RegexSplitWithOffsets"
)
_STRING_SIZE = 24  # bytes in a TF_TString
_POINTER_RESULTS = (
    *("TF_NewStatus", "TF_NewGraph", "TF_NewSessionOptions", "TF_LoadSessionFromSavedModel"),
    *("TF_GraphOperationByName", "TF_AllocateTensor", "TF_TensorData", "TF_StringGetDataPointer"),
)


class _Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class _Pointer(c_void_p):
    """A pointer result. ctypes turns a plain `c_void_p` into an `int`, but not a subclass."""


class ServerSession:
    """Calls the server's own C++ `LoadSavedModel` and `Session::Run` through TensorFlow's C API."""

    def __init__(self, folder: Path, xla: bool) -> None:
        (graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
        _check_ops(graph.graph_def, xla)
        # Load tensorflow-text's ops without its Python code, as the server does.
        text = Path(str(metadata.distribution("tensorflow-text").locate_file("tensorflow_text")))
        for library in sorted(text.glob("python/ops/_*")):
            if library.suffix in (".so", ".dylib"):
                tf.load_op_library(str(library))
        self.signatures = graph.signature_def
        self.api = api = ctypes.CDLL(str(min(Path(tf.__file__).parent.glob("libtensorflow_cc.*"))))
        for name in _POINTER_RESULTS:
            getattr(api, name).restype = _Pointer
        api.TF_Message.restype = c_char_p
        if not xla and sys.platform == "linux":
            api._ZN10tensorflow21DisableXlaCompilationEv()
        self.graph = api.TF_NewGraph()
        tags = (c_char_p * 1)(b"serve")
        arguments = (api.TF_NewSessionOptions(), None, bytes(folder), tags, 1, self.graph, None)
        self.session = self._call(api.TF_LoadSessionFromSavedModel, *arguments)

    def run(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, list[Any]]:
        """Returns a signature's outputs, with strings decoded unless the output's name ends in
        `_bytes`, as for the server's REST API. This method is thread-safe."""
        definition = self.signatures[signature]
        names = list(definition.outputs)
        feeds = (c_void_p * len(inputs))(*map(self._tensor, inputs.values()))
        fetches = (c_void_p * len(names))()
        try:
            self._call(
                self.api.TF_SessionRun,
                *(self.session, None),
                *(self._ports([definition.inputs[name] for name in inputs]), feeds, len(feeds)),
                *(self._ports([definition.outputs[name] for name in names]), fetches, len(fetches)),
                *(None, 0, None),
            )
            return {
                name: self._values(_Pointer(tensor), is_text=not name.endswith("_bytes"))
                for name, tensor in zip(names, fetches, strict=True)
            }
        finally:
            for tensor in (*feeds, *fetches):
                self.api.TF_DeleteTensor(_Pointer(tensor))

    def _call(self, function: Any, *arguments: Any) -> Any:
        status = self.api.TF_NewStatus()
        result = function(*arguments, status)
        failed, message = self.api.TF_GetCode(status), self.api.TF_Message(status)
        self.api.TF_DeleteStatus(status)
        if failed:
            raise RuntimeError(message.decode(errors="replace"))
        return result

    def _ports(self, tensors: list[Any]) -> Any:
        names = [tensor.name.rpartition(":") for tensor in tensors]
        find = self.api.TF_GraphOperationByName
        ports = [_Port(find(self.graph, name.encode()), int(index)) for name, _, index in names]
        return (_Port * len(ports))(*ports)

    def _tensor(self, array: np.ndarray) -> _Pointer:
        """Makes a `TF_Tensor`. Strings are not copied, so `array` must outlive the tensor."""
        is_text = array.dtype == object
        shape = (c_int64 * array.ndim)(*array.shape)
        size = c_size_t(array.size * _STRING_SIZE if is_text else array.nbytes)
        kind = tf.as_dtype(array.dtype).as_datatype_enum
        tensor = self.api.TF_AllocateTensor(kind, byref(shape), array.ndim, size)
        data = self.api.TF_TensorData(tensor).value
        if not is_text:
            ctypes.memmove(data, array.tobytes(), array.nbytes)
            return tensor
        for i, text in enumerate(array):
            string = _Pointer(data + i * _STRING_SIZE)
            self.api.TF_StringInit(string)
            self.api.TF_StringAssignView(string, text, c_size_t(len(text)))
        return tensor

    def _values(self, tensor: _Pointer, is_text: bool) -> list[Any]:
        api = self.api
        data, dtype = api.TF_TensorData(tensor), tf.as_dtype(api.TF_TensorType(tensor))
        shape = [api.TF_Dim(tensor, axis) for axis in range(api.TF_NumDims(tensor))]
        if dtype != tf.string:
            content = ctypes.string_at(data, api.TF_TensorByteSize(tensor))
            return np.frombuffer(content, dtype.as_numpy_dtype).reshape(shape).tolist()
        places = (_Pointer(data.value + i * _STRING_SIZE) for i in range(int(np.prod(shape))))
        strings = [
            ctypes.string_at(api.TF_StringGetDataPointer(x), api.TF_StringGetSize(x))
            for x in places
        ]
        values = [x.decode() if is_text else x for x in strings]
        return np.array(values, object).reshape(shape).tolist()


def _check_ops(graph: "tf.compat.v1.GraphDef", xla: bool) -> None:
    functions = {function.signature.name: function for function in graph.library.function}
    for node in [*graph.node, *(node for x in functions.values() for node in x.node_def)]:
        is_core = (hasattr(tf.raw_ops, node.op) or node.op[:3] == "Xla") and "PyFunc" not in node.op
        if not (is_core or node.op in functions or _TEXT_OPS.fullmatch(node.op)):
            raise RuntimeError(f"it uses the op {node.op}, which the server does not have")
        compiles = "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b
        if not xla and (compiles or node.op.startswith("Xla")):
            raise RuntimeError(f"its op {node.op} needs XLA, which the server turns off; try --xla")


def main() -> None:
    parser = argparse.ArgumentParser(description=str(__doc__).partition("\n")[0])
    parser.add_argument("folder", type=Path, help="one version of an export")
    parser.add_argument("--xla", action="store_true", help="act as a server that allows XLA")
    parser.add_argument("--requests", type=Path, help="replay this file of PredictionLogs instead")
    arguments = parser.parse_args()
    replies = []
    try:
        session = ServerSession(arguments.folder, arguments.xla)
        requests = arguments.requests or arguments.folder / WARM_UP
        for record in tf.data.TFRecordDataset(str(requests)):
            request = PredictionLog.FromString(record.numpy()).predict_log.request
            inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
            replies.append(session.run(request.model_spec.signature_name, inputs))
    except RuntimeError as error:
        sys.exit(" ".join(str(error).split()))
    print(json.dumps(replies, default=lambda content: base64.b64encode(content).decode()))
    gc.freeze()  # Otherwise, exiting would walk through all of TensorFlow's objects.


if __name__ == "__main__":
    main()
