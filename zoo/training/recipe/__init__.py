"""The steps that recipes share, driven by their flags."""

from zoo.training.recipe.fitting import fit_label_model, fit_speech_model, fit_text_model
from zoo.training.recipe.flags import (
    define_clip_flags,
    define_label_flags,
    define_parallel_text_flags,
    define_task_flags,
    define_training_flags,
    given,
)
from zoo.training.recipe.program import Results, begin, finish, run
from zoo.training.recipe.reading import (
    Splits,
    read_clips,
    read_labelled,
    read_parallel_text,
    read_task,
)

__all__ = [
    "Results",
    "Splits",
    "begin",
    "define_clip_flags",
    "define_label_flags",
    "define_parallel_text_flags",
    "define_task_flags",
    "define_training_flags",
    "finish",
    "fit_label_model",
    "fit_speech_model",
    "fit_text_model",
    "given",
    "read_clips",
    "read_labelled",
    "read_parallel_text",
    "read_task",
    "run",
]
