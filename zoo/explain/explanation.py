"""One input and output of a model, and the maps between them."""

import functools
import html
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo.explain import saliency
from zoo.explain.attention import KINDS
from zoo.explain.heatmap import draw
from zoo.explain.page import page
from zoo.explain.part import Part, block_diagonal

ATTENTION_METHODS = ("mean", "sum", "max", "rollout")
METHODS = (*ATTENTION_METHODS, *saliency.METHODS)
FORMATS = (".html", ".png", ".svg", ".json")
MOST_DRAWN = 150  # words or tokens on one side of a picture


class Map(NamedTuple):
    """An attention or saliency map, from `Explanation.map`.

    Attributes:
        source, target: the words or tokens of the input, and of the output.
        weights: `[target, source]`.

    Example:
        See `zoo.explain.Explanation`.
    """

    source: list[str]
    target: list[str]
    weights: np.ndarray


@dataclass
class Explanation:
    """What `Explainer` returns. A notebook displays it as a page.

    The model takes a text a sentence at a time, and a recording a window at a time. A map has all
    of those side by side, and its weights between one and another are 0.

    Attributes:
        parts: one `Part` for each sentence or window.
        output: the text that calling the model returns, or the given target.
        warnings: those that come with the output, such as of a lost number.
        is_given: the output is a target that the user gave, and not the model's own.
        is_cut: the length limit ended the output.
        is_rewritten: the model read or wrote other words than the user's, such as placeholders.
        audio: for speech, the recording's 16 kHz samples.
        model_name: the name that the page shows.

    Example:
        >>> import zoo
        >>> from zoo import explain
        >>> explainer = explain.Explainer(zoo.load("multi30k-en-de"))
        >>> explanation = explainer("A dog runs.")
        >>> layers, heads, queries, keys = explanation.attention["cross"].shape
        >>> source, target, weights = explanation.map("max", layer=1)  # a Map
        >>> source[weights[target.index("Hund")].argmax()]
        'dog'
    """

    parts: list[Part] = field(repr=False)
    output: str
    warnings: Sequence[str] = ()
    is_given: bool = False
    is_cut: bool = False
    is_rewritten: bool = False
    audio: np.ndarray | None = field(default=None, repr=False)
    model_name: str = ""

    @functools.cached_property
    def attention(self) -> dict[str, np.ndarray]:
        """`[layers, heads, queries, keys]` for each of `"cross"`, `"encoder"` and `"decoder"`."""
        kinds = self.parts[0].attention
        return {kind: block_diagonal([x.attention[kind] for x in self.parts]) for kind in kinds}

    @property
    def notes(self) -> list[str]:
        """What a reader must know so as not to misread the maps. Every saved form has these."""
        notes = []
        if self.is_given:
            notes.append("This output was given. The model did not choose it, and only scored it.")
        if self.is_cut:
            notes.append("The length limit cut this output short. The model had not finished.")
        if len(self.parts) > 1:
            name = "sentences" if self.audio is None else "windows of audio"
            notes.append(f"The model took {len(self.parts)} {name}, each without the others.")
        if self.is_rewritten:
            notes.append(
                "The maps show the words that the model itself read and wrote. They differ from "
                "the input or the finished text, as when markup is hidden from the model."
            )
        return notes + [f"Warning: {warning}." for warning in self.warnings]

    @property
    def methods(self) -> tuple[str, ...]:
        """The methods that apply, default first. A model without attention has only saliency."""
        return METHODS if len(self.parts[0].attention["cross"]) else saliency.METHODS[::-1]

    def map(
        self,
        method: str | None = None,
        *,
        kind: str = "cross",
        layer: int | None = None,
        head: int | None = None,
        words: bool = True,
    ) -> Map:
        """Returns one map, whose weights are `[target, source]`.

        Args:
            method: one of `methods`. `mean`, `sum` and `max` reduce over all the layers and heads.
            kind: `"cross"`, `"encoder"` or `"decoder"`.
            layer, head: use only this layer or head, counting from 0.
            words: give a word the sum of its tokens' columns and the mean of their rows (for
                saliency, their sum).
        """
        method = method or self.methods[0]
        self.check(method, kind, layer, head)
        weights = [part.weights(method, kind, layer, head, words) for part in self.parts]
        axes = [part.axes(kind) for part in self.parts]
        return Map(
            [label for _, columns in axes for label in columns.labels(words)],
            [label for rows, _ in axes for label in rows.labels(words)],
            block_diagonal(weights),
        )

    def untested(self, method: str, words: bool = True) -> list[int]:
        """Returns the columns that `method` never tests, in a map of `words` or of tokens.

        Occlusion and integrated gradients keep a prefix, the end token and padding in place. The
        weight of such a column is 0, which does not mean that it contributes nothing.
        """
        if method not in saliency.REMOVING_METHODS:
            return []
        removable = np.concatenate([part.removable(words) for part in self.parts])
        return np.flatnonzero(~removable).tolist()

    def check(
        self, method: str, kind: str = "cross", layer: int | None = None, head: int | None = None
    ) -> None:
        """Raises `ZooError` unless `method` and `kind` suit the model, `layer` and `head`."""
        check_choice(method, kind, layer, head)
        if method not in self.methods or kind not in self.parts[0].attention:
            raise ZooError(
                f"this model has no attention of that kind; try {self.methods[0]}, cross"
            )

    def save(self, path: str | Path, method: str | None = None, **choices: Any) -> None:
        """Writes `path` as `.html`, `.png`, `.svg` or `.json`.

        `method` and `choices` are as for `map`.
        """
        path, method = Path(path), method or self.methods[0]
        form = check_format(path)
        untested = self.untested(method, choices.get("words", True))
        if form == ".html":
            content = self.to_html(method, **choices).encode()
        elif form == ".json":
            chosen = self.map(method, **choices)
            record = chosen._asdict() | {"weights": chosen.weights.astype(float).round(6).tolist()}
            record |= {"untested": untested, "output": self.output, "notes": self.notes}
            content = json.dumps(record, ensure_ascii=False).encode()
        else:
            self._check_drawable(choices.get("words", True))
            content = draw(*self.map(method, **choices), method, form[1:], untested, self.notes)
        write_atomically(path, content)

    def to_html(self, method: str | None = None, **choices: Any) -> str:
        """Returns a self-contained page, opened at the map of `method` and `choices` (see `map`).
        The page also offers the other attention maps, and any saliency computed so far."""
        self._check_drawable(choices.get("words", True))
        self.map(method, **choices)
        return page(self, method or self.methods[0], **choices)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 44em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe>'

    def _check_drawable(self, words: bool) -> None:
        size = sum(len(part.target.labels(words)) for part in self.parts)
        if self.audio is None:
            size = max(size, sum(len(part.source.labels(words)) for part in self.parts))
        if size > MOST_DRAWN:
            raise ZooError(
                f"a picture takes {MOST_DRAWN} words or tokens on a side, not {size}; "
                "explain less at a time, or write .json"
            )


def check_choice(method: str, kind: str, layer: int | None, head: int | None) -> None:
    for name, value, known in (("method", method, METHODS), ("kind", kind, KINDS)):
        if value not in known:
            raise ZooError(f"{name} must be one of {', '.join(known)}, not {value!r}")
    if method not in ("mean", "sum", "max") and (layer, head) != (None, None):
        raise ZooError(f"{method} covers the whole model, so it takes no layer or head")
    if method in saliency.METHODS and kind != "cross":
        raise ZooError(f"{method} links the output to the input, so its kind is cross")


def check_format(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise ZooError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    return path.suffix.lower()
