"""The ops in which searches are written: Keras's, or inside `on_numpy`, NumPy's.

The same search code can thus be traced into a graph, compiled by XLA, or run eagerly around LiteRT.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

from zoo._core import numpy_ops
from zoo._core.lazy import lazy_import

Tensor: TypeAlias = Any

_ON_NUMPY = ContextVar("on_numpy", default=False)


class _Dispatcher:
    def __init__(self, for_keras: str) -> None:
        self._for_keras = lazy_import(for_keras)

    def __getattr__(self, name: str) -> Any:
        return getattr(numpy_ops if _ON_NUMPY.get() else self._for_keras, name)


ops: Any = _Dispatcher("keras.ops")
tree: Any = _Dispatcher("keras.tree")
backend: Any = _Dispatcher("zoo._core.backend")


@contextlib.contextmanager
def on_numpy() -> Iterator[None]:
    token = _ON_NUMPY.set(True)
    try:
        yield
    finally:
        _ON_NUMPY.reset(token)
