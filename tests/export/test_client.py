"""The gRPC client, without an export. test_text.py and test_speech.py run it against theirs."""

import socket
import threading

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceServicer

import zoo
from tests.export.stand_in import listening
from zoo._core.errors import UnavailableError
from zoo.inference.served import wire


def test_tensorflow_reads_what_we_write_and_we_what_it_writes():
    random = np.random.default_rng(0)
    for dtype in ("float32", "int32", "int64", "bool") * 5:
        shapes = random.integers(1, 4, (3, random.integers(4)))
        rows = [np.asarray(random.normal(size=shape) * 9).astype(dtype) for shape in shapes]
        request = PredictRequest.FromString(wire.write_request("é", "s", wire.packed({"x": rows})))
        assert (request.model_spec.name, request.model_spec.signature_name) == ("é", "s")
        sent = (tf.make_ndarray(request.inputs[name]) for name in ("x", "x_shape"))
        for row, content, shape in zip(rows, *sent, strict=True):
            assert np.array_equal(np.frombuffer(content, dtype).reshape(shape), row[None])
            assert np.array_equal(wire.read_array(tf.io.serialize_tensor(row).numpy()), row)


@pytest.mark.parametrize(
    "rest",
    ["", "127.0.0.1/a", "127.0.0.1:1", "127.0.0.1:99999/a", "127.0.0.1:1/a/b", "127.0.0.1:1/a?b=1"],
)
def test_a_bad_address_is_refused_with_the_right_form(rest):
    with pytest.raises(zoo.ZooError, match="form grpc://HOST:PORT/NAME"):
        zoo.load(f"grpc://{rest}")


def test_what_needs_the_weights_is_refused_before_any_request():
    address = "grpc://127.0.0.1:1/a"
    for model, options, message in (
        (address, {"draft": "source"}, "cannot take a draft"),
        (address, {"precision": "int8"}, "cannot run precision=int8"),
        ("multi30k-en-de", {"draft": address}, "has its weights on a server"),
        ("grpc://localhost:1,localhost:2/a", {}, "list replicas by their IPv4 addresses"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            zoo.load(model, **options)


def test_a_server_that_is_down_gives_one_line(command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        replica = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(SystemExit, match=f"^error: TF Serving at {replica} is down[^\n]*$"):
            command("translate", "--model", f"grpc://{replica}/a", "A dog runs.")


class Failing(PredictionServiceServicer):
    """Answers each request with the next of its `errors`, and then never answers."""

    def __init__(self, *errors):
        self.errors = list(errors)

    def Predict(self, request, context):
        if not self.errors:
            ended = threading.Event()
            context.add_callback(ended.set)
            ended.wait(5)
            context.abort(grpc.StatusCode.ABORTED, "The client set no deadline.")
        context.abort(*self.errors.pop(0))


FULL = grpc.StatusCode.UNAVAILABLE, "The batch scheduling queue is full"
OLD = grpc.StatusCode.FAILED_PRECONDITION, 'Serving signature key "pipeline_settings" not found.'


@pytest.mark.parametrize(
    ("errors", "query", "message"),
    [
        ([FULL, FULL, OLD], "", "too old.*export it again"),
        ([(grpc.StatusCode.INTERNAL, "a\nb"), OLD], "", r"failed with INTERNAL: 'a\\nb'"),
        ([], "?timeout=0.2", "did not answer within 0.2 s"),
    ],
)
def test_only_an_unavailable_server_is_asked_again(errors, query, message):
    with listening(Failing(*errors)) as replica, pytest.raises(UnavailableError, match=message):
        zoo.load(f"grpc://{replica}/a{query}")
