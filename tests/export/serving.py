"""Sends requests to an export: through TF Serving's loader, and to a real server if at hand."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tests.export.stand_in import StandIn, listening
from tests.support import lines, missing
from zoo.export import export_saved_model
from zoo.export.check import predict_request, run_replay, write_requests
from zoo.export.signatures import Service

SERVER = shutil.which("tensorflow_model_server")


def strings(*rows):
    return np.array([row if isinstance(row, bytes) else row.encode() for row in rows], object)


def only_signatures(signatures):
    """Within this, an export has only these, since each takes seconds to trace and to check."""

    class Fewer(Service):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            names, programs = signatures.split(), self.program_signatures
            programs.keys = {name: key for name, key in programs.keys.items() if name in names}
            self.signatures = {x: self.signatures[x] for x in names if x not in programs.keys}

    return mock.patch("zoo.export.signatures.Service", Fewer)


def export_with(signatures, loaded, folder, xla=False):
    with only_signatures(signatures):
        return export_saved_model(loaded, folder, xla=xla)


def serve(export, *requests, xla=False, python=sys.executable, samples=False):
    """The reply to each `(signature, inputs)`. If it `samples`, a server's are its own.

    `export` is a version's folder, which a new process loads, or a `StandIn` that has loaded one.
    """
    if isinstance(export, StandIn):
        export, replies = export.folder, [export.session.run(*request) for request in requests]
    else:
        replies = _replayed(export, requests, xla, python)
    messages = [predict_request(export.parent.name, *request) for request in requests]
    if SERVER:
        with real_server(export, xla) as (stub, _, _):
            real = [stub.Predict(message, timeout=300).outputs for message in messages]
        real = [{name: _as_list(x) for name, x in outputs.items()} for outputs in real]
        if samples:
            return real
        for outputs, reply in zip(real, replies, strict=True):
            assert_same(outputs, reply)
    return replies


def _replayed(export, requests, xla, python):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "requests")
        write_requests(path, [predict_request(export.parent.name, *x) for x in requests])
        return run_replay(export, "--requests", path, *["--xla"] * xla, python=python)


@contextlib.contextmanager
def address_of(stand_in):
    """Yields the model's `grpc://` address: on the real server if it is at hand."""
    if SERVER:
        with real_server(stand_in.folder) as (_, port, _):
            yield f"grpc://127.0.0.1:{port}/{stand_in.name}"
    else:
        with listening(stand_in) as replica:
            yield f"grpc://{replica}/{stand_in.name}"


def varied_texts(count, most_words=8):
    """Real lines of news and of Markdown, cut short, and generated ones with odd signs."""
    chance = random.Random(0)
    real = lines("data/wmt14/newstest2014.de") + lines("data/commonmark/spec.txt")
    real = [" ".join(x.split(" ")[:most_words]) for x in real if x.strip()]
    made = ("".join(chance.choices("aAbc  .19_%é'\t\n-€", k=12)) + "a" for _ in range(count // 3))
    return [*chance.sample(real, count - count // 3), *made]


def assert_ok_rows_agree(reply, expected, least=0.5):
    """A row that the export calls ok has the text that the pipeline gave. Many rows are ok."""
    rows = [i for i, status in enumerate(reply["status"]) if status == "ok"]
    assert [reply["text"][i] for i in rows] == [expected[i] for i in rows]
    assert len(rows) >= least * len(expected)


def assert_same(reply, expected):
    assert reply.keys() == expected.keys()
    for name, values in expected.items():
        is_float = name in ("score", "scores", "boxes")
        assert np.allclose(reply[name], values, atol=1e-3) if is_float else reply[name] == values


def older_python():
    """One with the TensorFlow release that the server is built from."""
    if not os.environ.get("ZOO_OLD_TENSORFLOW_PYTHON"):
        missing("$ZOO_OLD_TENSORFLOW_PYTHON")
    return os.environ["ZOO_OLD_TENSORFLOW_PYTHON"]


@contextlib.contextmanager
def real_server(export, xla=False):
    """Starts it on the configs beside the export. Yields a gRPC stub, its port, and REST's."""
    root = export.parents[1]
    with socket.socket() as first, socket.socket() as second:
        for spare in (first, second):
            spare.bind(("127.0.0.1", 0))
        ports = first.getsockname()[1], second.getsockname()[1]
    config = root / "local.config"
    config.write_text((root / "models.config").read_text().replace('"/models/', f'"{root}/'))
    flags = {
        "port": ports[0],
        "rest_api_port": ports[1],
        "model_config_file": config,
        "enable_batching": "true",
        "batching_parameters_file": root / "batching.config",
    } | ({"xla_cpu_compilation_enabled": "true"} if xla else {})
    with subprocess.Popen([SERVER, *(f"--{name}={x}" for name, x in flags.items())]) as server:
        try:
            with grpc.insecure_channel(f"127.0.0.1:{ports[0]}") as channel:
                grpc.channel_ready_future(channel).result(timeout=600)  # It listens once warm.
                yield PredictionServiceStub(channel), *ports
        finally:
            server.kill()


def _as_list(tensor):
    array = tf.make_ndarray(tensor)
    return (np.char.decode(array.astype(bytes)) if array.dtype == object else array).tolist()
