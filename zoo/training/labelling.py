"""Builds, encodes data for and evaluates classifiers and taggers."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.examples import Example
from zoo.data.labelled import Label, Labelled, canonical_labels, every_label
from zoo.data.tokenizers.words import WordFeatures
from zoo.inference import LabelModel, Predictor
from zoo.models import LabellerConfig, Tagger
from zoo.models.labeller import Labeller
from zoo.pretrained.keras_model import load_backbone
from zoo.training.evaluation import Evaluator, Scores, in_order


def new_label_model(
    kind: type[Labeller],
    examples: Sequence[Labelled],
    labels: Sequence[str],
    config: LabellerConfig,
    **blocks: Any,
) -> LabelModel:
    """Returns an untrained classifier or tagger, as a `LabelModel`.

    Args:
        kind: `Classifier` or `Tagger`.
        examples: the training data, from which it learns at most `config.vocabulary_size` features.
        labels: the names of its outputs.
        config: its architecture.
        **blocks: its `encoder_block`.

    Example:
        >>> from zoo import data, models, training
        >>> reviews, labels = data.read_classified("reviews.csv"), ["negative", "positive"]
        >>> config = models.LabellerConfig(num_labels=2, vocabulary_size=10_000)
        >>> classifier = training.new_label_model(models.Classifier, reviews, labels, config)
        >>> examples = training.encode_labelled(classifier, reviews)
        >>> batches = data.Batches(examples, 4096, config.pad_id)  # for `train`
        >>> validate = training.label_validator(classifier, data.read_classified("valid.csv"))
    """
    words = (word for example in examples for word in example.words)
    # A tagger's words are given. A classifier's text may have its punctuation attached.
    tokenizer = WordFeatures.learn(words, config.vocabulary_size, not issubclass(kind, Tagger))
    config = dataclasses.replace(config, vocabulary_size=tokenizer.size)
    return LabelModel(kind(config, **blocks), tokenizer, labels=labels)


def pretrained_label_model(
    kind: type[Labeller], preset: str, labels: Sequence[str], dropout: float = 0.1, **fields: Any
) -> LabelModel:
    """Returns a classifier or tagger with an untrained head on a pretrained KerasHub encoder.

    Args:
        kind: `Classifier` or `Tagger`.
        preset: the encoder's KerasHub preset.
        labels: the names of its outputs.
        dropout, **fields: fields of its `LabellerConfig`.

    Example:
        >>> from zoo import models, training
        >>> preset, labels = "hf://distilbert/distilbert-base-uncased", ["negative", "positive"]
        >>> classifier = training.pretrained_label_model(models.Classifier, preset, labels)
    """
    backbone, tokenizer = load_backbone(preset, dropout=dropout)
    limit = backbone.max_sequence_length
    config = LabellerConfig(
        num_labels=len(labels),
        vocabulary_size=backbone.vocabulary_size,
        dropout=dropout,
        **(fields | {"max_length": min(fields.get("max_length", limit), limit)}),
    )
    card = "The encoder is the KerasHub preset below. Its own page gives its terms."
    card += f"\n\n    {preset}"
    return LabelModel(kind(config, backbone=backbone), tokenizer, card=card, labels=labels)


def encode_labelled(label_model: LabelModel, examples: Sequence[Labelled]) -> list[Example]:
    """Encodes the `examples` for `label_model`, giving one training example per window.

    A tagger's target has each word's tag at the word's first position, and 0 elsewhere.

    Example:
        See `zoo.training.new_label_model`.
    """
    label_ids = {name: i for i, name in enumerate(label_model.labels, start=1)}
    encoded = []
    for _, words, labels in examples:
        ids = itertools.cycle(label_ids[label.name] for label in labels)
        for window in label_model.tokenizer.windows(words, label_model.model.config.max_length):
            has_label = window[:, -1] if label_model.tags_words else [True]
            encoded.append(Example(window, [next(ids) if x else 0 for x in has_label]))
    return encoded


def evaluate_labels(predictor: Predictor, examples: Sequence[Labelled]) -> dict[str, Any]:
    """Returns the accuracy and F1 of `predictor` on `examples`, as percentages.

    `confusion[truth][prediction]` is a count. `macro_f1` is the mean over the labels that occur
    in the data or in the predictions.

    Example:
        >>> import zoo
        >>> from zoo import data, training
        >>> reviews = data.read_classified("reviews.csv")
        >>> accuracy = training.evaluate_labels(zoo.load("runs/sentiment"), reviews)["accuracy"]
    """
    return label_evaluator(predictor, examples).run()


def label_evaluator(predictor: Predictor, examples: Sequence[Labelled]) -> Evaluator:
    """Returns an evaluator whose outputs are each example's labels, separated by tabs."""
    names = predictor.labels
    known = canonical_labels(examples[0].file, every_label(examples), names)

    def predict() -> tuple[list[str], Scores]:
        return ["\t".join(x.labels) for x in predictor.stream(x.words for x in examples)], {}

    def score(outputs: Sequence[str]) -> Scores:
        predicted: list[Label] = []
        for line, (output, example) in enumerate(zip(outputs, examples, strict=True), start=1):
            wanted = len(example.labels)
            labels = output.strip().split("\t" if "\t" in output or wanted == 1 else None)
            if len(labels) != wanted:
                raise ZooError(f"--hypotheses:{line}: has {len(labels)} labels, not {wanted}")
            predicted += [Label(name, line) for name in labels]
        canonical = canonical_labels("--hypotheses", predicted, names)
        truths = (known[label.name] for label in every_label(examples))
        return _scores(names, zip(truths, (canonical[x.name] for x in predicted), strict=True))

    return Evaluator(predict, score, in_order(examples), confusion_table)


def _scores(names: Sequence[str], pairs: Iterable[tuple[str, str]]) -> Scores:
    confusion = {name: dict.fromkeys(names, 0) for name in names}
    for truth, prediction in pairs:
        confusion[truth][prediction] += 1
    counts = np.array([list(row.values()) for row in confusion.values()])
    correct = np.diag(counts)
    totals = counts.sum(axis=0) + counts.sum(axis=1)  # each label's predictions plus references
    f1 = {name: float(200 * x / n) for name, x, n in zip(names, correct, totals, strict=True) if n}
    return {
        "accuracy": float(100 * correct.sum() / counts.sum()),
        "macro_f1": sum(f1.values()) / len(f1),
        "predictions": int(counts.sum()),
        "f1": f1,
        "confusion": confusion,
    }


def confusion_table(scores: dict[str, Any]) -> str:
    """Formats the confusion matrix in `scores`: a row for each true label, ending in its F1."""
    names = list(scores["f1"])
    rows = [["true \\ predicted", *names, "F1"]]
    for name in names:
        counts = [str(scores["confusion"][name][prediction]) for prediction in names]
        rows.append([name, *counts, f"{scores['f1'][name]:.1f}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(" ".join(map(str.rjust, row, widths)) for row in rows)
