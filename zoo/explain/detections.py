"""Draws over a picture where the decoder slot (object query) of each detection attends."""

import base64
import dataclasses
import html
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops
from PIL import Image

from zoo._core import backend
from zoo._core.backend import Tensor
from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo.explain.part import chosen_heads
from zoo.inference import Detection, Detector, drawing
from zoo.inference.detector import look
from zoo.layers.capture import capture

_PANEL = 640  # pixels on the longer side
# Attention is the only colour on a grey picture, so it shows on dark and on bright objects alike.
_OVERLAY = np.array([255, 70, 0])
_MOST_OPAQUE = 0.8
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,"><title>Where the model looks</title>
<style>body {{ font: 15px/1.4 system-ui, sans-serif; margin: 1.2em }} img {{ width: 100% }}
figure {{ display: inline-block; margin: .4em; width: min(26em, 95%) }}</style>
<h1>Where the model looks</h1><p>{caption}</p>{figures}</html>
"""


@dataclasses.dataclass
class PictureExplanation:
    """What `Explainer` returns for a detector. A notebook displays it as a page.

    Attributes:
        image, size: the upright picture, and the width and height in which its boxes are given.
        objects: the detections.
        model_name: the name that the page shows.
        attention: `[layers, heads, objects, rows, columns]`, over a grid that covers the picture.

    Example:
        >>> import zoo
        >>> explanation = zoo.explain.Explainer(zoo.load("facebook/detr-resnet-50"))("photo.jpg")
        >>> objects, rows, columns = explanation.map().shape
        >>> explanation.save("photo.html")
    """

    image: Image.Image
    size: tuple[int, int]
    objects: list[Detection]
    attention: np.ndarray
    model_name: str = ""

    def map(self, layer: int | None = None, head: int | None = None) -> np.ndarray:
        """Returns `[objects, rows, columns]` for `layer` (or the last) and `head` (or the mean)."""
        layer = len(self.attention) - 1 if layer is None else layer
        return chosen_heads(self.attention, layer, head).mean(axis=(0, 1))

    def save(self, path: str | Path, **choices: int | None) -> None:
        """Writes `path` as `.html`, `.png` or `.json`. `choices` are the arguments of `map`."""
        path = Path(path)
        if (form := path.suffix.lower()) == ".html":
            content = self.to_html(**choices).encode()
        elif form == ".json":
            maps = zip(self.objects, self.map(**choices).astype(float).round(6), strict=True)
            content = json.dumps([x._asdict() | {"weights": y.tolist()} for x, y in maps]).encode()
        elif form == ".png":
            content = drawing.encoded(_side_by_side(self._panels(choices)), form)
        else:
            raise ZooError(f"{path}: for a picture, the name must end in .html, .png or .json")
        write_atomically(path, content)

    def to_html(self, **choices: int | None) -> str:
        """Returns a self-contained HTML page. `choices` are the arguments of `map`."""
        figures = []
        for detection, panel in zip(self.objects, self._panels(choices), strict=True):
            name = html.escape(f"{detection.label} {detection.score:.2f}")
            source = base64.b64encode(drawing.encoded(panel, ".jpg")).decode()
            picture = f'<img alt="{name}" src="data:image/jpeg;base64,{source}">'
            figures.append(f"<figure>{picture}<figcaption>{name}</figcaption></figure>")
        layer, head = choices.get("layer"), choices.get("head")
        caption = (
            "Each object has a slot in the decoder. The picture is orange where that slot attends, "
            f"in {'the last layer' if layer is None else f'layer {layer}'} and "
            f"{'the mean of its heads' if head is None else f'head {head}'}."
        )
        model = f"Model: {html.escape(self.model_name)}. " if self.model_name else ""
        return _PAGE.format(caption=model + caption, figures="".join(figures))

    def _repr_html_(self) -> str:
        frame = 'sandbox style="width: 100%; height: 44em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe>'

    def _panels(self, choices: dict[str, int | None]) -> list[Image.Image]:
        small = self.image.copy()
        small.thumbnail((_PANEL, _PANEL))
        grey = np.asarray(small.convert("L"))[..., None]
        panels = []
        for detection, weights in zip(self.objects, self.map(**choices), strict=True):
            shares = Image.fromarray(np.sqrt(weights / weights.max()).astype("float32"))
            shares = shares.resize(small.size, Image.Resampling.BILINEAR)
            opacity = _MOST_OPAQUE * np.asarray(shares)[..., None]
            panel = Image.fromarray((grey * (1 - opacity) + _OVERLAY * opacity).astype("uint8"))
            panels.append(drawing.with_boxes(panel, self.size, [detection]))
        return panels


class PictureExplainer:
    def __init__(self, detector: Detector, progress: bool) -> None:
        self._detector = detector
        model = detector.model

        def attend(pixels: Tensor) -> Tensor:
            pixels = ops.reshape(pixels, (1, *ops.shape(pixels)[1:3], 3))
            return ops.concatenate(capture(model, lambda: model(pixels))["cross"])

        self._attend = backend.compile_function(attend, model.variables, xla=False)

    def __call__(self, picture: Any, target: str | None) -> PictureExplanation:
        detector, run = self._detector, self._detector.run_options
        if target is not None:
            raise ZooError("a detector takes no target; leave it out")
        image, size, pixels, objects, slots = look(detector, picture, run)
        if not objects:
            raise ZooError(f"no object scores {run.threshold} or more, so there is none to explain")
        weights = self._attend(pixels[None])[:, :, slots]
        # The backbone's stem halves each side twice, and each stage after the first halves it once.
        rows = math.ceil(len(pixels) / 2 ** (len(detector.model.config.stages) + 1))
        attention = weights.reshape(*weights.shape[:3], rows, -1)
        return PictureExplanation(image, size, objects, attention)


def _side_by_side(panels: list[Image.Image]) -> Image.Image:
    across, (width, height) = math.ceil(len(panels) ** 0.5), panels[0].size
    sheet = Image.new("RGB", (across * width, math.ceil(len(panels) / across) * height), "white")
    for number, panel in enumerate(panels):
        sheet.paste(panel, (number % across * width, number // across * height))
    return sheet
