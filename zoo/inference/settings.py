"""Everything that a caller may set on a translator."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.validation import bounded, check_fields, one_of


@dataclass(frozen=True)
class RunOptions:
    """The options that concern the text and the machine, not the search."""

    prefix: str = ""
    engine: str = one_of("auto", "xla", "graph")
    batch_size: int = bounded(32, 1, 4096)
    progress: bool = False

    def __post_init__(self) -> None:
        check_fields(self)


def override(
    run: RunOptions, decoding: DecodingOptions, changes: dict[str, Any], beam: str
) -> tuple[RunOptions, DecodingOptions]:
    """Hands each keyword to the options that it belongs to. None changes nothing."""
    run_names = [field.name for field in dataclasses.fields(run)]
    known = run_names + [field.name for field in dataclasses.fields(decoding)]
    for name in changes.keys() - known:
        raise ZooError(f"unknown option {name!r}; the options are {', '.join(known)}")
    given = {name: value for name, value in changes.items() if value is not None}
    for_run = {name: given.pop(name) for name in run_names if name in given}
    return dataclasses.replace(run, **for_run), decoding.override(beam, **given)
