"""Trains a model for a task whose answer is written as a sequence, and writes its model folder.

zoo train text_to_text --task summarisation --train talks.jsonl --init_from google/flan-t5-small \
    --output_dir runs/summaries
zoo train text_to_text --task parsing --train train.trees --output_dir runs/parser
"""

import dataclasses

from absl import flags

from zoo import ZooError, training
from zoo.data import TASKS
from zoo.models import ModelConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
flags.DEFINE_enum("task", None, list(TASKS), "How to read and score the data.", required=True)
recipe.define_task_flags()
recipe.define_training_flags()
flags.DEFINE_string("labels", None, "multi_label: a file that names labels 0, 1, ..., one a line.")
flags.DEFINE_string("init_from", None, "Fine-tune this model, such as google/flan-t5-small.")

# From scratch. These tasks have little data, and a label set needs little decoding.
TUNED: dict[str, dict[str, int]] = {
    "parsing": {"vocabulary_size": 1000, "num_encoder_layers": 3, "num_decoder_layers": 2},
    "multi_label": {"num_encoder_layers": 2, "num_decoder_layers": 1},
}


def main() -> None:
    if FLAGS.init_from and recipe.given("size", "vocabulary_size"):
        raise ZooError("--init_from settles the size and the vocabulary; leave those flags out")
    settings = recipe.begin("fine_tuning" if FLAGS.init_from else "text_to_text")
    splits, symbols = recipe.read_task(FLAGS.task, FLAGS.labels)

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.init_from))
    changes = recipe.given("dropout", "max_length", "vocabulary_size")
    if FLAGS.init_from:
        text_model = training.pretrained_text_model(FLAGS.init_from, splits.train, **changes)
    else:
        usual = {"vocabulary_size": 8000} | TUNED.get(FLAGS.task, {})
        config = ModelConfig.from_size(FLAGS.size or "tiny", **(usual | changes))
        plain = splits.train.without_targets() if symbols else splits.train
        text_model = training.new_text_model(plain, config, settings.seed)
    text_model = training.for_task(text_model, FLAGS.task, splits.train, symbols, FLAGS.max_length)
    text_model = dataclasses.replace(text_model, **recipe.given("prefix"))

    results = recipe.fit_text_model(text_model, splits, settings)
    card = training.model_card(text_model.model, splits.credit, results.scores, text_model.card)
    recipe.finish(dataclasses.replace(text_model, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
