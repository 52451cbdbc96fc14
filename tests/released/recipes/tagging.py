"""Trains a model that gives each word a tag, and writes its model folder.

zoo train tagging --train train.conllu --valid dev.conllu --output_dir runs/tagger
zoo train tagging --train words.tsv --context window --input one_hot --output_dir runs/window
"""

import dataclasses

from absl import flags

from zoo import ZooError, data, training
from zoo.models import LabellerConfig, Tagger
from zoo.training import recipe

FLAGS = flags.FLAGS
recipe.define_label_flags("CoNLL-U, or a word and a tag on each line")
recipe.define_training_flags()
flags.DEFINE_list("columns", None, "The names or numbers of a table's word and tag columns.")
flags.DEFINE_enum("context", None, ["none", "window", "attention"], "Default: attention.")
flags.DEFINE_integer("window", None, "How many words the window covers (default: 3).")
flags.DEFINE_enum("input", None, ["one_hot", "embedding"], "Default: embedding.")


def main() -> None:
    if FLAGS.backbone and recipe.given("size", "vocabulary_size", "context", "window", "input"):
        raise ZooError(
            "--backbone settles the size, vocabulary, context and input; leave those out"
        )
    if FLAGS.context == "none" and FLAGS.window is not None:
        raise ZooError("--window does not apply to --context none")
    settings = recipe.begin("backbone" if FLAGS.backbone else "tagging")
    splits, tags = recipe.read_labelled(lambda path: data.read_tagged(path, FLAGS.columns))

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.backbone))
    changes = recipe.given("dropout", "max_length", "vocabulary_size", "context", "window", "input")
    if FLAGS.backbone:
        tagger = training.pretrained_label_model(Tagger, FLAGS.backbone, tags, **changes)
    else:
        # The work on a one-hot vector grows with its width.
        usual = {"vocabulary_size": 4000 if FLAGS.input == "one_hot" else 30_000}
        size = FLAGS.size or "tiny"
        config = LabellerConfig.from_size(size, num_labels=len(tags), **(usual | changes))
        tagger = training.new_label_model(Tagger, splits.train, tags, config)

    results = recipe.fit_label_model(tagger, splits, settings)
    card = training.model_card(tagger.model, splits.credit, results.scores, tagger.card)
    recipe.finish(dataclasses.replace(tagger, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
