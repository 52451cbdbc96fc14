"""`--import`: runs a user's module, so that its blocks are registered before a model loads."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from zoo._core.errors import ZooError

HELP = "a module or .py file of yours that registers the model's blocks; may be given many times"


def import_modules(names: Iterable[str]) -> None:
    """Imports each module or file. An error inside one keeps its traceback, for its author."""
    for given in names:
        path = Path(given).expanduser()
        is_file = given.endswith(".py")
        name, folder = (path.stem, path.parent.resolve()) if is_file else (given, Path.cwd())
        is_valid = path.is_file() if is_file else all(map(str.isidentifier, name.split(".")))
        if not is_valid:
            raise ZooError(f"--import {given}: there is no such file or module")
        from zoo._core import import_keras  # noqa: F401

        sys.path.append(str(folder))  # Last, so that no file there hides an installed package.
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise ZooError(f"--import {given}: there is no module {error.name}") from None
        if is_file and Path(module.__file__ or "").resolve() != path.resolve():
            raise ZooError(f"--import {given}: another module is called {name}; rename yours")
