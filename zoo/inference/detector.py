"""The pipeline and the program of an object detector."""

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

pictures = lazy_import("zoo.data.images")
drawing = lazy_import("zoo.inference.drawing")


class DetectionPrograms:
    def __init__(self, stored: DetectorModel) -> None:
        self.stored, self.models = stored, [stored.model]

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        if changes:
            raise ZooError(f"{next(iter(changes))} does not apply to a detector")
        return defaults

    def build(self, key: ProgramKey) -> Program:
        return Program(self._detect, self.stored.processor.inputs, self.stored.model.variables)

    def _detect(self, inputs: Row) -> Row:
        outputs = self.stored.model(inputs["source"])
        probabilities = ops.softmax(outputs["logits"])[..., :-1]  # The last class is "no object".
        scores, slots = ops.top_k(ops.max(probabilities, axis=-1), probabilities.shape[1])
        boxes = backend.gather_rows(outputs["boxes"], slots)
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        return {
            "scores": scores,
            "slots": slots,
            "labels": backend.gather_rows(backend.argmax(probabilities), slots),
            "boxes": ops.clip(ops.concatenate([centres - halves, centres + halves], -1), 0, 1),
        }


@dataclasses.dataclass(frozen=True)
class DetectionOptions(RunOptions):
    threshold: float = bounded(0.5, 0, 1)


class Detection(NamedTuple):
    """An object's `label`, its `score` from 0 to 1, and its `box` in the upright picture's pixels:
    left, top, right, bottom.

    Example:
        See `zoo.inference.Detector`.
    """

    label: str
    score: float
    box: tuple[float, float, float, float]


class Detector(Pipeline[DetectorModel, DetectionOptions]):
    """Finds objects in pictures. Pictures are not batched, so no result depends on padding.

    A picture is the path, the bytes or the open file of a JPEG, PNG or WebP; Pillow's image; or an
    array `[height, width, 3]` of uint8. `zoo.load` returns a `Detector` for a DETR model.

    Args:
        detector_model: the model and its labels.
        **options: `threshold`, the lowest score to report, and `engine`.

    Example:
        >>> import zoo
        >>> detector = zoo.load("facebook/detr-resnet-50", threshold=0.9)
        >>> for label, score, box in detector("photo.jpg"):  # each is a Detection
        ...     print(label, score, box)
    """

    verb = "detect"
    programs_class = DetectionPrograms

    def __init__(self, detector_model: DetectorModel, **options: Any) -> None:
        super().__init__(detector_model, DetectionOptions(), options)

    def __call__(self, picture: Any, output: str | Path | None = None, **options: Any) -> Any:
        """Returns the `Detection`s in a `picture`, best score first, or a list for each in a list.

        Args:
            output: a `.png`, `.jpg` or `.webp` file in which to draw one picture with its boxes.
            **options: apply to this call only.
        """
        if isinstance(picture, list | tuple):
            if output:
                raise ZooError("output takes one picture, not a list")
            return [self(one, **options) for one in picture]
        _, run = self._resolve_options(options)
        if output:
            drawing.check_output(Path(output), picture)
        seen = look(self, picture, run)
        if output:
            drawing.save(drawing.with_boxes(seen.image, seen.size, seen.objects), Path(output))
        return seen.objects


class Seen(NamedTuple):
    image: Any  # Pillow's image: upright, and perhaps scaled down from the original `size`
    size: tuple[int, int]
    pixels: np.ndarray  # the model's input
    objects: list[Detection]
    slots: np.ndarray  # the index of the object query that found each object


def look(detector: Detector, picture: Any, run: DetectionOptions) -> Seen:
    stored, engine = detector.stored, detector.engine
    image, size = pictures.read_picture(picture, 2 * stored.model.config.long_side)
    program = engine.compile(Detect(), engine.choose_engine(run, workload=1))
    pixels = stored.processor.encode(image, size)
    result = {name: x[0] for name, x in program.function({"source": pixels[None]}).items()}
    boxes = (result["boxes"] * np.tile(size, 2)).tolist()
    rows = zip(result["labels"], result["scores"].tolist(), boxes, strict=True)
    objects = [Detection(stored.labels[label], score, tuple(box)) for label, score, box in rows]
    objects = [detection for detection in objects if detection.score >= run.threshold]
    return Seen(image, size, pixels, objects, result["slots"][: len(objects)])
