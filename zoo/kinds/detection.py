"""Object detectors."""

from typing import Any

from zoo._core.validation import Fields
from zoo.config import DetectorConfig
from zoo.inference import Detector, DetectorModel
from zoo.kinds.base import Kind
from zoo.pretrained.checkpoint import PlainDesign
from zoo.pretrained.folder import Folder


class DetectionKind(Kind):
    description = "an object detector"
    config_class = DetectorConfig
    stored_class = DetectorModel
    pipeline_class = Detector

    def settings(self, stored: DetectorModel) -> dict[str, Any]:
        return {"labels": stored.labels}

    def read_settings(self, folder: Folder, config: Fields, design: PlainDesign) -> dict[str, Any]:
        return {"labels": tuple(config.need("labels", list[str]))}

    def build_network(self, design: PlainDesign) -> Any:
        from zoo._core.private_apis import build_uninitialised
        from zoo.models import SetPredictor

        return build_uninitialised(lambda: SetPredictor(design.config))

    def explainer(self, loaded: Detector, progress: bool) -> Any:
        from zoo.explain.detections import PictureExplainer

        return PictureExplainer(loaded, progress)

    def service(self, loaded: Detector, xla: bool) -> Any:
        from zoo.export.detection import DetectionService

        return DetectionService(loaded, xla)


KIND = DetectionKind()
