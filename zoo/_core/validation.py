"""Checks on values that come from users and from a model's JSON files."""

import dataclasses
import json
import math
import numbers
import re
import typing
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError, first_line

_TYPES = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
}


def bounded(default: Any, low: float, high: float = math.inf) -> Any:
    """Declares a dataclass field that must lie between `low` and `high`, both included."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def one_of(default: str, *others: str) -> Any:
    """Declares a dataclass field that must be one of these strings. The first is the default."""
    return dataclasses.field(default=default, metadata={"choices": (default, *others)})


def check_fields(record: Any) -> None:
    """Raises `ZooError` for the first field of the wrong type, out of range or not a choice."""
    for field in dataclasses.fields(record):
        if field.type is Any:
            continue
        value = getattr(record, field.name)
        declared, *optional = typing.get_args(field.type) or (field.type,)
        if value is None and optional:
            continue
        kind, description = _TYPES[declared]
        if not isinstance(value, kind):
            raise ZooError(f"{field.name} must be {description}, not {value!r}")
        if declared is str:
            check_text(value, field.name)
        if "range" in field.metadata:
            low, high = field.metadata["range"]
            if not low <= value <= high:
                bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
                raise ZooError(f"{field.name} must be {bounds}, not {value}")
        if "choices" in field.metadata and value not in field.metadata["choices"]:
            choices = ", ".join(field.metadata["choices"])
            raise ZooError(f"{field.name} must be one of {choices}, not {value!r}")


def check_names(kind: type[Any], values: Mapping[str, Any]) -> None:
    """Raises `ZooError` unless the keys of `values` suit the fields of the dataclass `kind`."""
    for field in dataclasses.fields(kind):
        if field.default is dataclasses.MISSING and field.name not in values:
            raise ZooError(f"{field.name} is missing")
    known = [field.name for field in dataclasses.fields(kind)]
    for name in values:
        if name not in known:
            raise ZooError(f"unknown option {name!r}; the options are {', '.join(known)}")


def check_text(text: Any, name: str) -> None:
    """Raises `ZooError` unless `text` is a string that UTF-8 can encode, as tokenizers need."""
    if not isinstance(text, str):
        raise ZooError(f"{name} must be text, not {text!r:.40}")
    if re.search("[\ud800-\udfff]", text):
        raise ZooError(f"{name} is not valid UTF-8")


def record(kind: type[Any], values: Mapping[str, Any]) -> Any:
    """Builds the dataclass `kind` from untrusted `values`, after checking their names."""
    check_names(kind, values)
    return kind(**values)


def check_names_match(wanted: Set[str], present: Set[str]) -> None:
    for problem, names in (("missing", wanted - present), ("unused", present - wanted)):
        if names:
            raise ZooError(f"{len(names)} weights are {problem}, such as {min(names)}")


def checked_weight(
    name: str, stored: Any, shape: tuple[int, ...], dtype: str = "float32"
) -> np.ndarray:
    array = np.asarray(stored, dtype)
    if array.shape != shape:
        raise ZooError(f"weight {name} has shape {array.shape}, not {shape}")
    if not np.isfinite(array).all():
        raise ZooError(f"weight {name} holds NaN or infinity")
    return array


class Fields(NamedTuple):
    """A JSON object with type-checked access, whose errors name its `file`."""

    values: dict[str, Any]
    file: str

    @classmethod
    def parse(cls, content: bytes, file: str) -> "Fields":
        try:
            values = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise ZooError(f"{file} is not valid JSON ({first_line(error)})") from None
        if not isinstance(values, dict):
            raise ZooError(f"{file} is not a JSON object")
        return cls(values, file)

    def need(self, name: str, kind: Any = int) -> Any:
        """Returns a required value of type `kind`, which may be nested, like `list[list[int]]`."""
        if name not in self.values:
            raise ZooError(f"{self.file} lacks {name!r}")
        if not _has_type(self.values[name], kind):
            raise ZooError(f"{name} in {self.file} cannot be {self.values[name]!r:.40}")
        return self.values[name]

    def get(self, name: str, default: Any, kind: Any = None) -> Any:
        """Returns a value of type `kind` (by default, the default's). Null counts as missing."""
        return default if self.values.get(name) is None else self.need(name, kind or type(default))

    def section(self, name: str) -> "Fields":
        return Fields(self.get(name, {}), self.file)


def _has_type(value: Any, kind: Any) -> bool:
    if (container := typing.get_origin(kind)) in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, container) and all(_has_type(x, kind.__args__[-1]) for x in items)
    return isinstance(value, int | float if kind is float else kind)
