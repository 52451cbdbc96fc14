"""Models from a series of vectors to text."""

from typing import TYPE_CHECKING

from zoo.data.processors.features import FeatureProcessor
from zoo.inference import Describer, FeatureModel
from zoo.kinds.sequence import SequenceKind

if TYPE_CHECKING:
    from zoo.export.graph.base import GraphProcessor


class FeatureKind(SequenceKind):
    description = "a model from feature vectors to text"
    stored_class = FeatureModel
    pipeline_class = Describer

    def graph_processor(self, processor: FeatureProcessor) -> "GraphProcessor":
        from zoo.export.graph.features import in_graph

        return in_graph(processor)


KIND = FeatureKind()
