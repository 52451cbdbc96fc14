"""The pipeline and the programs of a text classifier or a word tagger."""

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

Text = str | Sequence[str]  # a string, which is split at white space, or its words


class LabelPrograms:
    """Implements `Programs`. Its search takes the likeliest label for the text or each word."""

    def __init__(self, stored: LabelModel) -> None:
        self.stored, self.models = stored, [stored.model]

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        if changes:
            raise ZooError(f"{next(iter(changes))} does not apply to a classifier or a tagger")
        return defaults

    def presets(self, options: DecodingOptions) -> dict[str, DecodingOptions]:
        return {}

    def build(self, key: ProgramKey) -> Program:
        function = self._search if isinstance(key, Search) else self._log_probs
        return Program(function, self.stored.processor.inputs, self.stored.model.variables)

    def _log_probs(self, inputs: Row) -> Row:
        return {"log_probs": ops.log_softmax(self.stored.model(inputs["source"]))}

    def _search(self, inputs: Row) -> Row:
        labels, log_probs = likeliest(self.stored.model(inputs["source"])[:, None])
        # The source's last column marks each word's first piece, which carries its tag.
        wanted = inputs["source"][:, None, :, -1] > 0 if self.stored.tags_words else labels >= 0
        labels, lengths = compact(labels, wanted)
        return Hypotheses(labels, lengths, mean_where(log_probs, wanted), lengths < 0)._asdict()


class Prediction(NamedTuple):
    """A classifier gives one label, and a tagger one for each word. An empty text gets none.

    Attributes:
        words, labels: the text's words, and the predicted labels.
        probabilities: `[labels, num_labels]`: the distribution behind each predicted label.

    Example:
        See `zoo.inference.Predictor`.
    """

    words: list[str]
    labels: list[str]
    probabilities: np.ndarray


class Predictor(Pipeline[LabelModel, RunOptions]):
    """Labels texts, or their words. `zoo.load` returns one for a classifier or a tagger.

    A text that is longer than the model takes is cut into equal windows. A classifier then gives
    the label that is likeliest over them all.

    Args:
        label_model: the model, its tokenizer and its labels.
        **options: `engine`, `batch_size` and `progress`.

    Attributes:
        labels: the names of the model's classes.

    Example:
        >>> import zoo
        >>> classifier = zoo.load("runs/sentiment")  # from `zoo train classification`
        >>> labels = classifier(["A fine film.", "A dull film."])
        >>> (prediction,) = classifier.stream(["A fine film."])  # a Prediction
        >>> by_label = dict(zip(classifier.labels, prediction.probabilities[0]))
    """

    verb = "predict"
    programs_class = LabelPrograms

    def __init__(self, label_model: LabelModel, **options: Any) -> None:
        super().__init__(label_model, RunOptions(), options)
        self.labels = list(label_model.labels)

    def __call__(self, texts: str | Iterable[Text], **options: Any) -> Any:
        """Returns the label of one text, or a list for several `texts`. In place of a label, a
        tagger gives `(word, tag)` pairs. `options` apply to this call only."""
        outputs = [
            list(zip(words, labels, strict=True)) if self.stored.tags_words else "".join(labels)
            for words, labels, _ in self.stream(texts, **options)
        ]
        return outputs[0] if isinstance(texts, str) else outputs

    def stream(
        self, texts: str | Iterable[Text], chunk_size: int | None = None, **options: Any
    ) -> Iterator[Prediction]:
        """Yields a `Prediction` for each of the `texts`, `chunk_size` at a time, with `options`."""
        _, run = self._resolve_options(options)
        inputs = [texts] if isinstance(texts, str) else texts
        lines = itertools.starmap(_words, enumerate(inputs, start=1))
        while chunk := list(itertools.islice(lines, chunk_size or CHUNK_LINES)):
            yield from self._predict(chunk, run)

    def _predict(self, texts: list[list[str]], run: RunOptions) -> Iterator[Prediction]:
        max_length = self.stored.model.config.max_length
        windows = [self.tokenizer.windows(words, max_length) for words in texts]
        sources = [{"source": window} for of_text in windows for window in of_text]
        results = iter(self.engine.run(Labels(), sources, run))
        for words, of_text in zip(texts, windows, strict=True):
            parts = [next(results)["log_probs"] for _ in of_text]
            if self.stored.tags_words:
                pairs = zip(parts, of_text, strict=True)
                parts = [part[np.flatnonzero(window[:, -1])] for part, window in pairs]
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
