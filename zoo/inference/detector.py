"""A loaded object detector, to call on pictures, and its program."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.lazy import lazy_import
from zoo._core.ops import backend, ops
from zoo._core.validation import bounded
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Detect, Program, ProgramKey, Row
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.pretrained.stored import DetectorModel

pictures, drawing = lazy_import("zoo.data.images"), lazy_import("zoo.inference.drawing")


class DetectionPrograms:
    def __init__(self, stored: DetectorModel) -> None:
        self.stored, self.models = stored, [stored.model]

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        for name in changes:
            raise ZooError(f"{name} does not apply to a detector")
        return defaults

    def build(self, name: ProgramKey) -> Program:
        return Program(self._detect, self.stored.processor.inputs, self.stored.model.variables)

    def _detect(self, inputs: Row) -> Row:
        found = self.stored.model(inputs["source"])
        chances = ops.softmax(found["logits"])[..., :-1]
        scores, slots = ops.top_k(ops.max(chances, axis=-1), chances.shape[1])
        boxes = backend.gather_rows(found["boxes"], slots)
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        return {
            "scores": scores,
            "slots": slots,
            "labels": backend.gather_rows(backend.argmax(chances), slots),
            "boxes": ops.clip(ops.concatenate([centres - halves, centres + halves], -1), 0, 1),
        }


@dataclasses.dataclass(frozen=True)
class DetectionOptions(RunOptions):
    threshold: float = bounded(0.5, 0, 1)


class Detection(NamedTuple):
    """An object's `label`, its `score` from 0 to 1, and its `box` in the upright picture's pixels:
    left, top, right, bottom."""

    label: str
    score: float
    box: tuple[float, float, float, float]


class Detector(Pipeline):
    """Finds the objects in pictures, each at its own size, so that none depends on another.

    A picture is the path, the bytes or the open file of a JPEG, PNG or WebP; Pillow's image; or an
    array of uint8.

    Args:
        detector_model: the model and its labels.
        **options: `threshold`, the least score that counts, and `engine`.
    """

    verb = "detect"
    programs_class = DetectionPrograms

    def __init__(self, detector_model: DetectorModel, **options: Any) -> None:
        super().__init__(detector_model, DetectionOptions(), options)

    def __call__(self, picture: Any, output: str | Path | None = None, **options: Any) -> Any:
        """The `Detection`s in a `picture`, surest first; or for several in a list, a list for each.

        Args:
            output: a `.png`, `.jpg` or `.webp` file in which to draw one picture with its boxes.
            **options: hold for this call.
        """
        if isinstance(picture, list | tuple):
            if output:
                raise ZooError("output takes one picture, not a list")
            return [self(one, **options) for one in picture]
        _, run = self._settle(options)
        if output:
            drawing.check_output(Path(output), picture)
        seen = look(self, picture, run)
        if output:
            drawing.save(drawing.with_boxes(seen.image, seen.size, seen.objects), Path(output))
        return seen.objects


class Seen(NamedTuple):
    image: Any  # upright, and perhaps smaller than its whole `size`
    size: tuple[int, int]
    pixels: np.ndarray  # what the model got
    objects: list[Detection]
    slots: np.ndarray  # each object's


def look(detector: Detector, picture: Any, run: DetectionOptions) -> Seen:
    stored, engine = detector.stored, detector.engine
    image, size = pictures.read_picture(picture, 2 * stored.model.config.long_side)
    program = engine.compile(Detect(), engine.choose_engine(run, workload=1))
    pixels = stored.processor.encode(image, size)
    found = {name: x[0] for name, x in program.function({"source": pixels[None]}).items()}
    boxes = (found["boxes"] * np.tile(size, 2)).tolist()
    rows = zip(found["labels"], found["scores"].tolist(), boxes, strict=True)
    objects = [Detection(stored.labels[x], y, tuple(z)) for x, y, z in rows if y >= run.threshold]
    return Seen(image, size, pixels, objects, found["slots"][: len(objects)])
