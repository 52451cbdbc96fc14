"""The programs of a classifier or a tagger."""

from typing import Any

from zoo._core.errors import ZooError
from zoo._core.ops import ops
from zoo.decoding.mask_predict import compact, likeliest, mean_where
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Name, Program, Row, Search
from zoo.decoding.search import Hypotheses
from zoo.pretrained.stored import LabelModel


class LabelPrograms:
    """Its search takes the likeliest label for the text, or for each word."""

    def __init__(self, stored: LabelModel) -> None:
        self.stored, self.models = stored, [stored.model]

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        for name in changes:
            raise ZooError(f"{name} does not apply to a classifier or a tagger")
        return defaults

    def presets(self, options: DecodingOptions) -> dict[str, DecodingOptions]:
        return {}

    def build(self, name: Name) -> Program:
        function = self._search if isinstance(name, Search) else self._log_probs
        return Program(function, self.stored.processor.inputs, self.stored.model.variables)

    def _log_probs(self, inputs: Row) -> Row:
        return {"log_probs": ops.log_softmax(self.stored.model(inputs["source"]))}

    def _search(self, inputs: Row) -> Row:
        labels, log_probs = likeliest(self.stored.model(inputs["source"])[:, None])
        wanted = inputs["source"][:, None, :, -1] > 0 if self.stored.tags_words else labels >= 0
        labels, lengths = compact(labels, wanted)
        return Hypotheses(labels, lengths, mean_where(log_probs, wanted), lengths < 0)._asdict()
