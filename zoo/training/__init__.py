"""Training: the steps that a recipe needs around `keras.Model.fit`.

Start with `train`, whose example goes from a file of pairs to a model folder, or with `evaluate`
to score a model. The `zoo train` command runs the same steps from a shell.
"""

from zoo._core import import_keras  # noqa: F401
from zoo.pretrained.keras_model import load_text_model
from zoo.training.back_translation import back_translate
from zoo.training.distillation import distil, start_from, student_config, with_more_sources
from zoo.training.evaluation import (
    evaluate,
    evaluate_perplexity,
    evaluate_speech,
    parallel_diagnostics,
)
from zoo.training.labelling import (
    encode_labelled,
    evaluate_labels,
    new_label_model,
    pretrained_label_model,
)
from zoo.training.loop import train
from zoo.training.metrics import Metric, Validation, Validator
from zoo.training.precision import choose_precision
from zoo.training.reporting import model_card
from zoo.training.settings import TrainingSettings
from zoo.training.speech import (
    encode_clips,
    load_speech_model,
    new_speech_model,
    pretrained_speech_model,
    speech_student,
)
from zoo.training.task_scores import check_lengths, evaluate_task
from zoo.training.text import (
    encode_text,
    for_task,
    new_text_model,
    pretrained_text_model,
    with_repeats_of,
)
from zoo.training.validators import (
    label_validator,
    metric_of,
    speech_validator,
    text_validator,
    with_length_margin,
)
from zoo.training.vocabularies import check_characters

__all__ = [
    "Metric",
    "TrainingSettings",
    "Validation",
    "Validator",
    "back_translate",
    "check_characters",
    "check_lengths",
    "choose_precision",
    "distil",
    "encode_clips",
    "encode_labelled",
    "encode_text",
    "evaluate",
    "evaluate_labels",
    "evaluate_perplexity",
    "evaluate_speech",
    "evaluate_task",
    "for_task",
    "label_validator",
    "load_speech_model",
    "load_text_model",
    "metric_of",
    "model_card",
    "new_label_model",
    "new_speech_model",
    "new_text_model",
    "parallel_diagnostics",
    "pretrained_label_model",
    "pretrained_speech_model",
    "pretrained_text_model",
    "speech_student",
    "speech_validator",
    "start_from",
    "student_config",
    "text_validator",
    "train",
    "with_length_margin",
    "with_more_sources",
    "with_repeats_of",
]
