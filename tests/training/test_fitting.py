import dataclasses
import errno

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import zoo
from tests.support import toy_model
from zoo._core import files
from zoo._core.files import locked
from zoo.data import Batches, Tokenizer
from zoo.data.examples import Example
from zoo.inference import TextModel
from zoo.training import TrainingSettings, Validation, train
from zoo.training.checkpoints import Checkpoints
from zoo.training.optimizer import make_optimizer

EXAMPLES = [Example([5 + i % 7, 2], [5 + i % 5, 2]) for i in range(40)]


def text_model(text="a b c", **fields):
    return TextModel(toy_model(num_decoder_layers=1, **fields), Tokenizer.learn([text], 12))


def run(model, folder, scores=None, examples=EXAMPLES, batch_tokens=16, **settings):
    """The outcome, and the weights at each validation."""
    snapshots, scores = [], iter(scores or [0.0] * 99)

    def validate():
        snapshots.append(model.model.get_weights())
        return Validation(next(scores), samples=(("<b>", "c"),))

    batches = Batches(examples, batch_tokens, pad_id=0)
    return train(model, batches, TrainingSettings(**settings), validate, folder, "BLEU"), snapshots


def same(first, second):
    return all(map(np.array_equal, first, second))


@pytest.mark.slow
def test_stops_early_and_averages_the_best_over_batches_of_several_shapes(tmp_path):
    model, examples = text_model(), EXAMPLES * 10 + [Example([7] * 20 + [2], [8] * 20 + [2])] * 10
    scores = [1.0, 5.0, 4.0, 2.0, 3.0, 6.0]  # The last is the mean's.
    settings = {"steps": 99, "checkpoint_every": 2, "patience": 3, "average": 2, "keep_best": 1}
    outcome, snapshots = run(model, tmp_path, scores, examples, 210, **settings)
    assert (outcome.score, outcome.finished, int(model.model.optimizer.iterations)) == (6, True, 10)
    assert model.model.jit_compile  # Keras turns it off for a model that it thinks unfit.
    assert same(model.model.get_weights(), np.array(snapshots[1:3], object).sum(0) / 2)
    assert sorted(x.name for x in (tmp_path / "checkpoints").iterdir()) == [
        "step-10",
        "step-4",
        "step-6",
    ]
    assert same(zoo.load(tmp_path / "checkpoints/step-4").model.get_weights(), snapshots[1])

    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    curve = [(event.step, event.value) for event in events.Scalars("validation/BLEU")]
    assert curve == list(zip(range(2, 11, 2), scores, strict=False))
    assert events.Tensors("samples")[0].tensor_proto.string_val == [b"    '<b>' -> 'c'"]


@pytest.mark.slow
def test_a_pause_and_a_full_disk_change_nothing(tmp_path, monkeypatch, quick_steps):
    settings = {"steps": 9, "checkpoint_every": 3, "accumulate": 2}
    _, unbroken = run(text_model(dropout=0.3), tmp_path / "unbroken", **settings)

    outcome, _ = run(text_model(dropout=0.3), tmp_path, max_minutes=0, **settings)
    assert (outcome.finished, Checkpoints(tmp_path).steps()) == (False, [1])
    for model, changes, message in (
        (text_model(dropout=0.3, hidden_dim=8), {}, "hidden_dim was 16 and is now 8"),
        (text_model("a b d", dropout=0.3), {}, "the vocabulary differs"),
        (text_model(dropout=0.3), {"accumulate": 1}, "optimiser's state differs"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            run(model, tmp_path, **(settings | changes))
    with locked(tmp_path), pytest.raises(zoo.ZooError, match="another run is writing"):
        run(text_model(dropout=0.3), tmp_path, **settings)

    def fill_disk_at_last(folder):
        if 6 in Checkpoints(tmp_path).steps():
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "flush_folder", fill_disk_at_last)
    model = text_model(dropout=0.3)
    with pytest.raises(zoo.ZooError, match=r"No space left on device; .* to resume"):
        run(model, tmp_path, **settings)
    assert same(model.model.get_weights(), unbroken[-1])
    assert sorted(x.name for x in (tmp_path / "checkpoints").iterdir()) == [
        "step-1",
        "step-3",
        "step-6",
    ]


@pytest.mark.slow
def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(tmp_path, quick_steps):
    model = text_model()

    def spoiling():
        yield 1.0
        table = model.model.embedding.table
        table.assign(table * 1e30)
        yield 0.0

    with pytest.raises(zoo.ZooError, match=r"the loss is nan at step 3; .*step-2"):
        run(model, tmp_path, spoiling(), steps=9, checkpoint_every=1)
    assert Checkpoints(tmp_path).steps() == [1, 2]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("cosine", {0: 1 / 11, 10: 1.0, 45: 0.5, 80: 0.0}),
        # The paper's formula, whose steps count from 1, scaled to a peak of 1.
        ("inverse_sqrt", {n - 1: 10**0.5 * min(n**-0.5, n * 10**-1.5) for n in (1, 10, 40, 80)}),
    ],
)
def test_the_rate_warms_up_and_decays(schedule, expected):
    settings = TrainingSettings(steps=80, learning_rate=1.0)
    optimizer = make_optimizer(dataclasses.replace(settings, schedule=schedule), toy_model())
    for step, rate in expected.items():
        optimizer.iterations.assign(step)
        assert float(optimizer.learning_rate) == pytest.approx(rate, abs=1e-6)
