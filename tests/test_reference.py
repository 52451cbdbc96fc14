"""The API reference is built from the docstrings, so each must say what its arguments are."""

import dataclasses
import importlib
import inspect
import re

import pytest

PACKAGES = ["", ".data", ".decoding", ".explain", ".export", ".inference", ".layers", ".models"]
PACKAGES += [".training", ".training.recipe"]
# Keras's own protocols, which its documentation covers. A layer's class describes its `call`.
INHERITED = {
    *("build", "get_config", "from_config", "compute_mask", "compute_output_shape"),
    *("compute_output_spec", "get_compile_config", "compile_from_config", "compute_metrics"),
}
USUAL = {"self", "cls", "training", "args", "kwargs"}


def ours(kind):
    return [parent for parent in kind.__mro__ if parent.__module__.startswith("zoo")]


def unexplained(function, text):
    names = set(inspect.signature(function).parameters) - USUAL
    return sorted(name for name in names if not re.search(rf"\b{name}\b", text))


def gaps(name, value):
    if not (value.__doc__ or "").strip() or value.__doc__.startswith(f"{value.__name__}("):
        yield f"{name} has no docstring"
    elif not inspect.isclass(value):
        yield from (f"{name}({x})" for x in unexplained(value, value.__doc__))
    if not inspect.isclass(value):
        return
    about = " ".join(parent.__doc__ or "" for parent in ours(value))
    is_record = dataclasses.is_dataclass(value) or issubclass(value, tuple)
    if is_record or any("__init__" in vars(parent) for parent in ours(value)):
        maker = value if is_record else value.__init__
        yield from (f"{name}({x})" for x in unexplained(maker, about))
    for key in sorted({key for parent in ours(value) for key in vars(parent)} - INHERITED):
        member = getattr(value, key, None)
        is_public = key == "__call__" or not key.startswith("_")
        if is_public and (inspect.isfunction(member) or inspect.ismethod(member)):
            text = (
                f"{member.__doc__ or ''} {about * (key == 'call')}"
                if key == "call"
                else inspect.getdoc(member)
            )
            if not text:
                yield f"{name}.{key} has no docstring"
            else:
                yield from (f"{name}.{key}({x})" for x in unexplained(member, text))
            if key == "call" and not re.search(r"`\(?\w* ?\[", text):
                yield f"{name} gives no shapes"


@pytest.mark.parametrize("path", PACKAGES, ids=lambda x: f"zoo{x}")
def test_every_public_name_explains_its_arguments(path):
    package = importlib.import_module(f"zoo{path}")
    values = {name: getattr(package, name) for name in package.__all__}
    found = [x for name, value in values.items() if callable(value) for x in gaps(name, value)]
    assert not found, "\n".join(found)


def test_a_missing_argument_is_found():
    def pad(rows, width):
        """Pads the `rows`."""

    assert list(gaps("pad", pad)) == ["pad(width)"]
