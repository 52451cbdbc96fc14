"""Keeps TensorFlow's traces between runs. Tracing a search takes longer than a few sentences do."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary

from zoo.files import cache_folder, fingerprint, write_atomically
from zoo.internals import define_functions

_MOST_KEPT = 64


def remembered(
    trace: Callable[[], Any], variables: Sequence[keras.Variable], identity: str
) -> Callable[..., list[Any]]:
    """The concrete function that `trace` makes, or made in an earlier run, with its results flat.

    `identity` must settle all that the trace depends on, besides this package's code.
    """
    handles = [variable.value.handle for variable in variables]
    key = hashlib.sha256(f"{identity}{_code()}".encode()).hexdigest()[:32]
    path = cache_folder() / "traces" / key
    with contextlib.suppress(OSError, DecodeError, IndexError, tf.errors.OpError):
        return _loaded(FunctionDefLibrary.FromString(path.read_bytes()), handles)
    concrete = trace()
    with contextlib.suppress(OSError, KeyError):  # KeyError: it captures more than variables.
        write_atomically(path, _library(concrete, handles, key).SerializeToString())
        by_age = sorted(path.parent.glob("[!.]*"), key=lambda x: -x.stat().st_mtime)
        for old in by_age[_MOST_KEPT:]:
            old.unlink()
    return lambda *arrays: tf.nest.flatten(concrete(*arrays))


@functools.cache
def _code() -> str:
    return (
        f"{tf.__version__} {keras.__version__} {fingerprint(Path(__file__).parent.rglob('*.py'))}"
    )


def _library(concrete: Any, handles: list[Any], key: str) -> FunctionDefLibrary:
    """The functions that the trace calls, then its own, which lists the variables that it takes."""
    places = {id(handle): place for place, handle in enumerate(handles)}
    library = concrete.graph.as_graph_def().library
    library.function.append(concrete.function_def)
    captured = [places[id(handle)] for handle in concrete.captured_inputs]
    library.function[-1].attr["_variables"].list.i[:] = captured
    # Names are numbered within a process, so another's would clash with them.
    for function in library.function:
        function.signature.name += key
        for value in (value for node in function.node_def for value in node.attr.values()):
            for called in [value.func] if value.HasField("func") else value.list.func:
                called.name += key
    return library


def _loaded(library: FunctionDefLibrary, handles: list[Any]) -> Callable[..., list[Any]]:
    captured = [handles[place] for place in library.function[-1].attr["_variables"].list.i]
    call = define_functions(library.function)
    return lambda *arrays: call([*map(tf.constant, tf.nest.flatten(arrays)), *captured])
