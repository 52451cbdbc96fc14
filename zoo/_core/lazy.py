"""Imports a package only when it is used: a LiteRT model then starts sooner, and needs fewer."""

import importlib
from typing import Any


class _Later:
    def __init__(self, package: str) -> None:
        self._package = package

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that look through a module must not import it.
            raise AttributeError(name)
        return getattr(importlib.import_module(self._package), name)


def lazy_import(package: str) -> Any:
    return _Later(package)
