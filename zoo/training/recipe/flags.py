"""The flags that recipes share, and the flagfile that repeats a run."""

import collections
import dataclasses
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from zoo._core import user_modules
from zoo._core.errors import ZooError
from zoo.config import SIZES
from zoo.training.metrics import TEXT_METRICS
from zoo.training.settings import DEFAULTS, LORA_RATE, TrainingSettings

FLAGS = flags.FLAGS
flags.disclaim_key_flags()  # so that `--help` lists these flags as the recipe's own

# These flags apply to one invocation or one machine, so `flags.txt` leaves them out.
NOT_REPEATED = ("overwrite", "changed_data", "max_minutes", "coordinator", "num_workers", "worker")
# The flags that may name several corpora, each with a prefix such as `en-de:` for its languages.
CORPUS_FLAGS = ("train", "valid", "test", "monolingual")
LANGUAGES_PREFIX = re.compile(r"([a-z]{2,3})-([a-z]{2,3}):(?=.)", re.IGNORECASE)


def define_training_flags() -> None:
    """Defines the flags of every recipe. Unset flags take the defaults chosen in `begin`.

    Example:
        See `zoo.training.recipe.run`.
    """
    flags.DEFINE_string("output_dir", None, "Where to write the model folder.", required=True)
    flags.DEFINE_bool("overwrite", False, "Replace a model that is already there.")
    flags.DEFINE_enum(
        "changed_data",
        None,
        ["refuse", "resume", "restart"],
        "If the unfinished run in --output_dir had other data: resume it on this data, or restart "
        "and delete its checkpoints (default: refuse).",
    )
    flags.DEFINE_enum("size", None, list(SIZES), "The architecture (default: tiny).")
    flags.DEFINE_float("dropout", None, "The dropout rate.")
    flags.DEFINE_integer("steps", None, "How many updates to make.")
    flags.DEFINE_float("learning_rate", None, "The peak learning rate.")
    about = "Steps to reach the peak rate; unless set, an eighth of the run, at most 2000."
    flags.DEFINE_integer("warmup_steps", None, about)
    flags.DEFINE_enum("schedule", None, ["cosine", "inverse_sqrt"], "The learning rate's decay.")
    flags.DEFINE_integer("accumulate", None, "Batches for each update.")
    flags.DEFINE_float("weight_decay", None, "AdamW's weight decay.")
    flags.DEFINE_float("label_smoothing", None, "The probability spread over all tokens.")
    flags.DEFINE_float("r_drop", None, "R-Drop's weight; 0 turns it off and halves the work.")
    about = "Steps between validations (default: a tenth of the run, at most 2000)."
    flags.DEFINE_integer("checkpoint_every", None, about)
    flags.DEFINE_integer("keep_best", None, "Checkpoints to keep, besides the last.")
    flags.DEFINE_integer("average", None, "End with the mean of this many best checkpoints.")
    about = "Stop after this many validations with no new best (default: never)."
    flags.DEFINE_integer("patience", None, about)
    about = "Pause after this long; the same command resumes the run (default: never)."
    flags.DEFINE_float("max_minutes", None, about)
    flags.DEFINE_integer("seed", 0, "Seeds the weights, dropout and the order of the data.")
    precisions = ["auto", "float32", "mixed_bfloat16", "mixed_float16"]
    flags.DEFINE_enum("precision", "auto", precisions, "auto means mixed precision on a GPU.")
    flags.DEFINE_bool("distribute", False, "Split each batch over all of this machine's GPUs.")
    flags.DEFINE_string("coordinator", None, "For several machines: the first one's HOST:PORT.")
    flags.DEFINE_integer("num_workers", 1, "How many machines train together.", 1)
    flags.DEFINE_integer("worker", 0, "This machine's index, counting from 0.", 0)


def define_parallel_text_flags() -> None:
    """Defines the flags that `read_parallel_text` reads.

    Example:
        See `zoo.training.recipe.run`.
    """
    about = "Training data: SOURCE,TARGET, or one TSV, CSV or JSONL file; gzip is fine. "
    flags.DEFINE_multi_string("train", None, about + "A prefix such as en-de: names its languages")
    flags.DEFINE_multi_string("valid", None, "Validation data (default: held out from --train)")
    flags.DEFINE_multi_string("test", None, "Data to score once, at the end")
    about = "How many pairs to draw from each corpus, such as 3,1 (default: each pair equally)."
    flags.DEFINE_list("weights", None, about)
    _define_text_flags()
    flags.DEFINE_enum("dataset", None, ["multi30k"], "Download this, in place of --train.")
    flags.DEFINE_list("languages", "en,de", "The source language of --dataset, then its targets.")
    flags.DEFINE_string("dataset_url", None, "A mirror to download --dataset from.")
    tokenizers = ["13a", "none", "intl", "char", "zh"]
    about = "sacreBLEU's tokenizer; none suits tokenised text"
    about += " (default: 13a; zh or char for scripts without spaces)."
    flags.DEFINE_enum("tokenize", None, tokenizers, about)


def define_task_flags() -> None:
    """Defines the flags that `read_task` reads.

    Example:
        See `zoo.training.recipe.read_task`.
    """
    _define_splits("a table, SQuAD's JSON, or trees, as docs/tasks.md lists for each task")
    _define_text_flags()


def define_clip_flags() -> None:
    """Defines the flags that `read_clips` reads.

    Example:
        See `zoo.training.recipe.read_clips`.
    """
    _define_splits("a TSV, CSV or JSONL manifest, or a LibriSpeech folder")
    flags.DEFINE_list("columns", None, "The names of a manifest's audio and text columns.")
    flags.DEFINE_bool("lowercase", False, "Lower-case the transcripts.")


def define_label_flags(form: str) -> None:
    """Defines the flags that `read_labelled` reads. `form` says what the data looks like.

    Example:
        See `zoo.training.recipe.read_labelled`.
    """
    _define_splits(form)
    _define_sizes("word features")
    flags.DEFINE_string("backbone", None, "A KerasHub BERT-style preset, in place of our encoder.")


def define_back_translation_flags() -> None:
    """Defines the flags that `with_back_translations` reads.

    Example:
        See `zoo.training.recipe.with_back_translations`.
    """
    flags.DEFINE_multi_string("monolingual", None, "Target-language text, a sentence on each line")
    flags.DEFINE_string("reverse_model", None, "Translates --monolingual into the source language.")


def define_metric_flag(names: Sequence[str] = tuple(TEXT_METRICS)) -> None:
    """Defines `--metric`, which takes one of the `names`. The first is the validator's default.

    Example:
        >>> from absl import flags
        >>> from zoo import training
        >>> from zoo.training import recipe
        >>> recipe.define_metric_flag(["wer", "cer"])
        >>> def make_validator(recogniser, clips):
        ...     return training.speech_validator(recogniser, clips, flags.FLAGS.metric)
    """
    about = f"The validation score that chooses the weights (default: {names[0]})."
    flags.DEFINE_enum("metric", None, list(names), about, case_sensitive=False)


def define_lora_flag() -> None:
    """Defines `--lora_rank`, which trains only low-rank adapters on a pretrained model.

    Example:
        >>> from absl import flags
        >>> from zoo.training import recipe
        >>> recipe.define_lora_flag()
        >>> def add_adapters(text_model):
        ...     if flags.FLAGS.lora_rank:
        ...         text_model.model.enable_lora(flags.FLAGS.lora_rank)
    """
    about = f"Train only LoRA adapters of this rank, at a rate of {LORA_RATE} (default: no LoRA)."
    flags.DEFINE_integer("lora_rank", None, about, 1, 1024)


def define_clean_flag() -> None:
    """Defines `--clean`, which drops repeated and suspect examples. Pass its value to a reader.

    Example:
        See `zoo.training.recipe.read_labelled`.
    """
    flags.DEFINE_bool("clean", False, "Drop the repeated and suspect examples that are reported.")


def define_vocabulary_flags() -> None:
    """Defines `--vocabulary` and `--add_characters`.

    Example:
        See `zoo.training.recipe.read_set_flag`.
    """
    flags.DEFINE_string("vocabulary", None, "A SentencePiece .model file (default: learn one).")
    flags.DEFINE_bool("add_characters", False, "Add target characters that the vocabulary lacks.")


def define_import_flag() -> None:
    if "import" not in FLAGS:
        flags.DEFINE_multi_string("import", None, user_modules.HELP, module_name=sys.argv[0])


def show_defaults(cases: Mapping[str, tuple[str, Mapping[str, Any]]]) -> None:
    """Adds the defaults that depend on other flags to `--help`.

    Args:
        cases: maps a label, such as "from scratch", to the name of the defaults that `begin` gets
            in that case and the values in the model's config.

    Example:
        >>> from zoo.training import recipe
        >>> recipe.define_training_flags()
        >>> recipe.show_defaults(
        ...     {"from scratch": ("tiny", {"dropout": 0.3}), "fine-tuning": ("fine_tuning", {})}
        ... )
    """
    plain = dataclasses.asdict(TrainingSettings())
    values = {case: plain | DEFAULTS[name] | dict(model) for case, (name, model) in cases.items()}
    for name in FLAGS:
        flag = FLAGS[name]
        if flag.default is not None or "(default" in flag.help:
            continue
        cases_by_value = collections.defaultdict(list)
        for case, defaults in values.items():
            if defaults.get(name) is not None:
                cases_by_value[defaults[name]].append(case)
        parts = [
            f"{value} {', '.join(labels)}".strip() if len(labels) < len(cases) else f"{value}"
            for value, labels in cases_by_value.items()
        ]
        if parts:
            flag.help = f"{flag.help.removesuffix('.')} (default: {'; '.join(parts)})."


def _define_splits(form: str) -> None:
    flags.DEFINE_string("train", None, f"Training data: {form}.", required=True)
    flags.DEFINE_string("valid", None, "Validation data (default: held out from --train).")
    flags.DEFINE_string("test", None, "Data to score once, at the end.")


def _define_text_flags() -> None:
    _define_sizes("SentencePiece pieces")
    flags.DEFINE_list("columns", None, "The names or numbers of a table's columns, source first.")
    flags.DEFINE_string("prefix", None, "Text to put before each source; the model remembers it.")
    default = "(default: the data decides)"
    flags.DEFINE_bool("raw", None, f"The model gets each input whole and unchanged {default}.")
    flags.DEFINE_bool("prose", None, f"The model gets single sentences, without markup {default}.")


def _define_sizes(units: str) -> None:
    flags.DEFINE_integer("vocabulary_size", None, f"The maximum number of {units}.")
    flags.DEFINE_integer("max_length", None, "The most tokens that the model takes at once.")
    flags.DEFINE_integer("batch_tokens", None, "Source or target tokens per batch, with padding.")


def output_dir() -> Path:
    return Path(FLAGS.output_dir).expanduser()


def given(*names: str) -> dict[str, Any]:
    """Returns the values of the flags with these `names`, leaving out those that are None.

    Example:
        See `zoo.training.recipe.read_set_flag`.
    """
    return {name: FLAGS[name].value for name in names if FLAGS[name].value is not None}


def flagfile(settings: TrainingSettings) -> str:
    """Returns the text of a `--flagfile` that repeats the run: the given flags and `settings`.

    Example:
        See `zoo.training.recipe.run`.
    """
    values = {name: FLAGS[name].value for name in FLAGS if FLAGS[name].present}
    values |= {name: x for name, x in dataclasses.asdict(settings).items() if name in FLAGS}
    lines = []
    for name, value in sorted(values.items()):
        if value is None or name in NOT_REPEATED:
            continue
        for each in value if isinstance(FLAGS[name], flags.MultiFlag) else [value]:
            text = ",".join(each) if isinstance(each, list) else str(each)
            if "\n" in text or "\r" in text:
                raise ZooError(f"--{name} must not hold a line break")
            lines.append(f"--{name}={text}\n")
    return "".join(lines)
