"""Everything that a caller may set on a translator or a transcriber, besides the search."""

import dataclasses
from dataclasses import dataclass
from typing import Any, TypeVar

from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.validation import bounded, check_fields, one_of


@dataclass(frozen=True)
class RunOptions:
    """How a job runs. None of this changes a result.

    Attributes:
        engine: `"xla"`, `"graph"` (no compiling to wait for), or `"auto"`: see `use_xla`.
        progress: show a progress bar on a terminal.
    """

    engine: str = one_of("auto", "xla", "graph")
    batch_size: int = bounded(32, 1, 4096)
    progress: bool = False

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class TextOptions(RunOptions):
    """`prefix` goes before each source, such as T5's `"summarize: "`."""

    prefix: str = ""


@dataclass(frozen=True)
class SpeechOptions(RunOptions):
    """All but the batch size are for Whisper.

    Attributes:
        language: a code such as `"fr"`; by default it is detected.
        task: `"translate"` writes English, whatever is spoken.
        timestamps: split even a short clip into timed segments.
        word_timestamps: time each word too.
    """

    batch_size: int = bounded(8, 1, 256)
    language: str | None = None
    task: str = one_of("transcribe", "translate")
    timestamps: bool = False
    word_timestamps: bool = False


Run = TypeVar("Run", bound=RunOptions)


def override(
    run: Run, decoding: DecodingOptions, changes: dict[str, Any], beam: str
) -> tuple[Run, DecodingOptions]:
    """Hands each keyword to the options that it belongs to. None changes nothing."""
    run_names = [field.name for field in dataclasses.fields(run)]
    known = run_names + [field.name for field in dataclasses.fields(decoding)]
    given = {name: value for name, value in changes.items() if value is not None}
    if given.get("engine") == "litert":
        raise ZooError('engine="litert" is for text models, and is given to zoo.load')
    for name in given.keys() - known:
        raise ZooError(f"this model has no option {name!r}; see docs/decoding.md for those it has")
    for_run = {name: given.pop(name) for name in run_names if name in given}
    return dataclasses.replace(run, **for_run), decoding.override(beam, **given)
