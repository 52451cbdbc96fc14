"""A JSON object from a model's files. A missing or mistyped value is the file's fault, not ours."""

import json
import typing
from typing import Any, NamedTuple

from zoo.errors import ZooError, first_line


class Fields(NamedTuple):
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
        """`kind` may be nested, as `list[list[int]]` is."""
        if name not in self.values:
            raise ZooError(f"{self.file} lacks {name!r}")
        if not _is(self.values[name], kind):
            raise ZooError(f"{name} in {self.file} cannot be {self.values[name]!r:.40}")
        return self.values[name]

    def get(self, name: str, default: Any, kind: Any = None) -> Any:
        """Of the default's kind, unless one is given. Null counts as missing."""
        return default if self.values.get(name) is None else self.need(name, kind or type(default))

    def section(self, name: str) -> "Fields":
        return Fields(self.get(name, {}), self.file)


def _is(value: Any, kind: Any) -> bool:
    if (container := typing.get_origin(kind)) in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, container) and all(_is(x, kind.__args__[-1]) for x in items)
    return isinstance(value, int | float if kind is float else kind)
