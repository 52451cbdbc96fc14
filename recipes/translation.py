"""Trains a translator from parallel text, or fine-tunes one, and writes its model folder.

zoo train translation --dataset multi30k --output_dir runs/multi30k
zoo train translation --train my.en,my.de --output_dir runs/mine
zoo train translation --train my.tsv --init_from google-t5/t5-small --output_dir runs/t5
"""

import dataclasses

from absl import flags

from zoo import ZooError, training
from zoo.models import ModelConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
recipe.define_parallel_text_flags()
recipe.define_training_flags()
flags.DEFINE_string("init_from", None, "Fine-tune this model, and keep its vocabulary.")
flags.DEFINE_string("source_language", None, "A multilingual --init_from's code for the sources.")
flags.DEFINE_string("target_language", None, "Its code for the targets. The model remembers both.")


def main() -> None:
    if FLAGS.init_from and recipe.given("size", "vocabulary_size"):
        raise ZooError("--init_from settles the size and the vocabulary; leave those flags out")
    if (languages := recipe.given("source_language", "target_language")) and not FLAGS.init_from:
        raise ZooError("--source_language and --target_language apply only with --init_from")
    size = FLAGS.size or "tiny"
    settings = recipe.begin("fine_tuning" if FLAGS.init_from else size)
    splits = recipe.read_parallel_text()

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.init_from))
    changes = recipe.given("dropout", "max_length", "vocabulary_size")
    if FLAGS.init_from:
        changes |= languages
        text_model = training.pretrained_text_model(FLAGS.init_from, splits.train, **changes)
    else:
        config = ModelConfig.from_size(size, **({"vocabulary_size": 8000} | changes))
        text_model = training.new_text_model(splits.train, config, settings.seed)
    text_model = dataclasses.replace(text_model, **recipe.given("prefix"))

    results = recipe.fit_text_model(text_model, splits, settings)
    card = training.model_card(text_model.model, splits.credit, results.scores, text_model.card)
    recipe.finish(dataclasses.replace(text_model, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
