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
recipe.define_clean_flag()
recipe.define_lora_flag()
flags.DEFINE_list("columns", None, "The names or numbers of a table's word and tag columns.")
flags.DEFINE_enum("context", None, ["none", "window", "attention"], "How a word sees its context.")
flags.DEFINE_integer("window", None, "How many words the window covers (default: 3).")
flags.DEFINE_enum("input", None, ["one_hot", "embedding"], "How a word is represented.")

CONFIG = {"vocabulary_size": 30_000}
recipe.show_defaults(
    {
        "from scratch": ("tagging", vars(LabellerConfig.from_size("tiny", num_labels=2, **CONFIG))),
        "with --backbone": ("backbone", {"dropout": 0.1}),
    }
)


def main() -> None:
    if FLAGS.backbone and recipe.given("size", "vocabulary_size", "context", "window", "input"):
        raise ZooError("--backbone sets the size, vocabulary, context and input; leave those out")
    if FLAGS.context == "none" and FLAGS.window is not None:
        raise ZooError("--window does not apply to --context none")
    if FLAGS.lora_rank and not FLAGS.backbone:
        raise ZooError("--lora_rank applies only with --backbone")
    settings = recipe.begin("backbone" if FLAGS.backbone else "tagging", bool(FLAGS.lora_rank))
    splits, tags = recipe.read_labelled(
        lambda path: data.read_tagged(path, FLAGS.columns), FLAGS.clean
    )

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.backbone))
    changes = recipe.given("dropout", "max_length", "vocabulary_size", "context", "window", "input")
    if FLAGS.backbone:
        tagger = training.pretrained_label_model(Tagger, FLAGS.backbone, tags, **changes)
        if FLAGS.lora_rank:
            tagger.model.enable_lora(FLAGS.lora_rank)
    else:
        # The cost of one-hot inputs grows with the vocabulary, so keep it small.
        fields = {"vocabulary_size": 4000} if FLAGS.input == "one_hot" else CONFIG
        size = FLAGS.size or "tiny"
        config = LabellerConfig.from_size(size, num_labels=len(tags), **(fields | changes))
        tagger = training.new_label_model(Tagger, splits.train, tags, config)

    examples = training.encode_labelled(tagger, splits.train)
    pad_id = tagger.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = training.label_validator(tagger, splits.valid)
    folder, flagfile = recipe.claim_folder(), recipe.flagfile(settings)
    outcome = training.train(tagger, batches, settings, validate, folder, flags=flagfile)

    results = recipe.score(tagger, splits, outcome)
    card = training.model_card(
        tagger.model, splits.credit, results.scores, tagger.card, outcome.metric
    )
    recipe.finish(dataclasses.replace(tagger, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
