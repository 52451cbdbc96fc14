"""Train a model with a recipe; `zoo train RECIPE --help` lists the recipe's flags."""

import argparse
import runpy
import sys
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a checkout has them beside it.
_RECIPES = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recipes = sorted(path.stem for path in _RECIPES.glob("[a-z]*.py"))
    parser.add_argument("recipe", choices=recipes, help="the training recipe to run")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="flags to pass to the recipe")


def run(arguments: argparse.Namespace) -> None:
    script = str(_RECIPES / f"{arguments.recipe}.py")
    sys.argv = [script, *arguments.flags]
    runpy.run_path(script, run_name="__main__")
