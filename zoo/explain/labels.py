"""Explains a classifier's label, or each of a tagger's tags."""

from typing import Any

import numpy as np

from zoo._core.backend import Tensor
from zoo._core.errors import ZooError
from zoo.explain.explanation import Explanation
from zoo.explain.inputs import Axis, word_units
from zoo.explain.part import Part
from zoo.explain.passes import Case, Passes
from zoo.inference import Predictor
from zoo.layers.capture import capture


class _LabelPasses(Passes):
    def _look(self, states: Tensor, target: Tensor) -> Any:
        return capture(self.model, lambda: self._memory(states))

    def _logits(self, states: Tensor, target: Tensor) -> Tensor:
        return self.model.logits(self._memory(states))


class LabelExplainer:
    """Explains a model without cross-attention. The cross map shows the encoder's self-attention
    from the states that predict each label: a word's first token, or the mean of all tokens."""

    def __init__(self, predictor: Predictor, progress: bool) -> None:
        self._predictor, self._progress = predictor, progress
        self._passes = _LabelPasses(predictor)

    def __call__(self, text: str, target: str | None) -> Explanation:
        stored = self._predictor.stored
        given = word_units(stored.processor, text)
        words = text.split()
        source = given.row["source"]
        labels = self._labels(words, target)
        states, baseline = map(self._passes.states, (given.row, given.removed))

        units = np.arange(len(source))
        if stored.tags_words:
            slots = np.flatnonzero(source[:, -1])
            readout = np.eye(len(units))[slots]
            names = list(map("{}/{}".format, words, labels))
        else:
            slots = units[:1]
            readout = np.full((1, len(units)), 1 / len(units))
            names = labels
        ids = np.array([stored.labels.index(label) for label in labels], "int32")
        layers = self._passes.look(states[None], ids[None]).get("encoder")
        weights = np.concatenate(layers) if layers else np.zeros((0, 0, len(units), len(units)))
        outputs = Axis.of(*names)
        part = Part(
            {"cross": readout @ weights} | ({"encoder": weights} if layers else {}),
            source=given.axis,
            target=outputs,
            read=outputs,
            case=Case(states, baseline, units, given.removable, ids, slots, ids),
            passes=self._passes,
            readout=readout,
            progress=self._progress,
        )
        return Explanation([part], " ".join(labels), is_given=target is not None)

    def _labels(self, words: list[str], target: str | None) -> list[str]:
        predictor = self._predictor
        if target is None:
            return next(predictor.stream([words])).labels
        tags_words = predictor.stored.tags_words
        labels = target.split() if tags_words else [target]
        if not set(labels) <= set(predictor.labels) or (tags_words and len(labels) != len(words)):
            each = " for each word" if tags_words else ""
            raise ZooError(f"the target must be one of {', '.join(predictor.labels):.200}{each}")
        return labels
