"""The steps of training that are particular to classifiers and taggers."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.examples import Example
from zoo.data.labelled import Label, Labelled, every_label, known_as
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
    """An untrained model.

    Args:
        kind: `Classifier` or `Tagger`.
        examples: the training data, from which it learns at most `config.vocabulary_size` features.
        labels: the names of its outputs.
        config: its architecture.
        **blocks: its `encoder_block`.
    """
    words = (word for example in examples for word in example.words)
    # A tagger's words are given. A classifier's text may have its punctuation attached.
    tokenizer = WordFeatures.learn(words, config.vocabulary_size, not issubclass(kind, Tagger))
    config = dataclasses.replace(config, vocabulary_size=tokenizer.size)
    return LabelModel(kind(config, **blocks), tokenizer, labels=labels)


def pretrained_label_model(
    kind: type[Labeller], preset: str, labels: Sequence[str], dropout: float = 0.1, **fields: Any
) -> LabelModel:
    """An untrained head on a KerasHub encoder.

    Args:
        kind: `Classifier` or `Tagger`.
        preset: the encoder's.
        labels: the names of its outputs.
        dropout, **fields: `LabellerConfig`'s.
    """
    backbone, tokenizer = load_backbone(preset, dropout=dropout)
    most = backbone.max_sequence_length
    config = LabellerConfig(
        num_labels=len(labels),
        vocabulary_size=backbone.vocabulary_size,
        dropout=dropout,
        **(fields | {"max_length": min(fields.get("max_length", most), most)}),
    )
    card = (
        f"The encoder is the KerasHub preset below. Its own page gives its terms.\n\n    {preset}"
    )
    return LabelModel(kind(config, backbone=backbone), tokenizer, card=card, labels=labels)


def encode_labelled(label_model: LabelModel, examples: Sequence[Labelled]) -> list[Example]:
    """What `label_model` learns for each window of the `examples`. A tagger's target has each
    word's tag at its first position.
    """
    number = {name: i for i, name in enumerate(label_model.labels, start=1)}
    encoded = []
    for _, words, labels in examples:
        ids = itertools.cycle(number[label.name] for label in labels)
        for window in label_model.tokenizer.windows(words, label_model.model.config.max_length):
            slots = window[:, -1] if label_model.tags_words else [True]
            encoded.append(Example(window, [next(ids) if labelled else 0 for labelled in slots]))
    return encoded


def evaluate_labels(predictor: Predictor, examples: Sequence[Labelled]) -> dict[str, Any]:
    """The accuracy and F1 of `predictor` on `examples`, as percentages.

    `confusion[truth][prediction]` is a count. `macro_f1` is the mean over the labels that occur
    in the data or in the predictions.
    """
    return label_evaluator(predictor, examples).run()


def label_evaluator(predictor: Predictor, examples: Sequence[Labelled]) -> Evaluator:
    """An output is an example's labels, with tabs between them."""
    names = predictor.labels
    known = known_as(examples[0].file, every_label(examples), names)

    def answer() -> tuple[list[str], Scores]:
        return ["\t".join(x.labels) for x in predictor.stream(x.words for x in examples)], {}

    def score(outputs: Sequence[str]) -> Scores:
        found: list[Label] = []
        for line, (output, example) in enumerate(zip(outputs, examples, strict=True), start=1):
            wanted = len(example.labels)
            own = output.strip().split("\t" if "\t" in output or wanted == 1 else None)
            if len(own) != wanted:
                raise ZooError(f"--hypotheses:{line}: has {len(own)} labels, not {wanted}")
            found += [Label(name, line) for name in own]
        meant = known_as("--hypotheses", found, names)
        truths = (known[label.name] for label in every_label(examples))
        return _scores(names, zip(truths, (meant[x.name] for x in found), strict=True))

    return Evaluator(answer, score, in_order(examples), confusion_table)


def _scores(names: Sequence[str], pairs: Iterable[tuple[str, str]]) -> Scores:
    confusion = {name: dict.fromkeys(names, 0) for name in names}
    for truth, prediction in pairs:
        confusion[truth][prediction] += 1
    counts = np.array([list(row.values()) for row in confusion.values()])
    right, involved = np.diag(counts), counts.sum(axis=0) + counts.sum(axis=1)
    f1 = {name: float(200 * x / n) for name, x, n in zip(names, right, involved, strict=True) if n}
    return {
        "accuracy": float(100 * right.sum() / counts.sum()),
        "macro_f1": sum(f1.values()) / len(f1),
        "predictions": int(counts.sum()),
        "f1": f1,
        "confusion": confusion,
    }


def confusion_table(scores: dict[str, Any]) -> str:
    """`evaluate_labels`'s matrix as text: a row for each true label, ending in its F1."""
    names = list(scores["f1"])
    rows = [["true \\ predicted", *names, "F1"]] + [
        [name, *(str(scores["confusion"][name][x]) for x in names), f"{scores['f1'][name]:.1f}"]
        for name in names
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(" ".join(map(str.rjust, row, widths)) for row in rows)
