"""Trains a translator that writes all its tokens at once, and writes its model folder.

zoo train parallel_translation --dataset multi30k --teacher multi30k-en-de --output_dir runs/nat
zoo train parallel_translation --train my.en,my.de --decoder ctc --output_dir runs/ctc
"""

import dataclasses

from absl import flags

import zoo
from zoo import training
from zoo.models import ModelConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
recipe.define_parallel_text_flags()
recipe.define_training_flags()
flags.DEFINE_string("teacher", None, "Learn this model's translations, with its vocabulary.")
flags.DEFINE_enum("decoder", "parallel", ["parallel", "ctc"], "Predict the length, or use blanks.")
flags.DEFINE_integer("upsample", None, "CTC's slots for each source token (default: 2).")

# A parallel decoder has the harder task: it wants more room and less dropout than these sizes have.
TUNED: dict[str, dict[str, float]] = {
    "tiny": {"intermediate_dim": 512, "dropout": 0.1},
    "small": {"dropout": 0.2},
}


def main() -> None:
    if FLAGS.teacher and FLAGS.vocabulary_size:
        raise zoo.ZooError("--teacher settles the vocabulary; leave --vocabulary_size out")
    if FLAGS.upsample and FLAGS.decoder != "ctc":
        raise zoo.ZooError("--upsample applies only to --decoder ctc")
    size = FLAGS.size or "tiny"
    settings = recipe.begin(f"parallel_{size}" if size in TUNED else size)
    splits = recipe.read_parallel_text()
    changes = recipe.given("decoder", "dropout", "max_length", "upsample", "vocabulary_size")
    config = ModelConfig.from_size(
        size, **({"vocabulary_size": 8000} | TUNED.get(size, {}) | changes)
    )

    teacher = None
    if FLAGS.teacher:
        teacher = dataclasses.replace(
            training.load_text_model(FLAGS.teacher), **recipe.given("prefix")
        )
        splits = splits._replace(train=training.distil(teacher, splits.train))

    training.choose_precision(FLAGS.precision)
    text_model = training.new_text_model(splits.train, config, settings.seed, teacher)
    text_model = dataclasses.replace(text_model, **recipe.given("prefix"))

    results = recipe.fit_text_model(text_model, splits, settings)
    results.scores.update(training.parallel_diagnostics(text_model, splits.valid))
    parent = teacher.card if teacher else ""
    card = training.model_card(text_model.model, splits.credit, results.scores, parent)
    recipe.finish(dataclasses.replace(text_model, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
