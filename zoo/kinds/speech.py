"""Speech recognisers."""

import dataclasses
from typing import TYPE_CHECKING, Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.config import Design
from zoo.data import Clip, read_clips
from zoo.data.processors.audio import AudioProcessor
from zoo.inference import SpeechModel, Transcriber
from zoo.kinds.base import EvaluationData, need_data_file
from zoo.kinds.sequence import SequenceKind
from zoo.pretrained import families
from zoo.pretrained.folder import Folder

if TYPE_CHECKING:
    from zoo.export.graph.base import GraphProcessor
    from zoo.training.evaluation import Evaluator


class SpeechKind(SequenceKind):
    description = "a speech recogniser"
    stored_class = SpeechModel
    pipeline_class = Transcriber

    def settings(self, stored: SpeechModel) -> dict[str, Any]:
        # A family's prompter is a dataclass. It is stored under the name of that family.
        prompter: Any = stored.prompter
        return {prompter.family: dataclasses.asdict(prompter)} if prompter else {}

    def read_own_settings(self, folder: Folder, config: Fields, design: Design) -> dict[str, Any]:
        for name in families.NAMES:
            if config.get(name, {}) and (restore := families.family(name).restore):
                return restore(folder, config.section(name))
        return {}

    def pipeline(
        self, stored: SpeechModel, helpers: dict[str, Any], options: dict[str, Any]
    ) -> Transcriber:
        if "ensemble" in helpers:
            raise ZooError("an ensemble applies only to text models; leave it out")
        if "rerank" in helpers or isinstance(helpers.get("draft"), str):
            raise ZooError("--rerank and --draft source apply only to text models; leave them out")
        return Transcriber(stored, **helpers, **options)

    def metric(self, stored: SpeechModel) -> str:
        return "WER"

    def read_examples(self, loaded: Transcriber, data: EvaluationData) -> list[Clip]:
        return read_clips(need_data_file(data), data.columns)

    def evaluator(
        self, loaded: Transcriber, examples: list[Clip], tokenize: str | None = None
    ) -> "Evaluator":
        from zoo.training.evaluation import speech_evaluator

        return speech_evaluator(loaded, examples, tokenize)

    def explainer(self, loaded: Transcriber, progress: bool) -> Any:
        from zoo.explain.speech import SpeechExplainer

        return SpeechExplainer(loaded, progress)

    def graph_processor(self, processor: AudioProcessor) -> "GraphProcessor":
        from zoo.export.graph.audio import in_graph

        return in_graph(processor)


KIND = SpeechKind()
