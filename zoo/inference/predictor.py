"""A loaded classifier or tagger, to call on strings, and its programs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.ops import ops
from zoo._core.validation import check_text
from zoo.decoding.mask_predict import compact, likeliest, mean_where
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Labels, Program, ProgramKey, Row, Search
from zoo.decoding.search import Hypotheses
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.inference.text.translator import CHUNK_LINES
from zoo.pretrained.stored import LabelModel

# A text, whose words are what spaces part; or its words.
Text = str | Sequence[str]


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

    def build(self, name: ProgramKey) -> Program:
        function = self._search if isinstance(name, Search) else self._log_probs
        return Program(function, self.stored.processor.inputs, self.stored.model.variables)

    def _log_probs(self, inputs: Row) -> Row:
        return {"log_probs": ops.log_softmax(self.stored.model(inputs["source"]))}

    def _search(self, inputs: Row) -> Row:
        labels, log_probs = likeliest(self.stored.model(inputs["source"])[:, None])
        wanted = inputs["source"][:, None, :, -1] > 0 if self.stored.tags_words else labels >= 0
        labels, lengths = compact(labels, wanted)
        return Hypotheses(labels, lengths, mean_where(log_probs, wanted), lengths < 0)._asdict()


class Prediction(NamedTuple):
    """A classifier gives one label, and a tagger one for each word. An empty text gets none.

    Attributes:
        words, labels: the text's words, and what it was given.
        probabilities: `[labels, num_labels]`: for each, those of all the model's labels.
    """

    words: list[str]
    labels: list[str]
    probabilities: np.ndarray


class Predictor(Pipeline):
    """Labels texts, or their words, with a `label_model`. The options are those of `RunOptions`.

    A text that is longer than the model takes is cut into equal windows. A classifier then gives
    the label that is likeliest over them all.

    Attributes:
        labels: the names of its outputs.
    """

    verb = "predict"
    programs_class = LabelPrograms

    def __init__(self, label_model: LabelModel, **options: Any) -> None:
        super().__init__(label_model, RunOptions(), options)
        self.labels = list(label_model.labels)

    def __call__(self, texts: str | Iterable[Text], **options: Any) -> Any:
        """For one text or each of several `texts`: its label, or from a tagger its `(word, tag)`
        pairs. `options` hold for this call.
        """
        outputs = [
            list(zip(words, labels, strict=True)) if self.stored.tags_words else "".join(labels)
            for words, labels, _ in self.stream(texts, **options)
        ]
        return outputs[0] if isinstance(texts, str) else outputs

    def stream(
        self, texts: str | Iterable[Text], chunk_size: int | None = None, **options: Any
    ) -> Iterator[Prediction]:
        """The `Prediction` of each of the `texts`, `chunk_size` at a time, with any `options`."""
        _, run = self._settle(options)
        each = [texts] if isinstance(texts, str) else texts
        lines = itertools.starmap(_words, enumerate(each, start=1))
        while chunk := list(itertools.islice(lines, chunk_size or CHUNK_LINES)):
            yield from self._predict(chunk, run)

    def _predict(self, texts: list[list[str]], run: RunOptions) -> Iterator[Prediction]:
        windows = [
            self.tokenizer.windows(words, self.stored.model.config.max_length) for words in texts
        ]
        found = iter(self.engine.run(Labels(), [{"source": x} for y in windows for x in y], run))
        for words, own in zip(texts, windows, strict=True):
            parts = [next(found)["log_probs"] for _ in own]
            if self.stored.tags_words:
                parts = [x[np.flatnonzero(y[:, -1])] for x, y in zip(parts, own, strict=True)]
            elif parts:
                mean = np.mean(parts, axis=0)
                parts = [mean - np.logaddexp.reduce(mean, axis=1)]
            rows = np.concatenate([np.zeros((0, len(self.labels))), *parts])
            yield Prediction(words, [self.labels[i] for i in rows.argmax(axis=1)], np.exp(rows))


def _words(number: int, text: Any) -> list[str]:
    is_split = isinstance(text, list | tuple)
    for part in text if is_split else [text]:
        check_text(part, f"line {number}")
    return list(text) if is_split else text.split()
