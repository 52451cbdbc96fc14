"""The program of an object detector."""

from typing import Any

from zoo._core.errors import ZooError
from zoo._core.ops import backend, ops
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Name, Program, Row
from zoo.pretrained.stored import DetectorModel


class DetectionPrograms:
    def __init__(self, stored: DetectorModel) -> None:
        self.stored, self.models = stored, [stored.model]

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        for name in changes:
            raise ZooError(f"{name} does not apply to a detector")
        return defaults

    def build(self, name: Name) -> Program:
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
