"""Everything that differs between the TensorFlow and JAX backends."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import keras
import numpy as np
from keras import ops, tree

from zoo._core import private_apis
from zoo._core.errors import ZooError

Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[Any, ...]
State = TypeVar("State")


ON_TENSORFLOW = keras.backend.backend() == "tensorflow"

if ON_TENSORFLOW:
    import tensorflow as tf
elif keras.backend.backend() == "jax":
    import jax


def resolve_mask(explicit: Tensor | None, inputs: Tensor) -> Tensor | None:
    """Returns the mask that the caller gave, or else the one that Keras attached to `inputs`."""
    mask = private_apis.attached_mask(inputs) if explicit is None else explicit
    return None if mask is None else ops.cast(mask, "bool")


def softmax(values: Tensor) -> Tensor:
    """Takes the softmax of the last axis. `ops.softmax` would warn if that has length 1."""
    return (tf if ON_TENSORFLOW else jax).nn.softmax(values, axis=-1)


def argmax(values: Tensor) -> Tensor:
    """Takes the argmax of the last axis. TensorFlow's `ops.argmax` spends passes on -0 and +0."""
    if ON_TENSORFLOW:
        return tf.argmax(values, axis=-1, output_type="int32")
    return ops.argmax(values, axis=-1)


def dot_rows(left: Tensor, right: Tensor) -> Tensor:
    """`left @ rightᵀ`. On TensorFlow even `ops.einsum` would make a transposed copy of `right`."""
    if ON_TENSORFLOW:
        return tf.matmul(left, right, transpose_b=True)
    return ops.matmul(left, ops.swapaxes(right, -1, -2))


def take_rows(values: Tensor, indices: Tensor) -> Tensor:
    """`values[indices]`. On TensorFlow `ops.take` adds ops to allow for negative indices."""
    return tf.gather(values, indices) if ON_TENSORFLOW else values[indices]


def gather_rows(values: Tensor, indices: Tensor, axis: int = 1) -> Tensor:
    """Gathers, for each row b, the entries `indices[b]` of `values[b]` along `axis`."""
    if ON_TENSORFLOW:
        return tf.gather(values, indices, axis=axis, batch_dims=1)
    before = (slice(None),) * (axis - 1)
    return jax.vmap(lambda row, places: row[(*before, places)])(values, indices)


def is_compiling_with_xla() -> bool:
    """Whether XLA compiles this code. XLA needs static sizes; plain graphs lack XLA-only ops."""
    return not ON_TENSORFLOW or private_apis.in_xla_function()


def shapes_can_change(rows: Tensor) -> bool:
    """Whether a loop's tensors may shrink and grow: in a plain graph, traced for any batch size."""
    return not is_compiling_with_xla() and rows.shape[0] is None


def true_indices(mask: Tensor) -> Tensor:
    """Returns where a vector is true, in any order. Call it only if `shapes_can_change`."""
    return tf.cast(tf.where(mask)[:, 0], "int32")


def smaller(size: Any, limit: Any) -> Any:
    """Returns the minimum, as a Python int if both are, so that it can serve as a shape."""
    are_ints = isinstance(size, int) and isinstance(limit, int)
    return min(size, limit) if are_ints else ops.minimum(size, limit)


def accumulate(
    update: Callable[[Tensor, Tensor], Tensor], initial: Tensor, inputs: Tensor
) -> Tensor:
    """Scans `state = update(state, x)` along axis 0 of `inputs`, and stacks the states."""
    if ON_TENSORFLOW:
        return tf.scan(
            lambda state, x: tf.ensure_shape(update(state, x), initial.shape), inputs, initial
        )
    return ops.scan(lambda state, x: (update(state, x),) * 2, initial, inputs)[1]


def cumulative_logsumexp(values: Tensor) -> Tensor:
    """Returns the running log-sum-exp along axis 1."""
    if ON_TENSORFLOW:
        return tf.math.cumulative_logsumexp(values, axis=1)
    return jax.lax.cumlogsumexp(values, axis=1)


def while_loop(
    keep_going: Callable[[State], Tensor], advance: Callable[[State], State], state: State
) -> State:
    """Runs a compiled loop over one nested state, which must keep its static shapes."""

    def body(before: State) -> tuple[State]:
        after = advance(before)
        if ON_TENSORFLOW:
            # Shape inference loses known sizes in a trace that also has unknown ones.
            after = tree.map_structure(
                lambda x, like: tf.ensure_shape(x, like.shape), after, before
            )
        return (after,)

    return ops.while_loop(keep_going, body, (state,))[0]


def call_python(function: Callable[..., None], *values: Tensor) -> None:
    """Calls `function` on NumPy `values` from inside a graph. TensorFlow's XLA cannot do this."""
    if ON_TENSORFLOW:
        tf.numpy_function(function, values, [])
    else:
        jax.debug.callback(function, *values, ordered=True)


def with_gradient(function: Callable[[Tensor], Tensor], at: Tensor) -> tuple[Tensor, Tensor]:
    """Returns `function(at)`, and the gradient of its sum with respect to `at`."""
    if not ON_TENSORFLOW:
        result, pull_back = jax.vjp(function, at)
        return result, pull_back(ops.ones_like(result))[0]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(at)
        result = function(at)
    return result, tape.gradient(result, at)


def compile_function(
    function: Callable[..., Any], variables: Sequence[keras.Variable], xla: bool
) -> Callable[..., Any]:
    """Compiles a function of arrays, which reads `variables` as they are at each call.

    XLA compiles again for each new shape. JAX has no other engine, so it ignores `xla`.
    """
    if ON_TENSORFLOW:
        traced = tf.function(function, jit_compile=xla, autograph=False)

        def run(*arrays: Any) -> Any:
            # Sizes are left unknown so that Python traces only once.
            return traced.get_concrete_function(*_unsized_specs(arrays))(*arrays)

    else:

        @jax.jit
        def stateless(values: list[Tensor], *arrays: Any) -> Any:
            # Variables that `jit` captured would become constants, and go stale in training.
            with keras.StatelessScope(state_mapping=list(zip(variables, values, strict=True))):
                return function(*arrays)

        def run(*arrays: Any) -> Any:
            return stateless([variable.value for variable in variables], *arrays)

    return lambda *arrays: tree.map_structure(np.asarray, run(*arrays))


def has_value(tensor: Tensor) -> bool:
    """Whether a tensor is concrete, and not a placeholder of a trace or a functional model."""
    if isinstance(tensor, np.ndarray):
        return True
    if ON_TENSORFLOW:
        return isinstance(tensor, tf.Tensor) and not tf.is_symbolic_tensor(tensor)
    return isinstance(tensor, jax.Array) and not isinstance(tensor, jax.core.Tracer)


def local_value(tensor: Tensor) -> np.ndarray:
    """Converts a tensor to NumPy. If it is sharded over machines, returns this machine's rows."""
    if getattr(tensor, "is_fully_addressable", True):
        return np.asarray(tensor)
    return np.concatenate([np.asarray(shard.data) for shard in tensor.addressable_shards])


def checked_step(
    step: Callable[..., Any],
    select: Callable[[Any], dict[str, Tensor]],
    check: Callable[[dict[str, np.ndarray]], None],
) -> Callable[..., Any]:
    """Wraps a step of `fit` so that `check` first sees the tensors that `select` picks.

    `check` runs in Python, outside XLA, and raises `ZooError` before any weight has changed. In a
    TensorFlow graph that error becomes a failed assertion, which `unwrap_check_errors` undoes.
    """

    def check_now(data: Any) -> None:
        check({name: local_value(part) for name, part in select(data).items()})

    def on_jax(state: Any, data: Any) -> Any:
        check_now(data)
        return step(state, data)

    def assertion(data: Any) -> Any:
        parts = select(data)
        names = list(parts)

        def error_message(*arrays: np.ndarray) -> bytes:
            try:
                check(dict(zip(names, arrays, strict=True)))
            except ZooError as error:
                return f"<ZooError>{error}</ZooError>".encode()
            return b""

        message = tf.numpy_function(error_message, list(parts.values()), tf.string)
        message = tf.ensure_shape(message, ())
        return tf.debugging.Assert(tf.equal(message, ""), [message])

    def on_tensorflow(data: Any) -> Any:
        per_replica = tf.distribute.get_strategy().experimental_local_results(data)
        if tf.executing_eagerly():
            for replica_data in per_replica:
                check_now(replica_data)
            return step(data)
        with tf.control_dependencies([assertion(replica_data) for replica_data in per_replica]):
            return step(data)

    return on_tensorflow if ON_TENSORFLOW else on_jax


def unwrap_check_errors(steps: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a TensorFlow graph of `checked_step`s to raise a failed check as its `ZooError`."""

    def run(*arguments: Any) -> Any:
        try:
            return steps(*arguments)
        except tf.errors.InvalidArgumentError as error:
            if match := re.search("<ZooError>(.*?)</ZooError>", error.message):
                # TensorFlow escapes the quotation marks in an assertion's text.
                raise ZooError(match[1].replace("\\", "")) from None
            raise

    return run


def fit_inputs(batch: Callable[[int], dict[str, Any]]) -> Callable[[range], Any]:
    """Returns a function that turns a range of batch numbers into an input for `fit`.

    Given a generator, `fit` would fix the shapes from its first two batches, and might drop some.
    """
    if not ON_TENSORFLOW:
        return lambda numbers: _NumberedBatches(batch, numbers)
    # One dataset serves every call: under a strategy, each new one would have the step traced anew.
    current: list[int] = []
    specs = _unsized_specs(batch(0))

    def make(number: Tensor) -> Any:
        dtypes = [spec.dtype for spec in tf.nest.flatten(specs)]
        flat = tf.numpy_function(lambda n: tf.nest.flatten(batch(int(n))), [number], dtypes)
        tensors = tf.nest.pack_sequence_as(specs, flat)
        return tf.nest.map_structure(lambda x, spec: tf.ensure_shape(x, spec.shape), tensors, specs)

    def chosen(_: Tensor) -> Any:
        numbers = tf.numpy_function(lambda: np.array(current, "int64"), [], tf.int64)
        return tf.data.Dataset.from_tensor_slices(tf.reshape(numbers, [-1]))

    # Not `from_generator`, which makes malloc hand back freed memory at once, and slows each step.
    dataset = tf.data.Dataset.range(1).flat_map(chosen).map(make).prefetch(2)
    if tf.distribute.has_strategy():
        dataset = tf.distribute.get_strategy().experimental_distribute_dataset(dataset)

    def select(numbers: range) -> Any:
        current[:] = numbers
        return dataset

    return select


class _NumberedBatches(keras.utils.PyDataset):
    def __init__(self, batch: Callable[[int], dict[str, Any]], numbers: range) -> None:
        super().__init__()
        self.batch = batch
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> tuple[dict[str, Any]]:
        return (self.batch(self.numbers[index]),)


def gpu_capability() -> int | None:
    """The first GPU's major compute capability (0 if it names none), or None without a GPU."""
    if ON_TENSORFLOW:
        gpus = tf.config.list_physical_devices("GPU")
        if not gpus:
            return None
        return tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", [0])[0]
    device = jax.devices()[0]
    if device.platform != "gpu":
        return None
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return int(major) if major.isdigit() else 0


def _unsized_specs(arrays: Any) -> Any:
    return tree.map_structure(lambda x: tf.TensorSpec([None] * x.ndim, x.dtype), arrays)
