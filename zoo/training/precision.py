"""The precision that a run trains in."""

import logging

import keras

from zoo import backend, distribution

logger = logging.getLogger(__name__)


def choose_precision(precision: str = "auto", pretrained: bool = False) -> None:
    """Sets Keras's dtype policy for the models built next. `"auto"` is mixed on a GPU."""
    capability = backend.gpu_capability()
    if precision == "auto" and capability is not None and capability >= 8:
        precision = "mixed_bfloat16"
    elif precision == "auto":
        # Older GPUs have only float16, in which T5's activations overflow.
        precision = "float32" if capability is None or pretrained else "mixed_float16"
    keras.config.set_dtype_policy(precision)
    devices = f"{distribution.replicas()} {'CPU' if capability is None else 'GPU'} device(s)"
    logger.info(f"Training with {keras.backend.backend()} on {devices}, in {precision}")
