"""The flags that recipes share, and the wrapper that runs a recipe's `main`."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
from absl import app, flags, logging

from zoo import data
from zoo.data import manifests, multi30k
from zoo.errors import ZooError, reported
from zoo.inference import Translator
from zoo.models.config import SIZES
from zoo.pretrained.folder import FILES, StoredModel, TextModel, check_free
from zoo.training.evaluation import evaluate
from zoo.training.fitting import CHECKPOINT, train
from zoo.training.settings import DEFAULTS, TrainingSettings

FLAGS = flags.FLAGS
flags.disclaim_key_flags()  # so that `--help` lists these flags as the recipe's own


class Splits(NamedTuple):
    """Each is a `Corpus`, or a list of clips. `test` may be None."""

    train: Any
    valid: Any
    test: Any
    credit: str  # where the data came from, for the model card


def define_training_flags() -> None:
    """Flags left unset take the defaults for the model's size, which docs/training.md lists."""
    flags.DEFINE_string("output_dir", None, "Where to leave the model folder.", required=True)
    flags.DEFINE_bool("overwrite", False, "Replace a model that is already there.")
    flags.DEFINE_enum("size", None, list(SIZES), "The architecture (default: tiny).")
    flags.DEFINE_float("dropout", None, "The dropout rate.")
    flags.DEFINE_integer("steps", None, "How many updates to make.")
    flags.DEFINE_float("learning_rate", None, "The peak rate.")
    flags.DEFINE_integer("warmup_steps", None, "Steps to reach the peak; cosine decay follows.")
    flags.DEFINE_float("weight_decay", None, "AdamW's weight decay.")
    flags.DEFINE_float("label_smoothing", None, "The share of a label spread over all tokens.")
    flags.DEFINE_float("r_drop", None, "R-Drop's weight; 0 turns it off and halves the work.")
    flags.DEFINE_integer("checkpoint_every", None, "Steps between validations.")
    flags.DEFINE_integer("seed", 0, "Seeds the weights, dropout and the order of the data.")
    precisions = ["auto", "float32", "mixed_bfloat16", "mixed_float16"]
    flags.DEFINE_enum("precision", "auto", precisions, "auto is mixed on a GPU.")


def define_parallel_text_flags() -> None:
    pairs = "SOURCE,TARGET, or one TSV, CSV or JSONL file; gzip is fine."
    flags.DEFINE_string("train", None, f"Training pairs: {pairs}")
    flags.DEFINE_string("valid", None, "Validation pairs (default: held out from --train).")
    flags.DEFINE_string("test", None, "Pairs to score once, at the end.")
    flags.DEFINE_list("columns", None, "The names of a table's source and target columns.")
    flags.DEFINE_enum("dataset", None, ["multi30k"], "Download this, in place of --train.")
    flags.DEFINE_list("languages", "en,de", "The source and target language of --dataset.")
    flags.DEFINE_string("dataset_url", None, "A mirror to download --dataset from.")
    flags.DEFINE_string("prefix", None, "Text to put before each source; the model remembers it.")
    flags.DEFINE_integer("vocabulary_size", None, "The most SentencePiece pieces (default: 8000).")
    flags.DEFINE_integer("max_length", None, "The most tokens on a side (default: 256).")
    flags.DEFINE_integer("batch_tokens", None, "Tokens on either side of a batch, with padding.")
    tokenizers = ["13a", "none", "intl", "char", "zh"]
    flags.DEFINE_enum("tokenize", "13a", tokenizers, "sacreBLEU's; none suits tokenised text.")


def define_clip_flags() -> None:
    clips = "a TSV, CSV or JSONL manifest, or a LibriSpeech folder."
    flags.DEFINE_string("train", None, f"Training clips: {clips}", required=True)
    flags.DEFINE_string("valid", None, "Validation clips (default: held out from --train).")
    flags.DEFINE_string("test", None, "Clips to score once, at the end.")
    flags.DEFINE_list("columns", None, "The names of a manifest's audio and text columns.")
    flags.DEFINE_bool("lowercase", False, "Lower-case the transcripts.")


def given(*names: str) -> dict[str, Any]:
    """Those of these flags that have a value."""
    return {name: FLAGS[name].value for name in names if FLAGS[name].value is not None}


def begin(defaults: str) -> TrainingSettings:
    """The settings. Checks them and the output folder before any slow work, and seeds Keras."""
    names = [field.name for field in dataclasses.fields(TrainingSettings) if field.name in FLAGS]
    settings = TrainingSettings(**(DEFAULTS[defaults] | given(*names)))
    check_free(output_dir(), FLAGS.overwrite)
    keras.utils.set_random_seed(settings.seed)
    return settings


def read_parallel_text() -> Splits:
    if bool(FLAGS.train) == bool(FLAGS.dataset):
        raise ZooError("give either --train or --dataset")
    valid = test = None
    if FLAGS.dataset:
        train, valid, test = data.download_multi30k(FLAGS.languages, FLAGS.dataset_url)
    else:
        train = data.read_pairs(FLAGS.train, FLAGS.columns)
    if FLAGS.test:
        test = data.read_pairs(FLAGS.test, FLAGS.columns)
    if FLAGS.valid:
        valid = data.read_pairs(FLAGS.valid, FLAGS.columns)
    if valid is None:
        train, valid = train.hold_out(FLAGS.seed)
    own = f"{len(train.pairs):,} pairs from {FLAGS.train}. That data's terms apply to this model."
    return Splits(train, valid, test, multi30k.CREDIT if FLAGS.dataset else own)


def read_clips() -> Splits:
    def read(source: str) -> list[data.Clip]:
        clips = data.read_clips(source, FLAGS.columns)
        return (
            [clip._replace(text=clip.text.lower()) for clip in clips] if FLAGS.lowercase else clips
        )

    train = read(FLAGS.train)
    train, valid = (
        (train, read(FLAGS.valid)) if FLAGS.valid else manifests.hold_out(train, FLAGS.seed)
    )
    own = f"{len(train):,} clips from {FLAGS.train}. That data's terms apply to this model."
    return Splits(train, valid, read(FLAGS.test) if FLAGS.test else None, own)


def fit_text_model(
    text_model: TextModel, splits: Splits, settings: TrainingSettings
) -> dict[str, float]:
    """Tokenises, batches and trains, choosing weights by validation BLEU. Returns the scores."""
    model, config = text_model.model, text_model.model.config
    examples = data.encode_pairs(
        splits.train,
        text_model.tokenizer,
        config.end_id,
        config.max_length,
        text_model.prefix,
        model.decoder.fits,
    )
    batches = data.Batches(examples, settings.batch_tokens, config.pad_id, settings.seed)
    greedy = Translator(text_model, beam_size=1, batch_size=64)

    def validate() -> float:
        return evaluate(greedy, splits.valid, FLAGS.tokenize)["bleu"]

    scores = {
        "validation BLEU, greedy": train(text_model, batches, settings, validate, output_dir())
    }
    if splits.test:
        final = Translator(text_model, progress=True)
        scores["test BLEU"] = evaluate(final, splits.test, FLAGS.tokenize)["bleu"]
    return scores


def finish(stored: StoredModel, scores: Mapping[str, float]) -> None:
    """Writes the model folder, which makes the checkpoint needless, and prints the scores."""
    folder = output_dir()
    stored.save(folder, FLAGS.overwrite)
    for name in FILES:
        (folder / CHECKPOINT / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # It stays if the user keeps files of their own there.
        (folder / CHECKPOINT).rmdir()
    for name, score in scores.items():
        print(f"{name}: {score:.2f}")
    print(f"model: {folder}")


def run(main: Callable[[], None]) -> None:
    """Parses the flags and calls `main`. A user's mistake ends in one line and a failing status."""

    def parse(argv: list[str]) -> list[str]:
        try:
            program, *stray = FLAGS(argv)
        except flags.Error as error:
            raise ZooError(f"{error} (see --help)") from None
        if stray:
            raise ZooError(f"unexpected argument {stray[0]!r}; join two files as SOURCE,TARGET")
        logging.set_verbosity(logging.WARNING)  # At INFO, JAX narrates its start-up.
        return [program]

    with reported():
        app.run(lambda _: main(), flags_parser=parse)


def output_dir() -> Path:
    return Path(FLAGS.output_dir).expanduser()
