"""Trains a model for a task whose answer is written as a sequence, and writes its model folder.

zoo train text_to_text --task summarisation --train talks.jsonl --init_from google/flan-t5-small \\
    --output_dir runs/summaries
zoo train text_to_text --task parsing --train train.trees --output_dir runs/parser
"""

import dataclasses

from absl import flags

from zoo import ZooError, data, training
from zoo.data import TASKS
from zoo.models import ModelConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
flags.DEFINE_enum("task", None, list(TASKS), "How to read and score the data.", required=True)
recipe.define_task_flags()
recipe.define_training_flags()
recipe.define_set_flag()
recipe.define_clean_flag()
recipe.define_vocabulary_flags()
recipe.define_lora_flag()
flags.DEFINE_enum(
    "units", None, ["sentencepiece", "character"], "What a token is (default: sentencepiece)."
)
flags.DEFINE_string("labels", None, "multi_label: a file that names labels 0, 1, ..., one a line.")
flags.DEFINE_string("init_from", None, "Fine-tune this model, such as google/flan-t5-small.")

# Smaller models for training from scratch: these tasks have little data, and label sets are short.
CONFIG_BY_TASK: dict[str, dict[str, int]] = {
    "parsing": {"vocabulary_size": 1000, "num_encoder_layers": 3, "num_decoder_layers": 2},
    "multi_label": {"num_encoder_layers": 2, "num_decoder_layers": 1},
}
CONFIG = {"vocabulary_size": 8000}
TINY = vars(ModelConfig.from_size("tiny", **CONFIG)) | {"max_length": 2048}
recipe.show_defaults(
    {"from scratch": ("text_to_text", TINY), "with --init_from": ("fine_tuning", {})}
)


def main() -> None:
    fields, blocks = recipe.read_set_flag(pretrained=bool(FLAGS.init_from))
    if FLAGS.lora_rank and not FLAGS.init_from:
        raise ZooError("--lora_rank applies only with --init_from")
    if FLAGS.init_from and recipe.given("size", "vocabulary_size", "vocabulary", "units"):
        raise ZooError("--init_from sets the size and the vocabulary; leave those flags out")
    defaults = "fine_tuning" if FLAGS.init_from else "text_to_text"
    settings = recipe.begin(defaults, lora=bool(FLAGS.lora_rank))
    splits, symbols = recipe.read_task(FLAGS.task, FLAGS.labels, FLAGS.clean)

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.init_from))
    changes = recipe.given("dropout", "max_length", "vocabulary_size") | fields
    if FLAGS.init_from:
        text_model = training.pretrained_text_model(FLAGS.init_from, splits.train, **changes)
    else:
        usual = CONFIG | CONFIG_BY_TASK.get(FLAGS.task, {})
        config = ModelConfig.from_size(FLAGS.size or "tiny", **(usual | changes))
        corpus = splits.train.without_targets() if symbols else splits.train
        vocabulary = recipe.vocabulary()
        text_model = training.new_text_model(
            corpus, config, settings.seed, vocabulary=vocabulary, units=FLAGS.units, **blocks
        )
    text_model = training.for_task(text_model, FLAGS.task, splits.train, symbols, FLAGS.max_length)
    text_model = dataclasses.replace(text_model, **recipe.given("prefix"))
    targets = [] if symbols else splits.train.targets
    text_model = training.check_characters(text_model, targets, FLAGS.add_characters)
    if FLAGS.lora_rank:
        has_new_tokens = bool(symbols or FLAGS.add_characters or text_model.tokenizer.added_ids)
        text_model.model.enable_lora(FLAGS.lora_rank, tables=has_new_tokens)

    examples = training.encode_text(text_model, splits.train)
    pad_id = text_model.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = training.text_validator(text_model, splits.valid)
    if splits.test:
        training.check_lengths(text_model, splits.test)  # Fail now, not after training.
    folder, flagfile = recipe.claim_folder(), recipe.flagfile(settings)
    outcome = training.train(text_model, batches, settings, validate, folder, flags=flagfile)

    results = recipe.score(text_model, splits, outcome)
    card = training.model_card(
        text_model.model, splits.credit, results.scores, text_model.card, outcome.metric
    )
    recipe.finish(dataclasses.replace(text_model, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
