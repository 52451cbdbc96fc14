"""Training on many devices: `MirroredStrategy` on TensorFlow, `keras.distribution` on JAX.

Every worker takes the same steps and makes the same choices; only the first writes.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import tree

from zoo._core.backend import ON_TENSORFLOW
from zoo._core.errors import ZooError
from zoo._core.private_apis import SumsBeforeClipping

if ON_TENSORFLOW:
    import tensorflow as tf
else:
    import jax
    from jax.experimental import multihost_utils

# In a mirrored batch, this key holds the weight of each replica's loss.
REPLICA_SHARE = "replica_share"


def use_all_devices(coordinator: str | None = None, num_workers: int = 1, worker: int = 0) -> None:
    """Splits each batch over every device. Call it before anything makes a tensor.

    Several machines also need the first one's `HOST:PORT` as `coordinator`.
    """
    if ON_TENSORFLOW and num_workers > 1:
        raise ZooError(
            "several machines need KERAS_BACKEND=jax: Keras's fit fails under TensorFlow's "
            "MultiWorkerMirroredStrategy"
        )
    if ON_TENSORFLOW:
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        if len(devices) > 1:
            tf.distribute.experimental_set_strategy(tf.distribute.MirroredStrategy(devices))
        return
    if num_workers > 1:
        jax.distributed.initialize(coordinator, num_workers, worker)
    keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))


def is_mirrored() -> bool:
    return ON_TENSORFLOW and tf.distribute.has_strategy()


def replicas() -> int:
    if ON_TENSORFLOW:
        return tf.distribute.get_strategy().num_replicas_in_sync
    return jax.device_count() if keras.distribution.distribution() else 1


def is_first_worker() -> bool:
    return ON_TENSORFLOW or jax.process_index() == 0


def all_gather(value: int) -> list[int]:
    """Waits for all workers, and returns the `value` of each."""
    if ON_TENSORFLOW or jax.process_count() == 1:
        return [value]
    return multihost_utils.process_allgather(np.int32(value)).tolist()


def make_batch_sharder(pad_id: int) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Returns a function that pads a batch with empty rows until it divides among the devices, and
    keeps this worker's rows. Call this on the main thread: data threads see no strategy."""
    count = replicas()
    workers, worker = (1, 0) if ON_TENSORFLOW else (jax.process_count(), jax.process_index())

    def share(array: np.ndarray) -> np.ndarray:
        filler = pad_id if array.ndim == 2 and array.dtype.kind == "i" else 0
        padding = np.full((-len(array) % count, *array.shape[1:]), filler, array.dtype)
        return np.split(np.concatenate([array, padding]), workers)[worker]

    def shard_batch(batch: dict[str, Any]) -> dict[str, Any]:
        if count == 1:
            return batch
        shard = tree.map_structure(share, batch)
        if ON_TENSORFLOW:
            # Replicas' losses are averaged, so each must count by its share of the tokens.
            tokens = np.sum(shard["target"].reshape(count, -1) != pad_id, axis=1)
            shares = np.repeat(tokens / tokens.mean(), len(shard["target"]) // count)
            shard[REPLICA_SHARE] = shares.astype("float32")
        return shard

    return shard_batch


def compiled_in_replica(
    function: Callable[..., Any], *constants: Any, xla: bool
) -> Callable[..., Any]:
    """Binds `constants` to `function`, and inside a mirrored replica compiles it if `xla`. XLA
    cannot compile the whole mirrored step, which communicates between devices."""
    bound = functools.partial(function, *constants)
    if xla and _in_replica():
        return tf.function(bound, jit_compile=True, autograph=False)
    return bound


class AdamW(SumsBeforeClipping, keras.optimizers.AdamW):
    """Clips the whole batch's gradient. Keras would clip each mirrored replica's part."""

    gets_sums = False

    def summed(self, grads: list[Any]) -> list[Any]:
        return grads if self.gets_sums else _all_reduce(grads)


class LossScaler(keras.optimizers.LossScaleOptimizer):
    """Skips a step that overflows on any mirrored replica. Keras would look only at the first."""

    def __init__(self, inner_optimizer: AdamW) -> None:
        super().__init__(inner_optimizer, name="loss_scale_optimizer")
        inner_optimizer.gets_sums = True

    def apply(self, grads: list[Any], trainable_variables: Any = None) -> None:
        super().apply(_all_reduce(list(grads)), trainable_variables)


def _all_reduce(grads: list[Any]) -> list[Any]:
    if not _in_replica():
        return grads
    dense = [tf.convert_to_tensor(grad) for grad in grads if grad is not None]
    sums = iter(tf.distribute.get_replica_context().all_reduce("sum", dense))
    return [None if grad is None else next(sums) for grad in grads]


def _in_replica() -> bool:
    return is_mirrored() and not tf.distribute.in_cross_replica_context()
