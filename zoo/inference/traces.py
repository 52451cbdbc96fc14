"""Traces programs for TensorFlow. That takes longer than a few sentences do, so some are kept."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from google.protobuf.message import DecodeError

from zoo._core.files import cache_entry, write_atomically
from zoo._core.private_apis import define_functions
from zoo.decoding.program import Program, Row

_MOST_KEPT = 64


def specs(program: Program) -> dict[str, tf.TensorSpec]:
    """Heights and widths are left unknown, so that Python traces only once."""
    return {name: tf.TensorSpec([None, *x.shape], x.dtype) for name, x in program.inputs.items()}


def traced(program: Program, xla: bool = False) -> Any:
    return tf.function(
        program.function, input_signature=[specs(program)], jit_compile=xla, autograph=False
    )


def remembered(program: Program, identity: str) -> Callable[[Row], Row]:
    """The program's plain graph, from an earlier run if one had the same `identity`."""
    handles = [variable.value.handle for variable in program.variables]
    path = cache_entry("traces", identity, tf.__version__, keras.__version__)
    with contextlib.suppress(OSError, DecodeError, IndexError, tf.errors.OpError):
        functions = tf.compat.v1.GraphDef.FromString(path.read_bytes()).library.function
        notes = functions[-1].attr
        captured = [handles[place] for place in notes["_variables"].list.i]
        outputs = [name.decode() for name in notes["_outputs"].list.s]
        return functools.partial(_call, define_functions(functions), captured, outputs)
    concrete = traced(program).get_concrete_function()
    with contextlib.suppress(OSError, KeyError):  # KeyError: it captures more than variables.
        write_atomically(path, _serialised(concrete, handles, path.name))
        by_age = sorted(path.parent.glob("[!.]*"), key=lambda x: -x.stat().st_mtime)
        for old in by_age[_MOST_KEPT:]:
            old.unlink()
    return concrete


def _serialised(concrete: Any, handles: list[Any], key: str) -> bytes:
    """The functions that the trace calls, then its own, which lists its variables and outputs."""
    places = {id(handle): place for place, handle in enumerate(handles)}
    library = concrete.graph.as_graph_def().library
    library.function.append(concrete.function_def)
    notes = library.function[-1].attr
    notes["_variables"].list.i[:] = [places[id(handle)] for handle in concrete.captured_inputs]
    notes["_outputs"].list.s[:] = [name.encode() for name in sorted(concrete.structured_outputs)]
    # Names are numbered within a process, so another's would clash with them.
    for function in library.function:
        function.signature.name += key
        for value in (value for node in function.node_def for value in node.attr.values()):
            for called in [value.func] if value.HasField("func") else value.list.func:
                called.name += key
    return tf.compat.v1.GraphDef(library=library).SerializeToString()


def _call(function: Callable, captured: list[Any], outputs: list[str], batch: Row) -> Row:
    results = function([*map(tf.constant, tf.nest.flatten(batch)), *captured])
    return dict(zip(outputs, results, strict=True))
