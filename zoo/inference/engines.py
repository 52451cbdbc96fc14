"""What each kind of model computes, as programs for any engine or export."""

from zoo.inference.detector import DetectionPrograms
from zoo.inference.engine import Engine
from zoo.inference.litert.model import LiteEngine, LiteModel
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


def engine_for(stored: StoredModel, **helpers: TextModel | str | None) -> Engine:
    if isinstance(stored.model, Engine):
        return stored.model
    (programs,) = (x for kind, x in _PROGRAMS.items() if isinstance(stored, kind))
    if isinstance(stored.model, LiteModel):
        return LiteEngine(programs(stored, **helpers))
    from zoo.inference.keras_engine import KerasEngine  # Keras is there already, with the model.

    return KerasEngine(programs(stored, **helpers))
