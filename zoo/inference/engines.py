"""What each kind of model computes, as programs for any runtime or export."""

from zoo.inference.detector import DetectionPrograms
from zoo.inference.engine import Runtime
from zoo.inference.litert.model import LiteModel, LiteRuntime
from zoo.inference.predictor import LabelPrograms
from zoo.inference.programs import SequencePrograms
from zoo.inference.speech.program import SpeechPrograms
from zoo.inference.text.program import TextPrograms
from zoo.pretrained.stored import (
    DetectorModel,
    FeatureModel,
    LabelModel,
    SpeechModel,
    StoredModel,
    TextModel,
)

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
    from zoo.inference.keras_engine import KerasRuntime  # Keras is there already, with the model.

    return KerasRuntime(programs(stored, **helpers))
