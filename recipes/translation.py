"""Trains a translator from parallel text, or fine-tunes one, and writes its model folder.

zoo train translation --dataset multi30k --output_dir runs/multi30k
zoo train translation --train my.en,my.de --output_dir runs/mine
zoo train translation --train my.tsv --init_from google-t5/t5-small --output_dir runs/t5
zoo train translation --train en-de:de.tsv --train en-fr:fr.tsv --output_dir runs/both
"""

import dataclasses

from absl import flags

import zoo
from zoo import ZooError, data, training
from zoo.models import ModelConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
recipe.define_parallel_text_flags()
recipe.define_training_flags()
recipe.define_metric_flag()
recipe.define_set_flag()
recipe.define_back_translation_flags()
recipe.define_clean_flag()
recipe.define_vocabulary_flags()
recipe.define_lora_flag()
flags.DEFINE_enum(
    "units", None, ["sentencepiece", "character"], "What a token is (default: sentencepiece)."
)
flags.DEFINE_string("init_from", None, "Fine-tune this model, and keep its vocabulary.")
flags.DEFINE_string("source_language", None, "A multilingual --init_from's code for the sources.")
flags.DEFINE_string("target_language", None, "The code for the targets. The model stores both.")

CONFIG = {"vocabulary_size": 8000}
recipe.show_defaults(
    {
        f"for {size}": (size, vars(ModelConfig.from_size(size, **CONFIG)))
        for size in ("tiny", "small", "base", "big")
    }
    | {"with --init_from": ("fine_tuning", {})}
)


def main() -> None:
    fields, blocks = recipe.read_set_flag(pretrained=bool(FLAGS.init_from))
    if FLAGS.init_from and recipe.given("size", "vocabulary_size", "vocabulary", "units"):
        raise ZooError("--init_from sets the size and the vocabulary; leave those flags out")
    languages = recipe.given("source_language", "target_language")
    if languages and not FLAGS.init_from:
        raise ZooError("--source_language and --target_language apply only with --init_from")
    if FLAGS.lora_rank and not FLAGS.init_from:
        raise ZooError("--lora_rank applies only with --init_from")
    size = FLAGS.size or "tiny"
    settings = recipe.begin("fine_tuning" if FLAGS.init_from else size, bool(FLAGS.lora_rank))
    splits = recipe.read_parallel_text(FLAGS.clean)
    if FLAGS.reverse_model:
        splits = recipe.with_back_translations(splits, zoo.load(FLAGS.reverse_model))

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.init_from))
    changes = recipe.given("dropout", "max_length", "vocabulary_size") | fields
    if FLAGS.init_from:
        changes |= languages
        text_model = training.pretrained_text_model(FLAGS.init_from, splits.train, **changes)
    else:
        config = ModelConfig.from_size(size, **(CONFIG | changes))
        vocabulary = recipe.vocabulary()
        text_model = training.new_text_model(
            splits.train, config, settings.seed, vocabulary=vocabulary, units=FLAGS.units, **blocks
        )
    text_model = dataclasses.replace(text_model, **recipe.given("prefix"))
    targets = (pair.target for pair in splits.train.pairs)
    text_model = training.check_characters(text_model, targets, FLAGS.add_characters)
    if FLAGS.lora_rank:
        has_new_tokens = bool(FLAGS.add_characters or text_model.tokenizer.added_ids)
        text_model.model.enable_lora(FLAGS.lora_rank, tables=has_new_tokens)

    examples = training.encode_text(text_model, splits.train)
    pad_id = text_model.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = training.text_validator(text_model, splits.valid, FLAGS.tokenize, FLAGS.metric)
    folder, flagfile = recipe.claim_folder(), recipe.flagfile(settings)
    outcome = training.train(text_model, batches, settings, validate, folder, flags=flagfile)

    text_model, outcome = recipe.confirm_mode(text_model, splits.valid, outcome, FLAGS.tokenize)
    results = recipe.score(text_model, splits, outcome, FLAGS.tokenize)
    card = training.model_card(
        text_model.model, splits.credit, results.scores, text_model.card, outcome.metric
    )
    recipe.finish(dataclasses.replace(text_model, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
