"""Trains a translator that is fast, mostly by writing all tokens at once, and writes its folder.

zoo train parallel_translation --dataset multi30k --teacher multi30k-en-de --decoder ctc \\
    --teacher_beam_size 1 --splices 300000 --output_dir runs/ctc
zoo train parallel_translation --train my.en,my.de --output_dir runs/nat
"""

import dataclasses

from absl import flags

import zoo
from zoo import data, training
from zoo.models import ModelConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
recipe.define_parallel_text_flags()
recipe.define_training_flags()
recipe.define_clean_flag()
recipe.define_vocabulary_flags()
flags.DEFINE_enum(
    "units", None, ["sentencepiece", "character"], "What a token is (default: sentencepiece)."
)
flags.DEFINE_string("teacher", None, "Start from this model, and learn its translations.")
flags.DEFINE_integer("teacher_beam_size", None, "1 translates far sooner (default: its own).")
flags.DEFINE_string("source_language", None, "A multilingual teacher's code for the sources.")
flags.DEFINE_string("target_language", None, "Its code for the targets.")
flags.DEFINE_string("untranslated", None, "More sources for the teacher, one on each line.")
flags.DEFINE_integer(
    "splices", None, "Make this many more sources by splicing the others (default: 0).", 0
)
flags.DEFINE_enum(
    "decoder",
    "parallel",
    ["parallel", "ctc", "autoregressive"],
    "Predict the length, use blanks, or write from left to right.",
)
flags.DEFINE_integer("num_decoder_layers", None, "1 makes an autoregressive student fast.")
flags.DEFINE_integer("upsample", None, "CTC's slots for each source token (default: 2).")

# A parallel decoder has the harder task: it wants more room and less dropout than these sizes have.
TUNED: dict[str, dict[str, float]] = {
    "tiny": {"intermediate_dim": 512, "dropout": 0.1},
    "small": {"dropout": 0.2},
}
USUAL = {"vocabulary_size": 8000}
recipe.show_defaults(
    {
        f"for {x}": (f"parallel_{x}", vars(ModelConfig.from_size(x, **(USUAL | own))))
        for x, own in TUNED.items()
    }
    | {"in a teacher's shape": ("student", {"dropout": 0.0})}
)


def main() -> None:
    if FLAGS.teacher and recipe.given("vocabulary_size", "vocabulary", "units"):
        raise zoo.ZooError("--teacher settles the vocabulary; leave its flags out")
    if FLAGS.upsample and FLAGS.decoder != "ctc":
        raise zoo.ZooError("--upsample applies only to --decoder ctc")
    languages = recipe.given("source_language", "target_language")
    teaching = recipe.given("teacher_beam_size", "untranslated", "splices") | languages
    if teaching and not FLAGS.teacher:
        raise zoo.ZooError(f"--{min(teaching)} needs a --teacher")
    size = FLAGS.size or ("student" if FLAGS.teacher else "tiny")
    settings = recipe.begin(f"parallel_{size}" if size in TUNED else size)
    splits = recipe.read_parallel_text(FLAGS.clean)
    changes = recipe.given(
        "decoder", "dropout", "max_length", "num_decoder_layers", "upsample", "vocabulary_size"
    )

    teacher = training.load_text_model(FLAGS.teacher) if FLAGS.teacher else None
    if teacher and not FLAGS.size:
        config = training.student_config(teacher, **changes)
    else:
        config = ModelConfig.from_size(size, **(USUAL | TUNED.get(size, {}) | changes))
    if teacher:
        teacher = dataclasses.replace(teacher, **recipe.given("prefix"))
        writer = zoo.load(
            FLAGS.teacher, beam_size=FLAGS.teacher_beam_size, prefix=teacher.prefix, **languages
        )
        teacher = dataclasses.replace(teacher, tokenizer=writer.tokenizer)
        sources = training.with_more_sources(
            splits.train, FLAGS.untranslated, FLAGS.splices or 0, settings.seed
        )
        splits = splits._replace(train=training.distil(writer, sources, teacher))

    training.choose_precision(FLAGS.precision)
    vocabulary = None if teacher else recipe.vocabulary()
    text_model = training.new_text_model(
        splits.train, config, settings.seed, teacher, vocabulary=vocabulary, units=FLAGS.units
    )
    if teacher:
        training.start_from(text_model, teacher)
    text_model = dataclasses.replace(text_model, **recipe.given("prefix"))
    targets = (pair.target for pair in splits.train.pairs)
    text_model = training.check_characters(text_model, targets, FLAGS.add_characters)

    examples = training.encode_text(text_model, splits.train)
    pad_id = text_model.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = training.text_validator(text_model, splits.valid, FLAGS.tokenize)
    folder, flagfile = recipe.claim_folder(), recipe.flagfile(settings)
    outcome = training.train(text_model, batches, settings, validate, folder, flags=flagfile)

    text_model, outcome = recipe.confirm_mode(text_model, splits.valid, outcome, FLAGS.tokenize)
    results = recipe.score(text_model, splits, outcome, FLAGS.tokenize)
    if FLAGS.decoder != "autoregressive":
        results.scores.update(training.parallel_diagnostics(text_model, splits.valid))
    parent = teacher.card if teacher else ""
    card = training.model_card(
        text_model.model, splits.credit, results.scores, parent, outcome.metric
    )
    recipe.finish(dataclasses.replace(text_model, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
