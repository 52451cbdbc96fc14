"""Runs a model's network on TF Serving, for `zoo.load("grpc://HOST:PORT/NAME")`.

An export holds the pipeline's programs as signatures (`zoo/export/programs.py`), and tells a client
its tokenizer and settings. Nothing here imports TensorFlow.
"""

import os

# gRPC would log each replica that leaves to standard error. It reads this when it is imported.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
