"""Trains a speech recogniser from transcribed clips, or fine-tunes one, and writes its folder.

zoo train speech_recognition --train clips.tsv --output_dir runs/speech
zoo train speech_recognition --train clips.tsv --init_from openai/whisper-tiny --language en \
    --output_dir runs/whisper
"""

import dataclasses

from absl import flags

from zoo import ZooError, training
from zoo.data import SPEEDS
from zoo.models import ModelConfig
from zoo.training import recipe

FLAGS = flags.FLAGS
recipe.define_clip_flags()
recipe.define_training_flags()
flags.DEFINE_enum("units", None, ["character", "word", "sentencepiece"], "Default: character.")
flags.DEFINE_integer("vocabulary_size", None, "The most units (default: 1000).")
flags.DEFINE_enum("decoder", None, ["autoregressive", "parallel"], "Default: autoregressive.")
flags.DEFINE_float("ctc_weight", None, "The CTC head's share of the loss (default: 0.3).")
flags.DEFINE_float("batch_seconds", 60, "Audio in a batch, with padding.", 0.1, 10_000)
flags.DEFINE_bool("spec_augment", True, "Hide random bands and stretches.")
flags.DEFINE_bool("speed_perturbation", True, "Play clips up to 15% faster or slower at random.")
flags.DEFINE_string("init_from", None, "Fine-tune this model, and keep its vocabulary.")
flags.DEFINE_string("language", None, "Whisper: the code of the clips' language, such as en.")
flags.DEFINE_bool("freeze_encoder", False, "Fine-tune only the decoder.")
flags.DEFINE_bool("pad_audio", None, "Whisper: --nopad_audio stops padding clips to 30 s.")


def main() -> None:
    if FLAGS.init_from and recipe.given("size", "units", "vocabulary_size", "decoder"):
        raise ZooError("--init_from settles the size, units and decoder; leave those flags out")
    if not FLAGS.init_from and (FLAGS.freeze_encoder or recipe.given("language", "pad_audio")):
        raise ZooError("--freeze_encoder, --language and --pad_audio apply only with --init_from")
    settings = recipe.begin("speech_fine_tuning" if FLAGS.init_from else "speech")
    splits = recipe.read_clips()

    training.choose_precision(FLAGS.precision, pretrained=bool(FLAGS.init_from))
    changes = recipe.given("dropout", "spec_augment", "decoder", "vocabulary_size", "pad_audio")
    if FLAGS.init_from:
        recogniser = training.pretrained_speech_model(FLAGS.init_from, FLAGS.language, **changes)
        recogniser.model.encoder.trainable = not FLAGS.freeze_encoder
    else:
        # The encoder does most of the work in speech, so the decoder can be shallow.
        usual = {
            "vocabulary_size": 1000,
            "max_length": 512,
            "num_decoder_layers": 2,
            "dropout": 0.15,
            "positions": "relative",  # Absolute ones help it to learn small data by heart.
        }
        config = ModelConfig.from_size(FLAGS.size or "tiny", **(usual | changes))
        units = FLAGS.units or "character"
        recogniser = training.new_speech_model(splits.train, config, units, settings.seed)

    speeds = SPEEDS if FLAGS.speed_perturbation else (1.0,)
    results = recipe.fit_speech_model(recogniser, splits, settings, FLAGS.batch_seconds, speeds)
    card = training.model_card(recogniser.model, splits.credit, results.scores, recogniser.card)
    recipe.finish(dataclasses.replace(recogniser, card=card), results)


if __name__ == "__main__":
    recipe.run(main)
