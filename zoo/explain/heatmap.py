"""Draws a map as a PNG or SVG heatmap."""

import io
import logging
import math
import textwrap
import warnings

import matplotlib
import numpy as np
from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

_CELL_INCHES = 0.3
_LETTERS_AN_INCH = 13
_MOST_LABELS, _LONGEST_LABEL = 150, 40
# Dollar signs are not parsed as maths, and an SVG keeps text as text, for the viewer's fonts.
_STYLE = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}


def draw(
    source: list[str],
    target: list[str],
    weights: np.ndarray,
    title: str,
    form: str,
    untested: list[int],
    notes: list[str],
) -> bytes:
    """Returns the picture's file. The `untested` columns are hatched, and `notes` go below."""
    picture = io.BytesIO()
    peak = float(np.abs(weights).max()) or 1.0
    colours, lowest = ("RdBu", -peak) if weights.min() < 0 else ("Blues", 0)
    # Audio has too many columns to label each one, so several columns share a cell and a label.
    sides = (source, target)
    strides = [math.ceil(len(x) / _MOST_LABELS * 4) if len(x) > _MOST_LABELS else 1 for x in sides]
    size = [max(_CELL_INCHES * len(x) / n, 1.5) for x, n in zip(sides, strides, strict=True)]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:  # type: ignore[arg-type]
        warnings.simplefilter("always")
        figure = Figure(figsize=(size[0], size[1]))
        axes = figure.add_axes((0, 0, 1, 1))
        image = axes.imshow(weights, colours, vmin=lowest, vmax=peak, aspect="auto")
        for column in untested:
            axes.axvspan(column - 0.5, column + 0.5, fc="white", ec="grey", hatch="///", lw=0)
        if untested:
            notes = [*notes, "The hatched columns were not tested."]
        width = max(round(size[0] * _LETTERS_AN_INCH), 40)
        axes.set_xlabel("\n".join(textwrap.fill(note, width) for note in notes), loc="left")
        axes.xaxis.tick_top()
        for axis, side, stride in zip((axes.xaxis, axes.yaxis), sides, strides, strict=True):
            axis.set_ticks(range(0, len(side), stride), list(map(_printable, side[::stride])))
        axes.tick_params(length=0)
        axes.tick_params("x", labelrotation=90)
        bar_axes = axes.inset_axes((1 + 0.1 / size[0], 0, 0.12 / size[0], 1))
        figure.colorbar(image, bar_axes, label=title)
        figure.savefig(picture, format=form, dpi=110, bbox_inches="tight")
    if form == "png" and any("missing from font" in str(x.message) for x in caught):
        logger.warning("the PNG's font lacks some of these characters; .svg and .html show them")
    return picture.getvalue()


def _printable(label: str) -> str:
    """Replaces control characters, which XML cannot hold, and shortens a very long label."""
    label = "".join(x if x >= " " and x not in "\ufffe\uffff" else "\ufffd" for x in label)
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
