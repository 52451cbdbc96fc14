"""The flags that recipes share, and the flagfile that repeats a run."""

import dataclasses
from pathlib import Path
from typing import Any

from absl import flags

from zoo.decoders.config import SIZES
from zoo.errors import ZooError
from zoo.training.settings import TrainingSettings

FLAGS = flags.FLAGS
flags.disclaim_key_flags()  # so that `--help` lists these flags as the recipe's own

# These belong to one sitting or one machine, not to the run.
_NOT_REPEATED = ("overwrite", "max_minutes", "coordinator", "num_workers", "worker")


def define_training_flags() -> None:
    """Flags left unset take the defaults for the model's size, which docs/training.md lists."""
    flags.DEFINE_string("output_dir", None, "Where to leave the model folder.", required=True)
    flags.DEFINE_bool("overwrite", False, "Replace a model that is already there.")
    flags.DEFINE_enum("size", None, list(SIZES), "The architecture (default: tiny).")
    flags.DEFINE_float("dropout", None, "The dropout rate.")
    flags.DEFINE_integer("steps", None, "How many updates to make.")
    flags.DEFINE_float("learning_rate", None, "The peak rate.")
    flags.DEFINE_integer("warmup_steps", None, "Steps to reach the peak rate.")
    flags.DEFINE_enum("schedule", None, ["cosine", "inverse_sqrt"], "The decay (default: cosine).")
    flags.DEFINE_integer("accumulate", None, "Batches for each update.")
    flags.DEFINE_float("weight_decay", None, "AdamW's weight decay.")
    flags.DEFINE_float("label_smoothing", None, "The share of a label spread over all tokens.")
    flags.DEFINE_float("r_drop", None, "R-Drop's weight; 0 turns it off and halves the work.")
    flags.DEFINE_integer("checkpoint_every", None, "Steps between validations.")
    flags.DEFINE_integer("keep_best", None, "Checkpoints to keep, besides the last (default: 3).")
    flags.DEFINE_integer("average", None, "End with the mean of this many best checkpoints.")
    flags.DEFINE_integer("patience", None, "Stop after this many validations with no new best.")
    flags.DEFINE_float("max_minutes", None, "Pause after this long; the same command goes on.")
    flags.DEFINE_integer("seed", 0, "Seeds the weights, dropout and the order of the data.")
    precisions = ["auto", "float32", "mixed_bfloat16", "mixed_float16"]
    flags.DEFINE_enum("precision", "auto", precisions, "auto is mixed on a GPU.")
    flags.DEFINE_bool("distribute", False, "Split each batch over all of this machine's GPUs.")
    flags.DEFINE_string("coordinator", None, "For several machines: the first one's HOST:PORT.")
    flags.DEFINE_integer("num_workers", 1, "How many machines.", 1)
    flags.DEFINE_integer("worker", 0, "Which of them this is, from 0.", 0)


def define_parallel_text_flags() -> None:
    _define_splits("SOURCE,TARGET, or one TSV, CSV or JSONL file; gzip is fine", required=False)
    _define_text_flags()
    flags.DEFINE_enum("dataset", None, ["multi30k"], "Download this, in place of --train.")
    flags.DEFINE_list("languages", "en,de", "The source and target language of --dataset.")
    flags.DEFINE_string("dataset_url", None, "A mirror to download --dataset from.")
    tokenizers = ["13a", "none", "intl", "char", "zh"]
    flags.DEFINE_enum("tokenize", "13a", tokenizers, "sacreBLEU's; none suits tokenised text.")


def define_task_flags() -> None:
    _define_splits("a table, SQuAD's JSON, or trees, as docs/tasks.md lists for each task")
    _define_text_flags()


def define_clip_flags() -> None:
    _define_splits("a TSV, CSV or JSONL manifest, or a LibriSpeech folder")
    flags.DEFINE_list("columns", None, "The names of a manifest's audio and text columns.")
    flags.DEFINE_bool("lowercase", False, "Lower-case the transcripts.")


def define_label_flags(form: str) -> None:
    """`form` says what the data looks like."""
    _define_splits(form)
    _define_sizes("word features")
    flags.DEFINE_string("backbone", None, "A KerasHub BERT-style preset, in place of our encoder.")


def _define_splits(form: str, required: bool = True) -> None:
    flags.DEFINE_string("train", None, f"Training data: {form}.", required=required)
    flags.DEFINE_string("valid", None, "Validation data (default: held out from --train).")
    flags.DEFINE_string("test", None, "Data to score once, at the end.")


def _define_text_flags() -> None:
    _define_sizes("SentencePiece pieces")
    flags.DEFINE_list("columns", None, "The names or numbers of a table's columns, source first.")
    flags.DEFINE_string("prefix", None, "Text to put before each source; the model remembers it.")


def _define_sizes(units: str) -> None:
    flags.DEFINE_integer("vocabulary_size", None, f"The most {units}.")
    flags.DEFINE_integer("max_length", None, "The most tokens that the model takes at once.")
    flags.DEFINE_integer("batch_tokens", None, "Tokens on either side of a batch, with padding.")


def output_dir() -> Path:
    return Path(FLAGS.output_dir).expanduser()


def given(*names: str) -> dict[str, Any]:
    """Those of these flags that have a value."""
    return {name: FLAGS[name].value for name in names if FLAGS[name].value is not None}


def flagfile(settings: TrainingSettings) -> str:
    """The flags that were given, and the settings that the rest came to, for `--flagfile`."""
    values = {name: FLAGS[name].value for name in FLAGS if FLAGS[name].present}
    values |= {name: x for name, x in dataclasses.asdict(settings).items() if name in FLAGS}
    lines = []
    for name, value in sorted(values.items()):
        if value is None or name in _NOT_REPEATED:
            continue
        text = ",".join(value) if isinstance(value, list) else str(value)
        if "\n" in text or "\r" in text:
            raise ZooError(f"--{name} must not hold a line break")
        lines.append(f"--{name}={text}\n")
    return "".join(lines)
