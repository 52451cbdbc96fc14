import numpy as np
import pytest

import zoo
from tests.support import toy_model
from zoo.data import Batches, Tokenizer
from zoo.data.batches import Example
from zoo.inference import TextModel
from zoo.training import TrainingSettings, train
from zoo.training.fitting import make_optimizer


@pytest.fixture
def text_model():
    return TextModel(toy_model(num_decoder_layers=1), Tokenizer.learn(["a b c"], 12))


def test_keeps_the_best_weights_over_batches_of_several_shapes(text_model, tmp_path):
    short, long = Example([5, 2], [6, 2]), Example([7] * 20 + [2], [8] * 20 + [2])
    batches = Batches([short] * 400 + [long] * 10, 210, pad_id=0)
    scores, snapshots = iter([1.0, 3.0, 2.0]), []

    def validate():
        snapshots.append(text_model.model.get_weights())
        return next(scores)

    settings = TrainingSettings(steps=10, checkpoint_every=4)
    assert train(text_model, batches, settings, validate, tmp_path) == 3.0
    assert int(text_model.model.optimizer.iterations) == 10
    for model in (text_model.model, zoo.load(tmp_path / "checkpoint").model):
        assert all(map(np.array_equal, model.get_weights(), snapshots[1]))
        assert not all(map(np.array_equal, model.get_weights(), snapshots[2]))


def test_the_rate_warms_up_then_follows_a_cosine(text_model):
    optimizer = make_optimizer(TrainingSettings(steps=80, learning_rate=1.0), text_model.model)
    rates = []
    for step in (0, 10, 45, 80):
        optimizer.iterations.assign(step)
        rates.append(float(optimizer.learning_rate))
    assert rates == pytest.approx([1 / 11, 1.0, 0.5, 0.0], abs=1e-6)
