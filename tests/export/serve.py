"""Runs a SavedModel as TF Serving does: through a session, with XLA disabled, and without `zoo`.

Reads the export's path as its argument, and a JSON list of batches from standard input.
"""

import ctypes
import json
import sys
from pathlib import Path

import tensorflow as tf
import tensorflow_text  # noqa: F401  (the server links these ops)

if sys.platform == "linux":
    library = ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))
    library._ZN10tensorflow21DisableXlaCompilationEv()

with tf.compat.v1.Session(graph=tf.Graph()) as session:
    meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    assert b"Xla" not in meta_graph.graph_def.SerializeToString()
    signature = meta_graph.signature_def["serving_default"]
    outputs = {name: tensor.name for name, tensor in signature.outputs.items()}
    (only_input,) = signature.inputs.values()
    replies = []
    for batch in json.load(sys.stdin):
        texts = [text.encode(errors="surrogateescape") for text in batch]
        reply = session.run(outputs, {only_input.name: texts})
        replies.append({name: values.tolist() for name, values in reply.items()})

assert "zoo" not in sys.modules
print(json.dumps(replies, default=bytes.decode))
