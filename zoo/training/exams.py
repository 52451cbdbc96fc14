"""Evaluation in two steps, so that outputs can be kept, and a file of them scored."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo.data.lines import read_lines

Scores = dict[str, Any]


class Exam(NamedTuple):
    """Some data's questions, and how to mark the answers.

    Attributes:
        answer: the model's output for each example, and what it reports of making them.
        score: the scores of any such outputs.
        lines: each example's line in a file of outputs.
    """

    answer: Callable[[], tuple[list[str], Scores]]
    score: Callable[[Sequence[str]], Scores]
    lines: Sequence[int]

    def run(self, keep_in: Path | None = None) -> Scores:
        outputs, remarks = self.answer()
        if keep_in:
            flat = (re.sub(r" ?[\r\n]\s*", " ", output) for output in outputs)
            on = dict(zip(self.lines, flat, strict=True))
            text = "".join(on.get(line, "") + "\n" for line in range(1, self.lines[-1] + 1))
            write_atomically(keep_in, text.encode())
        return self.score(outputs) | remarks

    def score_file(self, path: Path) -> Scores:
        outputs, needed = list(read_lines(path)), self.lines[-1]
        if len(outputs) < needed or "".join(outputs[needed:]).strip():
            raise ZooError(f"{path} has {len(outputs)} lines, but the references need {needed}")
        for stray in sorted(set(range(1, needed)) - set(self.lines)):
            if outputs[stray - 1].strip():
                raise ZooError(f"{path}:{stray}: no reference is on this line; line them up")
        return self.score([outputs[line - 1] for line in self.lines])


def in_order(examples: Sequence[Any]) -> range:
    """`lines`, with one for each example."""
    return range(1, len(examples) + 1)
