"""The public surface is a promise: `surface.txt` may gain lines, but never lose or change one."""

import argparse
import importlib
import inspect
import runpy

from absl import flags

from tests.support import ROOT
from zoo import cli

PACKAGES = [
    "",
    ".data",
    ".decoding",
    ".explain",
    ".export",
    ".inference",
    ".layers",
    ".models",
    ".training",
    ".training.recipe",
]
# The manual teaches these by their modules' paths.
TAUGHT = {
    ".decoding.greedy": ["greedy_search", "sample"],
    ".decoding.loop": ["run_search"],
    ".decoding.options": ["IMPOSSIBLE", "DecodingOptions"],
    ".decoding.search": ["Constraints", "Hypotheses"],
    ".layers.base": ["Layer", "register"],
}


def parameters(name, function):
    """A line for each, so that a new keyword is a new line."""
    yield name
    for place, (key, x) in enumerate(inspect.signature(function).parameters.items()):
        if key not in ("self", "cls") and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD):
            order = "" if x.kind is x.KEYWORD_ONLY else f" at {place}"
            yield f"{name}({key}{'' if x.default is x.empty else '=...'}){order}"


def members(name, kind):
    yield from parameters(
        name,
        kind.__init__
        if hasattr(kind, "call")
        else kind.__new__
        if issubclass(kind, tuple)
        else kind.__init__,
    )
    ours = [parent for parent in kind.__mro__ if parent.__module__.startswith("zoo")]
    for key in {key for parent in ours for key in vars(parent)}:
        member = inspect.getattr_static(kind, key)
        if key.startswith("_") and key != "__call__":
            continue
        if inspect.isfunction(member) or isinstance(member, classmethod):
            yield from parameters(f"{name}.{key}", getattr(kind, key))
        elif isinstance(member, property):
            yield f"{name}.{key}"


def python_names():
    for path in (*PACKAGES, *TAUGHT):
        package = importlib.import_module(f"zoo{path}")
        for key in TAUGHT.get(path) or package.__all__:
            name, value = f"{package.__name__}.{key}", getattr(package, key)
            if inspect.isclass(value):
                yield from members(name, value)
            else:
                yield from parameters(name, value) if callable(value) else [name]


def command_flags():
    (verbs,) = (x for x in cli.make_parser()._actions if isinstance(x, argparse._SubParsersAction))
    for verb, parser in verbs.choices.items():
        yield from (f"zoo {verb} {x}" for x in parser._option_string_actions if x.startswith("--"))


def recipe_flags():
    for recipe in (ROOT / "recipes").glob("*.py"):
        before = set(flags.FLAGS)
        runpy.run_path(str(recipe))
        for name in set(flags.FLAGS) - before:
            delattr(flags.FLAGS, name)
            yield f"zoo train {recipe.stem} --{name}"


def surface():
    return sorted({*python_names(), *command_flags(), *recipe_flags()})


def test_the_public_surface_is_the_promised_one():
    promised, found = set((ROOT / "tests/surface.txt").read_text().splitlines()), set(surface())
    assert not promised - found, "programs may rely on these"
    assert not found - promised, "add these to surface.txt, if they are meant to be public"
