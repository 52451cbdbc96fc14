"""Trains a fast translator, usually a non-autoregressive one, and writes its model folder.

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
recipe.define_metric_flag()
recipe.define_set_flag()
recipe.define_clean_flag()
recipe.define_vocabulary_flags()
flags.DEFINE_enum(
    "units", None, ["sentencepiece", "character"], "What a token is (default: sentencepiece)."
)
flags.DEFINE_string("teacher", None, "Start from this model, and learn its translations.")
flags.DEFINE_multi_string("ensemble", None, "A further model that translates with the teacher.")
flags.DEFINE_integer("teacher_beam_size", None, "1 is far faster (default: the teacher's own).")
flags.DEFINE_string("source_language", None, "A multilingual teacher's code for the sources.")
flags.DEFINE_string("target_language", None, "A multilingual teacher's code for the targets.")
flags.DEFINE_string("untranslated", None, "More sources for the teacher, one on each line.")
flags.DEFINE_integer("splices", None, "How many new sources to make by splicing (default: 0).", 0)
DECODERS = ["parallel", "ctc", "autoregressive"]  # The first two are non-autoregressive.
flags.DEFINE_enum("decoder", "parallel", DECODERS, "parallel predicts the length; ctc uses blanks.")
flags.DEFINE_integer("num_decoder_layers", None, "1 makes an autoregressive student fast.")
flags.DEFINE_integer("upsample", None, "CTC output positions per source token (default: 2).")

# Non-autoregressive decoding is harder, so it needs more capacity and less dropout than usual.
CONFIG_BY_SIZE: dict[str, dict[str, float]] = {
    "tiny": {"intermediate_dim": 512, "dropout": 0.1},
    "small": {"dropout": 0.2},
}
CONFIG = {"vocabulary_size": 8000}
recipe.show_defaults(
    {
        f"for {size}": (f"parallel_{size}", vars(ModelConfig.from_size(size, **(CONFIG | fields))))
        for size, fields in CONFIG_BY_SIZE.items()
    }
    | {"in a teacher's shape": ("student", {"dropout": 0.0})}
)


def main() -> None:
    fields, blocks = recipe.read_set_flag()
    if FLAGS.teacher and recipe.given("vocabulary_size", "vocabulary", "units"):
        raise zoo.ZooError("--teacher determines the vocabulary; leave its flags out")
    if FLAGS.upsample and FLAGS.decoder != "ctc":
        raise zoo.ZooError("--upsample applies only to --decoder ctc")
    languages = recipe.given("source_language", "target_language")
    teacher_flags = recipe.given("ensemble", "teacher_beam_size", "untranslated", "splices")
    teacher_flags |= languages
    if teacher_flags and not FLAGS.teacher:
        raise zoo.ZooError(f"--{min(teacher_flags)} needs a --teacher")
    size = FLAGS.size or ("student" if FLAGS.teacher else "tiny")
    settings = recipe.begin(f"parallel_{size}" if size in CONFIG_BY_SIZE else size)
    splits = recipe.read_parallel_text(FLAGS.clean)
    if FLAGS.teacher and len(splits.train.language_pairs) > 1:
        raise zoo.ZooError("a --teacher teaches one pair of languages; train a student for each")
    references = splits.train
    changes = fields | recipe.given(
        "decoder", "dropout", "max_length", "num_decoder_layers", "upsample", "vocabulary_size"
    )
    changes = recipe.resumed_config() | changes

    teacher = training.load_text_model(FLAGS.teacher) if FLAGS.teacher else None
    if teacher and not FLAGS.size:
        config = training.student_config(teacher, **changes)
    else:
        config = ModelConfig.from_size(size, **(CONFIG | CONFIG_BY_SIZE.get(size, {}) | changes))
    if teacher:
        teacher = dataclasses.replace(teacher, **recipe.given("prefix"))
        options = {"beam_size": FLAGS.teacher_beam_size, "prefix": teacher.prefix, **languages}
        translator = zoo.load(FLAGS.teacher, ensemble=FLAGS.ensemble, **options)
        teacher = dataclasses.replace(teacher, tokenizer=translator.tokenizer)
        sources = training.with_more_sources(
            splits.train, FLAGS.untranslated, FLAGS.splices or 0, settings.seed
        )
        splits = splits._replace(train=training.distil(translator, sources, teacher))

    training.choose_precision(FLAGS.precision)
    tokens = {} if teacher else {"vocabulary": recipe.vocabulary(), "units": FLAGS.units}
    text_model = training.new_text_model(
        splits.train, config, settings.seed, teacher, **tokens, **blocks
    )
    if teacher:
        training.start_from(text_model, teacher)
        # A repeat that only the teacher writes is a stutter, which the student should merge.
        text_model = training.with_repeats_of(text_model, references)
        taught = translator.stored.processor
        # The student learns only the pair that it is taught.
        if taught.target_language and not text_model.language_pairs:
            pairs = [(taught.language, taught.target_language)]
            text_model = dataclasses.replace(text_model, language_pairs=pairs)
    text_model = dataclasses.replace(text_model, **recipe.given("prefix"))
    targets = (pair.target for pair in splits.train.pairs)
    text_model = training.check_characters(text_model, targets, FLAGS.add_characters)

    examples = training.encode_text(text_model, splits.train)
    pad_id = text_model.model.config.pad_id
    batches = data.Batches(examples, settings.batch_tokens, pad_id, settings.seed)
    validate = training.text_validator(text_model, splits.valid, FLAGS.tokenize, FLAGS.metric)
    folder, flagfile = recipe.claim_folder(), recipe.flagfile(settings)
    outcome = training.train(text_model, batches, settings, validate, folder, flags=flagfile)

    text_model, outcome = recipe.confirm_mode(text_model, splits.valid, outcome, FLAGS.tokenize)
    text_model, score = training.with_length_margin(
        text_model, splits.valid, outcome.score, outcome.metric, FLAGS.tokenize
    )
    results = recipe.score(text_model, splits, outcome._replace(score=score), FLAGS.tokenize)
    if FLAGS.decoder != "autoregressive":
        results.scores.update(training.parallel_diagnostics(text_model, splits.valid))
    parent = translator.stored.card if teacher else ""
    card = training.model_card(
        text_model.model, splits.credit, results.scores, parent, outcome.metric
    )
    recipe.finish(dataclasses.replace(text_model, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
