"""Runs a recipe in this process, with the flags of the manual's examples."""

import contextlib
import runpy
import shlex
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from absl import flags

from tests.support import ROOT
from tests.test_docs import blocks
from zoo import training
from zoo._core.user_modules import import_modules
from zoo.training.recipe.flags import define_import_flag

TRANSLATION = ROOT / "recipes/translation.py"
SHAPE = {"num_encoder_layers": 1, "num_decoder_layers": 1, "hidden_dim": 32, "intermediate_dim": 32}
SMALL = [f"--set={name}={value}" for name, value in SHAPE.items()]


def documented(page, word, line=0):
    """The words of a command in the first shell block of `page` that has the `word`."""
    block = next(x for x in blocks(ROOT / "docs" / page, "sh") if word in x)
    return shlex.split(block.replace("\\\n", " ").splitlines()[line])


@contextlib.contextmanager
def parsed(script, arguments):
    """Yields the recipe's `main`. absl's flags are global, so they are removed afterwards."""
    before = set(flags.FLAGS)
    try:
        main = runpy.run_path(str(script))["main"]
        define_import_flag()
        flags.FLAGS(["recipe", *map(str, arguments)])
        import_modules(flags.FLAGS["import"].value or ())
        yield main
    finally:
        for name in set(flags.FLAGS) - before:
            delattr(flags.FLAGS, name)


def prepared(*arguments, script=TRANSLATION):
    """What the recipe has made when it is about to train."""
    with (
        parsed(script, arguments) as main,
        mock.patch.object(training.recipe, "claim_folder"),
        mock.patch.object(training, "encode_text", wraps=training.encode_text) as encode,
        mock.patch.object(training, "train", side_effect=InterruptedError) as train,
        pytest.raises(InterruptedError),
    ):
        main()
    model, batches, _, validate, _ = train.call_args.args
    return SimpleNamespace(
        model=model,
        batches=batches,
        validate=validate,
        corpus=encode.call_args.args[1],
        flags=train.call_args.kwargs["flags"].splitlines(),
    )


def write_table(name, rows):
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), "utf-8")
