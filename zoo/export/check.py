"""The warm-up file, and the check that an export passes before it is published."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from zoo._core.errors import ZooError
from zoo.export import replay
from zoo.export.graph.base import CAVEATS, OK
from zoo.export.probes import Probe


def predict_request(name: str, signature: str, inputs: Mapping[str, np.ndarray]) -> PredictRequest:
    return PredictRequest(
        model_spec={"name": name, "signature_name": signature},
        inputs={key: tf.make_tensor_proto(array) for key, array in inputs.items()},
    )


def write_requests(path: Path, requests: Iterable[PredictRequest]) -> None:
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as file:
        for request in requests:
            file.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def run_replay(
    folder: Path, *arguments: str | Path, python: str = sys.executable
) -> list[dict[str, list[Any]]]:
    """The replies that `replay.py` gets from an export with these arguments, in a new process."""
    # -P keeps this package's modules off the path, where they would hide others of their names.
    result = subprocess.run(
        [python, "-P", replay.__file__, ".", *arguments],
        cwd=folder,  # TensorFlow would take brackets in the folder's path for a pattern.
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"},  # This process holds the GPU's memory.
        capture_output=True,
        check=False,
    )
    if result.returncode:
        *_, cause = ["", *result.stderr.decode(errors="replace").strip().splitlines()]
        cause = cause if result.returncode > 0 else f"it died of signal {-result.returncode}"
        raise ZooError(f"TF Serving could not run this export: {cause:.400}")
    return json.loads(result.stdout.splitlines()[-1])


def check(folder: Path, probes: Sequence[Probe], xla: bool) -> None:
    """Raises `ZooError` unless the warm-up requests, which are `probes`, get the right replies."""
    replies = run_replay(folder, *["--xla"] * xla)
    for probe, reply in zip(probes, replies, strict=True):
        if probe.pipeline_text:
            for row, (text, status) in enumerate(zip(reply["text"], reply["status"], strict=True)):
                if status == OK and text != (wanted := probe.pipeline_text(row)):
                    raise ZooError(
                        f"the export calls the text {text!r:.80} ok, "
                        f"but the Python model gives {wanted!r:.80}"
                    )
        # The expected replies are those of the search alone, which has no caveats.
        reply["status"] = [OK if status in CAVEATS else status for status in reply["status"]]
        for output, expected in probe.expected.items():
            for ours, theirs in zip(expected, reply[output], strict=True):
                close = output.startswith("score") and np.allclose(
                    theirs, ours, rtol=1e-3, atol=1e-3
                )
                if not close and theirs != ours:
                    raise ZooError(
                        f"the export's signature {probe.signature} gives the {output} "
                        f"{theirs!r:.80}, but the Python model gives {ours!r:.80}"
                    )
