"""Trains a speech recogniser from transcribed clips, or fine-tunes one, and writes its folder.

zoo train speech_recognition --train clips.tsv --output_dir runs/speech
zoo train speech_recognition --train clips.tsv --init_from openai/whisper-tiny --language en \\
    --output_dir runs/whisper
zoo train speech_recognition --train clips.tsv --teacher runs/speech --decoder parallel \\
    --freeze_encoder --output_dir runs/parallel
"""

import dataclasses

from absl import flags

from zoo import ZooError, data, training
from zoo.models import ModelConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
recipe.define_clip_flags()
recipe.define_training_flags()
recipe.define_metric_flag(["wer", "cer"])
recipe.define_set_flag()
recipe.define_vocabulary_flags()
recipe.define_lora_flag()
flags.DEFINE_enum(
    "units", None, ["character", "word", "sentencepiece"], "What a token is (default: character)."
)
flags.DEFINE_integer("vocabulary_size", None, "The maximum number of tokens in the vocabulary.")
flags.DEFINE_enum(
    "decoder", None, ["autoregressive", "parallel"], "The decoder type (default: autoregressive)."
)
flags.DEFINE_float("ctc_weight", None, "The CTC head's share of the loss.")
flags.DEFINE_float("batch_seconds", 60, "Audio in a batch, with padding.", 0.1, 10_000)
flags.DEFINE_bool("spec_augment", True, "SpecAugment: mask random frequency bands and time spans.")
flags.DEFINE_bool("speed_perturbation", True, "Play clips up to 15% faster or slower at random.")
flags.DEFINE_string("init_from", None, "Fine-tune this model, and keep its vocabulary.")
flags.DEFINE_string("teacher", None, "Start a new model from this one's encoder and other weights.")
flags.DEFINE_string("language", None, "Whisper: the code of the clips' language, such as en.")
flags.DEFINE_bool("freeze_encoder", False, "With --init_from or --teacher: train only the decoder.")
flags.DEFINE_bool("pad_audio", None, "Whisper: --nopad_audio stops padding clips to 30 s.")

# The encoder does most of the work in speech, so the decoder can be shallow.
CONFIG = {
    "vocabulary_size": 1000,
    "max_length": 512,
    "num_decoder_layers": 2,
    "dropout": 0.15,
    "positions": "relative",  # Absolute positions make it easier to memorise a small dataset.
}
recipe.show_defaults(
    {
        "from scratch": ("speech", CONFIG),
        "with --teacher": ("speech_student", {}),
        "with --init_from": ("speech_fine_tuning", {}),
    }
)


def check_flags() -> None:
    if FLAGS.init_from and FLAGS.teacher:
        raise ZooError("give either --init_from or --teacher, not both")
    if FLAGS.teacher and (fixed := recipe.given("size", "vocabulary")):
        raise ZooError(f"--{min(fixed)} does not apply with --teacher")
    architecture = recipe.given("size", "units", "vocabulary_size", "vocabulary", "decoder")
    if FLAGS.init_from and architecture:
        raise ZooError("--init_from sets the size, units and decoder; leave those flags out")
    tuning = recipe.given("language", "pad_audio", "lora_rank")
    if tuning and not FLAGS.init_from:
        raise ZooError(f"--{min(tuning)} applies only with --init_from")
    if FLAGS.freeze_encoder and not (FLAGS.init_from or FLAGS.teacher):
        raise ZooError("--freeze_encoder applies only with --init_from or --teacher")


def main() -> None:
    pretrained = bool(FLAGS.init_from or FLAGS.teacher)
    fields, blocks = recipe.read_set_flag(pretrained, audio=True)
    check_flags()
    defaults = "speech_student" if FLAGS.teacher else "speech"
    if FLAGS.init_from:
        defaults = "speech_fine_tuning"
    settings = recipe.begin(defaults, bool(FLAGS.lora_rank))
    splits = recipe.read_clips()

    training.choose_precision(FLAGS.precision, pretrained=pretrained)
    changes = recipe.given("dropout", "spec_augment", "decoder", "vocabulary_size", "pad_audio")
    changes |= recipe.resumed_config() | fields
    if FLAGS.init_from:
        recogniser = training.pretrained_speech_model(FLAGS.init_from, FLAGS.language, **changes)
    elif FLAGS.teacher:
        teacher = training.load_speech_model(FLAGS.teacher)
        recogniser = training.speech_student(
            teacher, splits.train, FLAGS.units, settings.seed, **changes
        )
        recogniser = dataclasses.replace(recogniser, card=teacher.card)  # The new card credits it.
    else:
        config = ModelConfig.from_size(FLAGS.size or "tiny", **(CONFIG | changes))
        units = FLAGS.units or "character"
        recogniser = training.new_speech_model(
            splits.train, config, units, settings.seed, vocabulary=recipe.vocabulary(), **blocks
        )
    texts = (clip.text for clip in splits.train)
    recogniser = training.check_characters(recogniser, texts, FLAGS.add_characters)
    if FLAGS.freeze_encoder:
        recogniser.model.encoder.trainable = False
    if FLAGS.lora_rank:
        has_new_tokens = bool(FLAGS.add_characters or recogniser.tokenizer.added_ids)
        recogniser.model.enable_lora(FLAGS.lora_rank, tables=has_new_tokens)

    speeds = data.SPEEDS if FLAGS.speed_perturbation else (1.0,)
    config = recogniser.model.config
    examples = training.encode_clips(recogniser, splits.train, max(speeds))
    batches = data.AudioBatches(
        examples, FLAGS.batch_seconds, config.max_samples, config.pad_id, speeds, settings.seed
    )
    validate = training.speech_validator(recogniser, splits.valid, FLAGS.metric)
    folder, flagfile = recipe.claim_folder(), recipe.flagfile(settings)
    outcome = training.train(recogniser, batches, settings, validate, folder, flags=flagfile)

    results = recipe.score(recogniser, splits, outcome)
    card = training.model_card(
        recogniser.model, splits.credit, results.scores, recogniser.card, outcome.metric
    )
    recipe.finish(dataclasses.replace(recogniser, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
