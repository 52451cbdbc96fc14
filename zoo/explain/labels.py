"""Explains a classifier's label, or each of a tagger's tags."""

from typing import Any

import numpy as np

from zoo.backend import Tensor
from zoo.errors import ZooError
from zoo.explain.axes import Axis
from zoo.explain.explanation import Explanation
from zoo.explain.passes import Case, Passes
from zoo.inference import Predictor
from zoo.layers.recording import record
from zoo.validation import check_text


class _LabelPasses(Passes):
    def _look(self, states: Tensor, target: Tensor) -> Any:
        return record(self.model, lambda: self._memory(states))

    def _logits(self, states: Tensor, target: Tensor) -> Tensor:
        return self.model.logits(self._memory(states))


class LabelExplainer:
    """Such a model has no cross-attention. In its place stands the encoder's own attention, from
    the states that each label is read off: a word's first, or the mean of them all."""

    def __init__(self, predictor: Predictor, progress: bool) -> None:
        self._predictor, self._progress = predictor, progress
        self._passes = _LabelPasses(predictor.model)

    def __call__(self, text: Any, target: str | None) -> Explanation:
        check_text(text, "the source")
        stored, words = self._predictor.label_model, text.split()
        tokenizer, longest = stored.tokenizer, stored.model.config.max_length
        windows = tokenizer.windows(words, longest)
        if len(windows) != 1:
            raise ZooError(f"the source must have 1 to {tokenizer.room(longest)} tokens")
        (source,), labels = windows, self._labels(words, target)

        pieces = [(x.text, i) for i, word in enumerate(words) for x in tokenizer.pieces(word)]
        before, after = (Axis.of(*(x.text for x in y)) for y in (tokenizer.before, tokenizer.after))
        own = Axis([text for text, _ in pieces], words, [word for _, word in pieces])
        removable = np.repeat([False, True, False], [len(x.tokens) for x in (before, own, after)])
        removed = np.where(
            removable[:, None], np.array([*tokenizer.unknown.ids, 0], "int32"), source
        )
        states, baseline = (self._passes.front_end(x[None])[0][0] for x in (source, removed))

        units = np.arange(len(source))
        if stored.tags_words:
            slots = np.flatnonzero(source[:, -1])
            readout, names = np.eye(len(units))[slots], list(map("{}/{}".format, words, labels))
        else:
            slots, readout, names = units[:1], np.full((1, len(units)), 1 / len(units)), labels
        ids = np.array([stored.labels.index(label) for label in labels], "int32")
        layers = self._passes.look(states[None], ids[None]).get("encoder")
        weights = np.concatenate(layers) if layers else np.zeros((0, 0, len(units), len(units)))
        outputs = Axis.of(*names)
        return Explanation(
            {"cross": readout @ weights} | ({"encoder": weights} if layers else {}),
            source=before.then(own).then(after),
            target=outputs,
            read=outputs,
            case=Case(states, baseline, units, removable, ids, slots, ids),
            passes=self._passes,
            readout=readout,
            progress=self._progress,
        )

    def _labels(self, words: list[str], target: str | None) -> list[str]:
        predictor = self._predictor
        if target is None:
            return next(predictor.stream([words])).labels
        tags_words = predictor.label_model.tags_words
        labels = target.split() if tags_words else [target]
        if not set(labels) <= set(predictor.labels) or (tags_words and len(labels) != len(words)):
            each = " for each word" if tags_words else ""
            raise ZooError(f"the target must be one of {', '.join(predictor.labels):.200}{each}")
        return labels
