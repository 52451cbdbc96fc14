"""Drafts that reach a search as text: a user's own, or a model's that has another vocabulary."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.lines import read_lines
from zoo.data.processors.base import Processor
from zoo.decoding.program import Row, Search
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.inference.search import best_outputs

_REACH = 512  # tokens of a long draft, on each side of where a sentence should be


class DraftStats(NamedTuple):
    """How many tokens a search wrote, its end included, in how many passes."""

    tokens: int = 0
    passes: int = 0

    @classmethod
    def of(cls, found: Row) -> "DraftStats":
        """Nothing, unless the search had a draft."""
        return (
            cls(int(found["lengths"][0]) + 1, int(found["passes"])) if "passes" in found else cls()
        )

    def plus(self, *others: "DraftStats") -> "DraftStats":
        return DraftStats(*map(sum, zip(self, *others, strict=True)))

    @property
    def tokens_per_pass(self) -> float | None:
        return round(self.tokens / self.passes, 2) if self.passes else None


def read_drafts(given: Any, count: int) -> list[str]:
    """One for each of `count` inputs: from a file's path, or from the texts themselves."""
    is_file = isinstance(given, str | Path)
    drafts = list(read_lines(given) if is_file else given)
    for number, text in enumerate(drafts, start=1):
        check_text(text, f"draft {number}")
    if is_file and not "".join(drafts[count:]).strip():
        del drafts[count:]  # Editors leave blank lines at the end.
    if len(drafts) != count:
        held = f"{given} has {len(drafts)} lines" if is_file else f"there are {len(drafts)} drafts"
        raise ZooError(f"{held}, but the input has {count}")
    return drafts


def as_draft(reader: Processor, text: str) -> list[int]:
    return [*reader.writer.encode(text), reader.config.end_id]


def part_of(draft: list[int], part: int, parts: int) -> list[int]:
    """As much of a line's draft as one of its sentences may need."""
    start, end = (len(draft) * x // parts for x in (part, part + 1))
    return draft[max(start - _REACH, 0) : min(end, start + 8 * _REACH) + _REACH]


def greedy(stored: Any) -> Any:
    """The stored model, with its own options but for the way it searches."""
    changes = {"beam_size": 1, "n_best": 1} | (
        {"ctc_weight": 0.0} if stored.decoding.ctc_weight < 1 else {}
    )
    return dataclasses.replace(stored, decoding=stored.decoding.override(**changes))


def drafted(
    helper: Pipeline, rows: Sequence[Row], run: RunOptions, reader: Processor
) -> list[list[int]]:
    """What `helper` makes of its `rows`, in the tokens that `reader` writes."""
    engine = run.engine if helper.engine.has_keras_model else "auto"
    search = Search(helper.stored.decoding, prompt_length=len(rows[0]["prompt"]) if rows else None)
    outputs = best_outputs(helper, search, rows, RunOptions(engine, run.batch_size), retry=False)
    return [as_draft(reader, x.text) for x in outputs]
