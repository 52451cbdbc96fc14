"""`--import`: runs a user's module, so that its blocks are registered before a model loads."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from zoo._core.errors import ZooError

HELP = "a module or .py file of yours that registers the model's blocks; may be given many times"


def import_modules(names: Iterable[str]) -> None:
    """A fault inside the module keeps its traceback, which its author needs."""
    for given in names:
        path, is_file = Path(given).expanduser(), given.endswith(".py")
        name, folder = (path.stem, path.parent.resolve()) if is_file else (given, Path.cwd())
        if not (path.is_file() if is_file else all(map(str.isidentifier, name.split(".")))):
            raise ZooError(f"--import {given}: there is no such file or module")
        from zoo._core import import_keras  # noqa: F401

        sys.path.append(str(folder))  # Last, so that no file there hides an installed package.
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise ZooError(f"--import {given}: there is no module {error.name}") from None
        if is_file and Path(module.__file__ or "").resolve() != path.resolve():
            raise ZooError(f"--import {given}: another module is called {name}; rename yours")
