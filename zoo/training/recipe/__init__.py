"""The steps that recipes share, driven by their flags.

Start with `run`, whose example is a whole recipe. A recipe calls the `define_...` functions as it
is imported, and the others from the `main` function that it passes to `run`.
"""

from zoo.training.recipe.architecture import define_set_flag, read_set_flag
from zoo.training.recipe.corpora import read_parallel_text, with_back_translations
from zoo.training.recipe.datasets import (
    Splits,
    read_clips,
    read_labelled,
    read_task,
    resumed_config,
    vocabulary,
)
from zoo.training.recipe.flags import (
    define_back_translation_flags,
    define_clean_flag,
    define_clip_flags,
    define_label_flags,
    define_lora_flag,
    define_metric_flag,
    define_parallel_text_flags,
    define_task_flags,
    define_training_flags,
    define_vocabulary_flags,
    flagfile,
    given,
    show_defaults,
)
from zoo.training.recipe.modes import confirm_mode
from zoo.training.recipe.program import Results, begin, claim_folder, finish, run
from zoo.training.recipe.scoring import score

__all__ = [
    "Results",
    "Splits",
    "begin",
    "claim_folder",
    "confirm_mode",
    "define_back_translation_flags",
    "define_clean_flag",
    "define_clip_flags",
    "define_label_flags",
    "define_lora_flag",
    "define_metric_flag",
    "define_parallel_text_flags",
    "define_set_flag",
    "define_task_flags",
    "define_training_flags",
    "define_vocabulary_flags",
    "finish",
    "flagfile",
    "given",
    "read_clips",
    "read_labelled",
    "read_parallel_text",
    "read_set_flag",
    "read_task",
    "resumed_config",
    "run",
    "score",
    "show_defaults",
    "vocabulary",
    "with_back_translations",
]
