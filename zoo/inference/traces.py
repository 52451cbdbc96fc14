"""Traces a program as a TensorFlow graph, for the Keras engine and for exports."""

from typing import Any

import tensorflow as tf

from zoo.decoding.program import Program


def specs(program: Program) -> dict[str, tf.TensorSpec]:
    """Returns the input signature. Batch size and length are unknown, so one trace serves all."""
    return {name: tf.TensorSpec([None, *x.shape], x.dtype) for name, x in program.inputs.items()}


def traced(program: Program, xla: bool = False) -> Any:
    return tf.function(
        program.function, input_signature=[specs(program)], jit_compile=xla, autograph=False
    )
