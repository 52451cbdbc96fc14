"""Chooses the floating-point precision of a run."""

import logging
import os
import subprocess

import keras

from zoo._core import backend, distribution

logger = logging.getLogger(__name__)


def choose_precision(precision: str = "auto", pretrained: bool = False) -> None:
    """Sets Keras's dtype policy for the models built next.

    Args:
        precision: a policy's name, or `"auto"`, which means mixed precision on a GPU.
        pretrained: whether the model has weights that may overflow in float16.

    Example:
        >>> from zoo import training
        >>> training.choose_precision("mixed_bfloat16")  # before you build the model
    """
    capability = backend.gpu_capability()
    if precision == "auto" and capability is not None and capability >= 8:
        precision = "mixed_bfloat16"
    elif precision == "auto":
        # Older GPUs have only float16, in which T5's activations overflow.
        precision = "float32" if capability is None or pretrained else "mixed_float16"
    keras.config.set_dtype_policy(precision)
    devices = f"{distribution.replicas()} {'CPU' if capability is None else 'GPU'} device(s)"
    logger.info(f"Training with {keras.backend.backend()} on {devices}, in {precision}")
    if capability is None and _has_gpu():
        extra = "gpu" if backend.ON_TENSORFLOW else "jax-gpu"
        logger.warning(f"this machine's GPU goes unused; install seq2seq-zoo[{extra}]")


def _has_gpu() -> bool:
    """Whether `nvidia-smi` lists a GPU. It is False if the user has hidden the GPUs."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or os.environ.get("JAX_PLATFORMS") == "cpu":
        return False
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listing.stdout.startswith(b"GPU")
