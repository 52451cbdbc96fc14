"""Sequence-to-sequence layers, models, search and export for Keras 3.

Start with `zoo.load`, which opens a trained model: see `help(zoo.load)`. In a shell, `zoo list`
names the models and `zoo --help` the commands. Import any of these packages and call `help()` on
it, or on a name in it, for arguments, shapes and examples:

    zoo.inference   what `zoo.load` returns: translators, transcribers and their results
    zoo.layers      attention, Transformer blocks and position encodings
    zoo.models      whole networks, such as `Seq2Seq`
    zoo.decoding    greedy search, beam search, sampling, and their options
    zoo.data        file readers, tokenizers and batches
    zoo.training    training, fine-tuning, distillation and evaluation
    zoo.explain     attention maps, saliency maps and word alignments
    zoo.export      exports for LiteRT, TF Serving and transformers

Example:
    >>> import zoo
    >>> zoo.load("multi30k-en-de")("A dog runs.")
    'Ein Hund rennt.'
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from zoo._core.errors import ZooError

if TYPE_CHECKING:
    from zoo import decoding, explain, layers, models
    from zoo.loading import load

__all__ = ["ZooError", "decoding", "explain", "layers", "load", "models"]

# TensorFlow reads this once, on import. Its failures still arrive as Python exceptions.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def __getattr__(name: str) -> Any:
    # Importing Keras takes seconds, which `zoo --help` should not pay.
    if name == "load":
        return importlib.import_module("zoo.loading").load
    if name in __all__:
        return importlib.import_module(f"zoo.{name}")
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")


if "keras" in sys.modules:
    # Keras is loaded already, so register our classes for `keras.saving.load_model`.
    importlib.import_module("zoo.models")
