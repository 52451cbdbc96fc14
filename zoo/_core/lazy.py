"""Lazy imports, with which a LiteRT model starts sooner and needs fewer packages installed."""

import importlib
from typing import Any


class _LazyModule:
    def __init__(self, package: str) -> None:
        self._package = package

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that look through a module must not import it.
            raise AttributeError(name)
        return getattr(importlib.import_module(self._package), name)


def lazy_import(package: str) -> Any:
    return _LazyModule(package)
