"""The kinds of model, and the one place where a model's kind is looked up.

A kind says how its models are stored, run, evaluated, explained and exported. Each is a module with
a `KIND` in it, and a line in `MODULES`. A kind imports other packages inside the methods that
use them, so that running a model on LiteRT imports no Keras.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zoo.kinds.base import Kind

# The keys are the values of `kind` in a model folder's config.
MODULES = {
    "text": "zoo.kinds.text",
    "audio": "zoo.kinds.speech",
    "features": "zoo.kinds.features",
    "classifier": "zoo.kinds.labels",
    "tagger": "zoo.kinds.labels",
    "detector": "zoo.kinds.detection",
}


def named(name: str) -> "Kind":
    return importlib.import_module(MODULES[name]).KIND
