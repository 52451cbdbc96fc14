"""The published models that load into our blocks. Each has one module, with a `FAMILY` in it."""

import importlib

from zoo.pretrained.families.base import Family

# Each name is both a module here and the `model_type` in that family's `config.json`.
NAMES = (
    "t5",
    "whisper",
    "bart",
    "marian",
    "m2m_100",
    "mbart",
    "mt5",
    "wav2vec2",
    "gpt2",
    "llama",
    "detr",
)


def family(name: str) -> Family:
    return importlib.import_module(f"{__name__}.{name}").FAMILY
