"""The model card that a recipe leaves in its model folder."""

import shlex
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path

import keras

from zoo.training.metrics import Metric
from zoo.training.reporting import CURVE


def model_card(
    model: keras.Model,
    data: str,
    scores: Mapping[str, float],
    parent: str = "",
    metric: Metric | None = None,
) -> str:
    """Markdown that names the data, the running command and the scores.

    `parent` is the card of the model that this one was made from, whose terms still apply. `metric`
    is the one that chose the weights.
    """
    command = shlex.join(["zoo", "train", Path(sys.argv[0]).stem, *sys.argv[1:]])
    rows = "\n".join(f"| {name} | {score:.2f} |" for name, score in scores.items())
    sections = [
        f"# Model card\n\nA seq2seq-zoo model with {model.count_params():,} parameters.",
        f"## Data\n\n{_verbatim(data)}",
        f"## Command\n\n{_verbatim(command)}",
        f"## Scores\n\n| Measure | Score |\n|---|---|\n{rows}",
        f"![The learning curve]({CURVE})",
    ]
    if metric:
        choice = f"The weights were chosen by validation {metric.name} ({metric.direction})."
        sections.insert(-1, choice)
    if parent:
        parent = parent.replace(sections[-1], "")  # That name now means this model's picture.
        sections.append(f"## Made from\n\n{textwrap.indent(parent.strip(), '> ', lambda _: True)}")
    return "\n\n".join(sections) + "\n"


def _verbatim(text: str) -> str:
    # An indented block, unlike a fenced one, cannot be closed by the text inside it.
    return textwrap.indent(text, "    ")
