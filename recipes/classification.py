"""Trains a model that gives a text one label, and writes its model folder.

zoo train classification --train reviews.csv --output_dir runs/sentiment
zoo train classification --train reviews.csv --backbone hf://distilbert/distilbert-base-uncased \\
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
recipe.define_clean_flag()
recipe.define_lora_flag()
flags.DEFINE_list("columns", None, "The names or numbers of the text and label columns.")

CONFIG = {"vocabulary_size": 30_000, "dropout": 0.1, "feature_dropout": 0.25, "word_dropout": 0.1}
TINY = vars(LabellerConfig.from_size("tiny", num_labels=2, **CONFIG))
recipe.show_defaults(
    {"from scratch": ("classification", TINY), "with --backbone": ("backbone", {"dropout": 0.1})}
)


def main() -> None:
    if FLAGS.backbone and recipe.given("size", "vocabulary_size"):
        raise ZooError("--backbone sets the size and the vocabulary; leave those flags out")
    if FLAGS.lora_rank and not FLAGS.backbone:
        raise ZooError("--lora_rank applies only with --backbone")
    defaults = "backbone" if FLAGS.backbone else "classification"
    settings = recipe.begin(defaults, lora=bool(FLAGS.lora_rank))
    splits, labels = recipe.read_labelled(
        lambda path: data.read_classified(path, FLAGS.columns), FLAGS.clean
    )

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.backbone))
    changes = recipe.given("dropout", "max_length", "vocabulary_size")
    if FLAGS.backbone:
        classifier = training.pretrained_label_model(Classifier, FLAGS.backbone, labels, **changes)
        if FLAGS.lora_rank:
            classifier.model.enable_lora(FLAGS.lora_rank)
    else:
        size = FLAGS.size or "tiny"
        config = LabellerConfig.from_size(size, num_labels=len(labels), **(CONFIG | changes))
        classifier = training.new_label_model(Classifier, splits.train, labels, config)

    examples = training.encode_labelled(classifier, splits.train)
    pad_id = classifier.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = training.label_validator(classifier, splits.valid)
    folder, flagfile = recipe.claim_folder(), recipe.flagfile(settings)
    outcome = training.train(classifier, batches, settings, validate, folder, flags=flagfile)

    results = recipe.score(classifier, splits, outcome)
    card = training.model_card(
        classifier.model, splits.credit, results.scores, classifier.card, outcome.metric
    )
    recipe.finish(dataclasses.replace(classifier, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
