"""Trains a model that gives a text one label, and writes its model folder.

zoo train classification --train reviews.csv --output_dir runs/sentiment
zoo train classification --train reviews.csv --backbone hf://distilbert/distilbert-base-uncased \
    --output_dir runs/distilbert
"""

import dataclasses

from absl import flags

from zoo import ZooError, data, training
from zoo.models import Classifier, LabellerConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
recipe.define_label_flags("a TSV, CSV or JSONL file with the columns text and label")
recipe.define_training_flags()
flags.DEFINE_list("columns", None, "The names or numbers of the text and label columns.")


def main() -> None:
    if FLAGS.backbone and recipe.given("size", "vocabulary_size"):
        raise ZooError("--backbone settles the size and the vocabulary; leave those flags out")
    settings = recipe.begin("backbone" if FLAGS.backbone else "classification")
    splits, labels = recipe.read_labelled(lambda path: data.read_classified(path, FLAGS.columns))

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.backbone))
    changes = recipe.given("dropout", "max_length", "vocabulary_size")
    if FLAGS.backbone:
        classifier = training.pretrained_label_model(Classifier, FLAGS.backbone, labels, **changes)
    else:
        usual = {"vocabulary_size": 30_000, "dropout": 0.1}
        usual |= {"feature_dropout": 0.25, "word_dropout": 0.1}
        size = FLAGS.size or "tiny"
        config = LabellerConfig.from_size(size, num_labels=len(labels), **(usual | changes))
        classifier = training.new_label_model(Classifier, splits.train, labels, config)

    results = recipe.fit_label_model(classifier, splits, settings)
    card = training.model_card(classifier.model, splits.credit, results.scores, classifier.card)
    recipe.finish(dataclasses.replace(classifier, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
