"""What each kind of model computes, as programs for any runtime or export."""

from zoo import startup  # noqa: F401
from zoo.programs.labels import LabelPrograms
from zoo.programs.speech import SpeechPrograms
from zoo.programs.text import TextPrograms
from zoo.runtime.keras_runtime import KerasRuntime
from zoo.store.stored import LabelModel, SpeechModel, StoredModel, TextModel

_PROGRAMS = {TextModel: TextPrograms, SpeechModel: SpeechPrograms, LabelModel: LabelPrograms}


def runtime_for(stored: StoredModel, **helpers: TextModel | None) -> KerasRuntime:
    (programs,) = (x for kind, x in _PROGRAMS.items() if isinstance(stored, kind))
    return KerasRuntime(programs(stored, **helpers))
