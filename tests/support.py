"""Helpers that several test files use."""

import os
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from zoo.models import ModelConfig, Seq2Seq

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("ZOO_TEST_DATA", ROOT.parent / "shared"))
FORMATS = ROOT / "tests/pretrained/formats"
SOUND = (np.sin(np.arange(16_000) ** 1.3 / 30) * np.hanning(16_000), 16_000)

# The columns of the options table in docs/architecture.md.
FAMILIES = {
    "paper": {"norm_first": False},
    "bundled": {},
    "whisper": {"activation": "gelu", "positions": "learned", "scale_embedding": False},
    "flan_t5": {
        "norm": "rms",
        "use_bias": False,
        "score": "dot",
        "head_dim": 6,
        "activation": "gelu_tanh",
        "gated": True,
        "positions": "relative",
        "scale_embedding": False,
        "tie_output": False,
        "begin_id": 0,
    },
    "bart": {
        "norm_first": False,
        "activation": "gelu",
        "positions": "learned",
        "embedding_norm": True,
        "scale_embedding": False,
        "output_bias": True,
    },
    "additive": {"score": "additive"},
}


def missing(what):
    """Skips a test that needs what is not here, except in CI, which must have it."""
    stop = pytest.fail if os.environ.get("ZOO_REQUIRE_TEST_DATA") else pytest.skip
    stop(f"needs {what} (see docs/contributing.md)")


def shared(path):
    """A file of public data that the repository does not carry."""
    if not (SHARED / path).exists():
        missing(f"{path} under $ZOO_TEST_DATA")
    return SHARED / path


def lines(path):
    return shared(path).read_text("utf-8").removesuffix("\n").split("\n")


def reference_outputs(name):
    """Multi30k's test sources and a model's outputs. Lines with "#" or a digit are left out, since
    the reference may lose those, and we search again for them."""
    sides = lines("data/multi30k/raw/test2016.en"), lines(f"checkpoints/{name}.test2016.de")
    is_kept = [not re.search(r"[#\d]", source) for source in sides[0]]
    return ([x for x, kept in zip(side, is_kept, strict=True) if kept] for side in sides)


def toy_model(seed=0, blocks=None, **fields):
    keras.utils.set_random_seed(seed)
    sizes = {"vocabulary_size": 12, "hidden_dim": 16, "intermediate_dim": 32, "num_heads": 2}
    depths = {"num_encoder_layers": 1, "num_decoder_layers": 2, "max_length": 32, "dropout": 0.0}
    return Seq2Seq(ModelConfig(**(sizes | depths | fields)), **(blocks or {}))


def toy_ids(rows, length, seed=0):
    """Rows of 1 to length - 1 random tokens, then the end token, then padding."""
    random = np.random.default_rng(seed)
    ids = random.integers(5, 12, (rows, length))
    ends = random.integers(1, length, (rows, 1))
    positions = np.arange(length)
    return np.select([positions < ends, positions == ends], [ids, 2], 0).astype("int32")


def python(*arguments, stdin=None, cwd=ROOT, **environment):
    """Runs a new Python process."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | environment,
        check=False,
    )


def recipe(script, *flags):
    """Runs it on JAX in a new process, where a tiny model is shallow. It must succeed."""
    result = python("-m", "tests.shallow", script, *flags, KERAS_BACKEND="jax")
    assert result.returncode == 0, result.stderr
    return result
