"""One input and output of a model, and the maps between them."""

import html
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo.explain import saliency
from zoo.explain.attention import KINDS, joint_rollout, rollout
from zoo.explain.heatmap import draw
from zoo.explain.inputs import Axis, pooling
from zoo.explain.page import page
from zoo.explain.passes import Case, Passes

ATTENTION_METHODS = ("mean", "sum", "max", "rollout")
METHODS = (*ATTENTION_METHODS, *saliency.METHODS)
FORMATS = (".html", ".png", ".svg", ".json")
MOST_DRAWN = 150  # words or tokens on one side of a picture


class Map(NamedTuple):
    """`weights` has a row for each of `target`, and a column for each of `source`."""

    source: list[str]
    target: list[str]
    weights: np.ndarray


@dataclass
class Explanation:
    """What `Explainer` returns. A notebook displays it as a page.

    Attributes:
        attention: `[layers, heads, queries, keys]` for `"cross"`, `"encoder"` and `"decoder"`.
        source, target, read: the units of the input, of the output, and of the decoder's own input.
        canvases: for mask-predict, each pass's tokens, and whether the next pass keeps each token.
        audio: for speech, the 16 kHz samples.
        readout: for a classifier or a tagger, `[labels, units]`: each state's weight in each label.
        case, passes, saliencies: the tensors and functions that compute saliency, and its cache.
        prefix_words: how many of the source's words are the model's prefix.
        progress: show a bar while saliency is computed.
        model_name: the name that the page shows.
        is_language_model: the three kinds of attention are slices of one causal self-attention.
    """

    attention: dict[str, np.ndarray]
    source: Axis
    target: Axis
    read: Axis
    case: Case = field(repr=False)
    passes: Passes = field(repr=False)
    prefix_words: int = 0
    canvases: list[list[tuple[str, bool]]] = field(default_factory=list)
    audio: np.ndarray | None = None
    readout: np.ndarray | None = None
    progress: bool = False
    saliencies: dict[str, np.ndarray] = field(default_factory=dict)
    is_language_model: bool = False
    model_name: str = ""

    @property
    def methods(self) -> tuple[str, ...]:
        """The methods that apply, default first. A model without attention has only saliency."""
        return METHODS if len(self.attention["cross"]) else saliency.METHODS[::-1]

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
        check_choice(method, kind, layer, head)
        if method not in self.methods or kind not in self.attention:
            raise ZooError(
                f"this model has no attention of that kind; try {self.methods[0]}, cross"
            )
        if method in saliency.METHODS:
            if method not in self.saliencies:
                computed = saliency.saliency(self.passes, self.case, method, self.progress)
                self.saliencies[method] = computed
            weights = self.merged(self.saliencies[method], kind, words, mean=False)
        elif method == "rollout" and kind == "cross" and self.readout is not None:
            weights = self.merged(self.readout @ rollout(self.attention, "encoder"), kind, words)
        elif method == "rollout" and kind == "cross" and self.is_language_model:
            weights = self.merged(joint_rollout(self.attention), kind, words)
        elif method == "rollout":
            weights = self.merged(rollout(self.attention, kind), kind, words)
        else:
            chosen = self.merged(chosen_heads(self.attention[kind], layer, head), kind, words)
            weights = getattr(np, method)(chosen, axis=(0, 1))
        rows, columns = self.axes(kind)
        return Map(columns.labels(words), rows.labels(words), weights)

    def save(self, path: str | Path, method: str | None = None, **choices: Any) -> None:
        """Writes `path` as `.html`, `.png`, `.svg` or `.json`.

        `method` and `choices` are as for `map`.
        """
        path, method = Path(path), method or self.methods[0]
        form = check_format(path)
        if form == ".html":
            content = self.to_html(method, **choices).encode()
        elif form == ".json":
            chosen = self.map(method, **choices)
            record = chosen._asdict() | {"weights": chosen.weights.astype(float).round(6).tolist()}
            content = json.dumps(record, ensure_ascii=False).encode()
        else:
            self._check_drawable(choices.get("words", True))
            content = draw(*self.map(method, **choices), method, form[1:])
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

    def axes(self, kind: str) -> tuple[Axis, Axis]:
        """Returns the row axis and the column axis of this `kind` of map."""
        rows = self.source if kind == "encoder" else self.target
        return rows, self.read if kind == "decoder" else self.source

    def merged(
        self, weights: np.ndarray, kind: str, words: bool = True, mean: bool = True
    ) -> np.ndarray:
        """If `words` is set, pools a `kind` of `weights` `[..., rows, columns]` from tokens to
        words. It sums a word's columns, and averages its rows (or sums them, without `mean`)."""
        if not words:
            return weights
        rows, columns = self.axes(kind)
        by_row = pooling(rows.word_of, len(rows.words), mean).T
        return by_row @ weights @ pooling(columns.word_of, len(columns.words))

    def _check_drawable(self, words: bool) -> None:
        sides = (self.target,) if self.audio is not None else (self.source, self.target)
        if (size := max(len(side.labels(words)) for side in sides)) > MOST_DRAWN:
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


def chosen_heads(weights: np.ndarray, layer: int | None, head: int | None) -> np.ndarray:
    for axis, (name, index) in enumerate((("layer", layer), ("head", head))):
        if index is None:
            continue
        if not 0 <= index < weights.shape[axis]:
            raise ZooError(f"{name} must be from 0 to {weights.shape[axis] - 1}, not {index}")
        weights = np.take(weights, [index], axis)
    return weights
