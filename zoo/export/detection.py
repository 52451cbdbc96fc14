"""Exports a detector as one signature, from the bytes of pictures to boxes."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo._core.errors import ZooError
from zoo.data.processors.image import scaled_size
from zoo.decoding.program import Detect
from zoo.export.check import Probe
from zoo.export.graph import image as picture
from zoo.export.graph.base import DEFAULT, EMPTY, OK
from zoo.export.programs import ProgramSignatures
from zoo.inference import Detector
from zoo.inference.drawing import encoded


class DetectionService:
    """The `Servable` for a detector. Each picture runs alone, at its own size."""

    signatures = (DEFAULT,)

    def __init__(self, pipeline: Detector, xla: bool) -> None:
        if xla:
            raise ZooError("--xla does not apply to a detector, whose pictures have any shape")
        programs = {"detect": Detect()}
        self.program_signatures = ProgramSignatures(pipeline, pipeline.stored, programs)
        self.pipeline = cast(Detector, self.program_signatures.pipeline)
        self._config = pipeline.model.config
        self.root = tf.Module()
        self.root.weights = [variable.value for variable in pipeline.model.variables]

    def functions(self) -> dict[str, Callable[..., dict[str, tf.Tensor]]]:
        detect = self.program_signatures.traces.trace(Detect())
        slots = self._config.num_slots

        def row(content: tf.Tensor) -> dict[str, tf.Tensor]:
            image, status = picture.decode(content)
            size = tf.cast(tf.shape(image)[:2], tf.float64)
            wanted = tf.cast(scaled_size(size, self._config, tf.experimental.numpy), tf.int32)
            scaled = tf.image.resize(image, tf.where(status == OK, wanted, 1), antialias=True)
            outputs = detect({"source": tf.cast(tf.round(scaled), tf.uint8)[None]})
            kept = (outputs["scores"][0] >= self.pipeline.run_options.threshold) & (status == OK)
            boxes = outputs["boxes"][0] * tf.cast(tf.tile(size[::-1], [2]), tf.float32)
            labels = self.pipeline.stored.labels
            return {
                "count": tf.reduce_sum(tf.cast(kept, tf.int32)),
                "labels": tf.where(kept, tf.gather(labels, outputs["labels"][0]), ""),
                "scores": tf.where(kept, outputs["scores"][0], 0.0),
                "boxes": tf.where(kept[:, None], boxes, 0.0),
                "status": status,
            }

        specs = {
            "count": tf.int32,
            "status": tf.string,
            "labels": tf.TensorSpec([slots], tf.string),
            "scores": tf.TensorSpec([slots]),
            "boxes": tf.TensorSpec([slots, 4]),
        }

        def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
            return tf.map_fn(row, image, fn_output_signature=specs, parallel_iterations=1)

        inputs = [tf.TensorSpec([None], tf.string, "image")]
        function = tf.function(serve, input_signature=inputs, autograph=False)
        return {DEFAULT: function} | self.program_signatures.functions()

    def probes(self) -> Iterator[Probe]:
        """Yields probes of coloured squares that need no scaling, and an empty row."""
        side, slots = self._config.short_side, self._config.num_slots
        squares = np.random.default_rng(0).integers(0, 256, (4, 4, 3)).astype("uint8")
        image = Image.fromarray(squares).resize((side, side), Image.Resampling.NEAREST)
        scores = [detection.score for detection in self.pipeline(image)]
        expected: dict[str, list[Any]] = {
            "status": [OK, EMPTY],
            "scores": [scores + [0.0] * (slots - len(scores)), [0.0] * slots],
        }
        yield Probe(DEFAULT, {"image": np.array([encoded(image, ".png"), b""], object)}, expected)
        yield from self.program_signatures.probes({"source": np.asarray(image)})

    def card_rows(self) -> list[str]:
        return [f"| `{DEFAULT}` | image | threshold={self.pipeline.run_options.threshold} |"]
