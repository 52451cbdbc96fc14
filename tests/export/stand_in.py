"""A gRPC server that stands in for TF Serving.

It reads requests with the server's own message classes, and runs an export with the server's own
loader. Like the server's batcher, it runs the requests that are waiting for one signature as one
batch, and fails them all if their shapes differ or the graph raises.
"""

import collections
import contextlib
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_service_pb2_grpc as service
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from zoo.export.replay import ServerSession
from zoo.inference.served.wire import SETTINGS


class StandIn(service.PredictionServiceServicer):
    """Serves one version of an export.

    Attributes:
        merged: how many requests each batch had.
        gate: no batch starts while a test holds this.
        alter: a test may replace this function of a reply's outputs.
    """

    def __init__(self, export):
        self.folder, self.name = export, export.parent.name
        # Turning XLA off would last for this process. The export's check has run without it.
        with contextlib.chdir(export):  # TensorFlow would take brackets in the path for a pattern.
            self.session = ServerSession(Path(), xla=True)
        self.merged, self.gate, self.waiting = [], threading.Lock(), queue.Queue()
        self.alter = lambda outputs: outputs
        # Warm up, as the server does: a first run is slow, and loading has a short deadline.
        self.session.run(SETTINGS, {"request": np.array([b""], object)})

    def Predict(self, request, context):
        name, signature = request.model_spec.name, request.model_spec.signature_name
        if name != self.name:
            message = f"Servable not found for request: Latest({name})"
            context.abort(grpc.StatusCode.NOT_FOUND, message)
        if signature not in self.session.signatures:
            message = f'Serving signature key "{signature}" not found.'
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, message)
        if request.inputs.keys() != self.session.signatures[signature].inputs.keys():
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "input size does not match signature")
        inputs = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
        self.waiting.put((signature, inputs, reply := Future()))
        with self.gate:
            self._run_waiting()
        if reply.exception():
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(reply.exception())[:500])
        outputs = self.alter(reply.result())
        return PredictResponse(outputs={k: tf.make_tensor_proto(x) for k, x in outputs.items()})

    def as_one_batch(self, *calls):
        """Returns the results of `calls`, whose first requests wait until all have come."""
        with ThreadPoolExecutor(len(calls)) as pool:
            with self.gate:
                futures = [pool.submit(call) for call in calls]
                while self.waiting.qsize() < len(calls) and not any(x.done() for x in futures):
                    time.sleep(0.01)
            return [future.result() for future in futures]

    def _run_waiting(self):
        by_signature = collections.defaultdict(list)
        while not self.waiting.empty():
            signature, *task = self.waiting.get()
            by_signature[signature].append(task)
        for signature, tasks in by_signature.items():
            requests, replies = zip(*tasks, strict=True)
            self.merged.append(len(requests))
            try:
                for reply, outputs in zip(replies, self._run(signature, requests), strict=True):
                    reply.set_result(outputs)
            except (RuntimeError, ValueError) as error:
                for reply in replies:
                    reply.set_exception(error)

    def _run(self, signature, requests):
        sizes = []
        for request in requests:
            (size,) = {len(x) for x in request.values()}
            if not all(x.size for x in request.values()):
                raise ValueError("Got empty tensor in batch of non-empty tensors")
            sizes.append(size)
        batch = {name: np.concatenate([x[name] for x in requests]) for name in requests[0]}
        outputs = self.session.run(signature, batch)
        if {len(x) for x in outputs.values()} != {sum(sizes)}:
            raise ValueError("Batched output tensor's 0th dimension does not equal the inputs'")
        ends = np.cumsum(sizes)
        spans = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        return [{name: x[span] for name, x in outputs.items()} for span in spans]


@contextlib.contextmanager
def listening(servicer):
    """Serves on a free port of this machine, and yields `HOST:PORT`."""
    server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.max_receive_message_length", -1)])
    service.add_PredictionServiceServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


@contextlib.contextmanager
def doomed_replica(upstream, answers):
    """Yields the `HOST:PORT` and the process of a replica, which passes this many requests on to
    `upstream`, and is killed while it holds the next."""
    command = [sys.executable, "-P", Path(__file__).with_name("replica.py"), upstream, str(answers)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()
