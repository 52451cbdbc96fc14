"""What a recipe needs around `keras.Model.fit`."""

from zoo.training.card import model_card
from zoo.training.evaluation import evaluate
from zoo.training.fitting import train
from zoo.training.settings import TrainingSettings
from zoo.training.starting import choose_precision, new_text_model, pretrained_text_model

__all__ = [
    "TrainingSettings",
    "choose_precision",
    "evaluate",
    "model_card",
    "new_text_model",
    "pretrained_text_model",
    "train",
]
