"""What each kind of model computes, as programs for any runtime or export."""

from zoo.lite.model import LiteModel
from zoo.lite.runtime import LiteRuntime
from zoo.pretrained.stored import (
    DetectorModel,
    FeatureModel,
    LabelModel,
    SpeechModel,
    StoredModel,
    TextModel,
)
from zoo.programs.detection import DetectionPrograms
from zoo.programs.labels import LabelPrograms
from zoo.programs.sequence import SequencePrograms
from zoo.programs.speech import SpeechPrograms
from zoo.programs.text import TextPrograms
from zoo.runtime.base import Runtime

_PROGRAMS = {
    TextModel: TextPrograms,
    SpeechModel: SpeechPrograms,
    LabelModel: LabelPrograms,
    FeatureModel: SequencePrograms,
    DetectorModel: DetectionPrograms,
}


def runtime_for(stored: StoredModel, **helpers: TextModel | str | None) -> Runtime:
    if isinstance(stored.model, Runtime):
        return stored.model
    (programs,) = (x for kind, x in _PROGRAMS.items() if isinstance(stored, kind))
    if isinstance(stored.model, LiteModel):
        return LiteRuntime(programs(stored, **helpers))
    from zoo.runtime.keras_runtime import KerasRuntime  # Keras is there already, with the model.

    return KerasRuntime(programs(stored, **helpers))
