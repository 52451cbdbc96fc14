"""A loaded classifier or tagger, to call on strings."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from zoo import backend
from zoo.errors import ZooError
from zoo.inference.batching import Batcher
from zoo.inference.engine import use_xla
from zoo.inference.settings import RunOptions
from zoo.inference.texts import CHUNK_LINES
from zoo.pretrained.stored import LabelModel
from zoo.progress import progress_bar
from zoo.validation import check_text

# A text, whose words are what spaces part; or its words.
Text = str | Sequence[str]


class Prediction(NamedTuple):
    """A classifier gives one label, and a tagger one for each word. An empty text gets none."""

    words: list[str]
    labels: list[str]
    probabilities: np.ndarray  # for each of `labels`, those of all the model's labels


class Predictor:
    """Labels texts, or their words. The options are the fields of `RunOptions`.

    A text that is longer than the model takes is cut into equal windows. A classifier then gives
    the label that is likeliest over them all.

    Attributes:
        model: the `keras.Model`.
        labels: the names of its outputs.
    """

    verb = "predict"

    def __init__(self, label_model: LabelModel, **options: Any) -> None:
        self.label_model, self.model = label_model, label_model.model
        self.labels = list(label_model.labels)
        self._run = RunOptions()
        self._run = self._options(options)
        self._compiled = functools.cache(self._compile)

    def __call__(self, texts: str | Iterable[Text], **options: Any) -> Any:
        """For one text or each of several: its label, or from a tagger its `(word, tag)` pairs."""
        outputs = [
            list(zip(words, labels, strict=True))
            if self.label_model.tags_words
            else "".join(labels)
            for words, labels, _ in self.stream(texts, **options)
        ]
        return outputs[0] if isinstance(texts, str) else outputs

    def stream(
        self, texts: str | Iterable[Text], chunk_size: int | None = None, **options: Any
    ) -> Iterator[Prediction]:
        """Each text's `Prediction`. It holds only `chunk_size` texts at a time."""
        run = self._options(options)
        lines = itertools.starmap(
            _words, enumerate([texts] if isinstance(texts, str) else texts, 1)
        )
        while chunk := list(itertools.islice(lines, chunk_size or CHUNK_LINES)):
            yield from self._predict(chunk, run)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        self.label_model.save(folder, overwrite)

    def _options(self, changes: dict[str, Any]) -> RunOptions:
        given = {name: value for name, value in changes.items() if value is not None}
        for name in given.keys() - dataclasses.asdict(self._run).keys():
            raise ZooError(f"{name} does not apply to a classifier or a tagger")
        return dataclasses.replace(self._run, **given)

    def _compile(self, xla: bool) -> Any:
        def log_probs(source: backend.Tensor) -> backend.Tensor:
            return ops.log_softmax(self.model.logits(self.model.encoder(source)))

        return backend.compile_function(log_probs, self.model.variables, xla)

    def _predict(self, texts: list[list[str]], run: RunOptions) -> Iterator[Prediction]:
        tokenizer, longest = self.label_model.tokenizer, self.model.config.max_length
        windows = [tokenizer.windows(words, longest) for words in texts]
        found = self._log_probs([window for own in windows for window in own], run)
        for words, own in zip(texts, windows, strict=True):
            rows = np.concatenate(
                [np.zeros((0, len(self.labels))), *itertools.islice(found, len(own))]
            )
            if own and not self.label_model.tags_words:
                rows = rows.mean(axis=0, keepdims=True)
                rows -= np.logaddexp.reduce(rows, axis=1)
            yield Prediction(words, [self.labels[i] for i in rows.argmax(axis=1)], np.exp(rows))

    def _log_probs(self, windows: list[np.ndarray], run: RunOptions) -> Iterator[np.ndarray]:
        """`[1, labels]` for each window, or from a tagger `[words, labels]`."""
        xla, config, found = (
            use_xla(run.engine, len(windows), run.batch_size),
            self.model.config,
            {},
        )
        batcher = Batcher(run.batch_size, xla, config.pad_id, config.max_length)
        batches = list(batcher.batches(list(map(len, windows))))
        with progress_bar(run.progress) as bar:
            for rows, height in bar.track(batches, description="Predicting"):
                source = batcher.pad([windows[row] for row in rows], height)
                for row, slots, own in zip(rows, self._compiled(xla)(source), source, strict=False):
                    found[row] = slots[own[:, -1] > 0] if self.label_model.tags_words else slots
        return map(found.pop, range(len(windows)))


def _words(number: int, text: Any) -> list[str]:
    is_split = isinstance(text, list | tuple)
    for part in text if is_split else [text]:
        check_text(part, f"line {number}")
    return list(text) if is_split else text.split()
