"""A replica that is killed in the middle of a request.

    python replica.py UPSTREAM_HOST:PORT ANSWERS

It prints its address, and passes that many requests on to the stand-in, which saves loading the
export again. On the next request it sends itself SIGKILL.
"""

import itertools
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

SERVICE = "tensorflow.serving.PredictionService"
OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


def main(upstream, answers):
    forward = grpc.insecure_channel(upstream, OPTIONS).unary_unary(f"/{SERVICE}/Predict")
    numbers = itertools.count()

    def predict(request, context):
        if next(numbers) == int(answers):
            os.kill(os.getpid(), signal.SIGKILL)
        return forward(request)

    methods = {"Predict": grpc.unary_unary_rpc_method_handler(predict)}
    handlers = [grpc.method_handlers_generic_handler(SERVICE, methods)]
    server = grpc.server(ThreadPoolExecutor(8), handlers, options=OPTIONS)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
