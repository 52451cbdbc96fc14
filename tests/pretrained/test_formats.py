"""`formats/` holds what each format version wrote. Its files must never change, and always open."""

import json

import numpy as np
import pytest

import zoo
from tests.support import FORMATS, SOUND
from zoo.data import Batches
from zoo.data.examples import Example
from zoo.decoding.program import Search
from zoo.inference.engine import RunOptions
from zoo.inference.search import best_outputs
from zoo.training import Metric, TrainingSettings, load_text_model
from zoo.training.checkpoints import Checkpoints
from zoo.training.history import History
from zoo.training.optimizer import make_optimizer

TEXT = "a dog saw a cat"


def answer(loaded):
    if loaded.verb == "predict":
        (found,) = loaded.stream(TEXT)
        return " ".join(found.labels), found.probabilities.max(axis=1).tolist()
    if loaded.verb == "transcribe":
        source = (SOUND[0][None].astype("float32"), np.array([16_000], "int32"))
        logits = loaded.model({"source": source, "target": np.array([[5, 6, 2]])})
        return "", np.asarray(logits)[0, -1].tolist()
    rows = [loaded.stored.processor.encode(TEXT)]  # whole, though its vocabulary lacks letters
    (found,) = best_outputs(loaded, Search(loaded.stored.decoding), rows, RunOptions())
    return found.text, [found.score]


@pytest.mark.parametrize("answers", sorted(FORMATS.glob("*/*.answer.json")), ids=lambda x: x.name)
def test_a_stored_model_gives_the_answer_that_it_gave(answers):
    text, numbers = json.loads(answers.read_text("utf-8"))
    found = answer(zoo.load(answers.with_name(answers.name.partition(".")[0])))
    assert found == (text, pytest.approx(numbers, abs=0.01))


@pytest.mark.parametrize("run", sorted(FORMATS.glob("*/run")), ids=lambda x: x.parent.name)
def test_a_stored_run_can_go_on(run):
    stored, settings = load_text_model(run / "checkpoints/step-2"), TrainingSettings(steps=2)
    model = stored.model
    model.compile(make_optimizer(settings, model))
    model.optimizer.build(model.trainable_variables)
    history, batches = History(Metric.named("BLEU")), Batches([Example([5, 2], [6, 2])], 16, 0)
    assert not Checkpoints(run).has_other_data(batches)
    Checkpoints(run).restore(stored, history, settings)
    assert history.step == 2
    assert int(model.optimizer.iterations) == 2
    assert np.any(model.optimizer.variables[-1].numpy())
