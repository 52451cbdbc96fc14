"""Drafts for speculative decoding that come as text: the user's, or another vocabulary's."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.config import ModelConfig
from zoo.data.lines import read_lines
from zoo.data.processors.base import Processor
from zoo.decoding.program import Row, Search
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline, Stored
from zoo.inference.search import best_outputs

_REACH = 512  # tokens of a long draft to keep on each side of a sentence's expected position
_LIMIT_UNIT = 64  # tokens


class DraftStats(NamedTuple):
    """How many tokens a search generated, counting the end token, in how many decoder passes."""

    tokens: int = 0
    passes: int = 0

    @classmethod
    def of(cls, result: Row) -> "DraftStats":
        """Reads the counts from a search's result. They are zero unless it had a draft."""
        if "passes" not in result:
            return cls()
        return cls(int(result["lengths"][0]) + 1, int(result["passes"]))

    def plus(self, *others: "DraftStats") -> "DraftStats":
        return DraftStats(*map(sum, zip(self, *others, strict=True)))

    @property
    def tokens_per_pass(self) -> float | None:
        return round(self.tokens / self.passes, 2) if self.passes else None


def read_drafts(given: str | Path | Iterable[str], count: int) -> list[str]:
    """Returns one draft for each of `count` inputs, from a file's path or from the texts."""
    is_file = isinstance(given, str | Path)
    drafts = list(read_lines(given) if isinstance(given, str | Path) else given)
    for number, text in enumerate(drafts, start=1):
        check_text(text, f"draft {number}")
    if is_file and not "".join(drafts[count:]).strip():
        del drafts[count:]  # Editors leave blank lines at the end.
    if len(drafts) != count:
        held = f"{given} has {len(drafts)} lines" if is_file else f"there are {len(drafts)} drafts"
        raise ZooError(f"{held}, but the input has {count}; give one draft for each")
    return drafts


def as_draft(reader: Processor, text: str) -> list[int]:
    return [*reader.target_tokenizer.encode(text), reader.config.end_id]


def part_of(draft: list[int], part: int, parts: int) -> list[int]:
    """Returns the slice of a line's draft that sentence `part` of `parts` may need."""
    start, end = (len(draft) * x // parts for x in (part, part + 1))
    return draft[max(start - _REACH, 0) : min(end, start + 8 * _REACH) + _REACH]


def greedy(stored: Stored) -> Stored:
    """Returns the stored model with greedy search as its default, and its other options kept."""
    changes: dict[str, Any] = {"beam_size": 1, "n_best": 1}
    if stored.decoding.ctc_weight < 1:
        changes["ctc_weight"] = 0.0
    return dataclasses.replace(stored, decoding=stored.decoding.override(**changes))


def continuing(
    search: Search, config: ModelConfig, prefix: list[int], draft: list[int], most: int | None
) -> tuple[Search, Row]:
    """Returns a search and its further inputs, for a text that must start with `prefix`, probably
    starts as `draft`, and needs at `most` so many tokens. Without `most`, `search` is unchanged."""
    if most is None:
        return search, {}
    options = search.options
    # Each limit is a program of its own, which Keras would compile, so there are only a few.
    limit = (max(most, options.min_length) // _LIMIT_UNIT + 1) * _LIMIT_UNIT
    options = options.override(max_length=min(limit, options.max_length or config.max_length))
    is_greedy = options.paths == 1 and not (options.samples or options.ctc_weight)
    search = dataclasses.replace(search, options=options, prefixed=True, drafted=is_greedy)
    return search, {"prefix": prefix, "draft": [*draft, config.end_id]}


def drafted(
    helper: Pipeline, rows: Sequence[Row], run: RunOptions, reader: Processor
) -> list[list[int]]:
    """Runs the draft model `helper` on `rows`, and encodes its texts for the model of `reader`."""
    engine_name = run.engine if helper.engine.has_keras_model else "auto"
    helper_run = RunOptions(engine_name, run.batch_size)
    search = Search(helper.stored.decoding, prompt_length=len(rows[0]["prompt"]) if rows else None)
    outputs = best_outputs(helper, search, rows, helper_run, retry=False)
    return [as_draft(reader, output.text) for output in outputs]
