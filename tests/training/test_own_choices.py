"""`train` keeps the user's optimiser, loss, callbacks and metric, or says why it cannot."""

import keras
import numpy as np
import pytest

import zoo
from tests.training.test_fitting import EXAMPLES, same, text_model
from zoo import training
from zoo.data import TASKS, Batches
from zoo.training import Metric, TrainingSettings, Validation, Validator, recipe
from zoo.training.checkpoints import Checkpoints
from zoo.training.optimizer import compile_for_run

BATCHES = Batches(EXAMPLES, 16, pad_id=0)


def train(stored, folder, settings=None, validate=lambda: Validation(0.0), **options):
    settings = TrainingSettings(**({"steps": 3, "checkpoint_every": 1} | (settings or {})))
    return training.train(
        stored, BATCHES, settings, validate, folder, **{"metric": "BLEU"} | options
    )


def halved_entropy(labels, logits):
    return keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True) / 2


def test_a_compiled_model_trains_as_plain_keras_would_and_resumes_with_its_callbacks(tmp_path):
    def compiled(optimizer=keras.optimizers.Lion):
        stored = text_model()
        stored.model.compile(optimizer(0.04), loss=halved_entropy, run_eagerly=True)
        return stored

    expected = compiled().model
    for number, rate in enumerate((0.02, 0.01, 0.005)):
        expected.optimizer.learning_rate = rate
        expected.train_on_batch(BATCHES[number])

    halving = [keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)]
    assert not train(compiled(), tmp_path, {"max_minutes": 0}, callbacks=halving).finished
    with pytest.raises(zoo.ZooError, match="its optimiser was Lion and is now RMSprop"):
        train(compiled(keras.optimizers.RMSprop), tmp_path)  # Its state has the same shapes.
    train(resumed := compiled(), tmp_path, callbacks=halving)
    assert same(resumed.model.get_weights(), expected.get_weights())

    lowered = keras.optimizers.Lion(0.001)
    train(compiled(), tmp_path, optimizer=lowered)
    assert (int(lowered.iterations), float(lowered.learning_rate)) == (3, pytest.approx(0.001))


def test_callbacks_see_one_fit_and_can_stop_it_by_a_falling_metric(tmp_path, quick_steps, caplog):
    scores, events = iter([50.0, 20.0, 30.0]), []
    callbacks = [
        keras.callbacks.EarlyStopping("val_edits", mode="min", patience=1),
        keras.callbacks.LambdaCallback(
            on_train_begin=lambda _: events.append("begin"),
            on_epoch_end=lambda epoch, logs: events.append((epoch, logs["val_edits"])),
            on_train_end=lambda _: events.append("end"),
        ),
    ]
    metric = Metric("edits", higher_is_better=False)
    validate, stored = Validator(lambda: Validation(next(scores)), metric), text_model()
    # The run's other metric, "BLEU", is what a copied recipe passes.
    outcome = train(stored, tmp_path, {"steps": 9, "keep_best": 1}, validate, callbacks=callbacks)
    assert events == ["begin", (0, 50.0), (1, 20.0), (2, 30.0), "end"]
    assert (outcome, Checkpoints(tmp_path).steps()) == ((20.0, True, metric, ()), [2, 3])
    assert "validation edits 20.00" in caplog.text

    results = recipe.score(stored, recipe.Splits(None, None, None, ""), outcome)
    card = training.model_card(stored.model, "", results.scores, metric=outcome.metric)
    assert "| validation edits | 20.00 |" in card
    assert "edits (lower is better)" in card


def test_a_stop_in_the_middle_of_an_update_waits_for_its_end(tmp_path, quick_steps):
    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = batch == 0

    def sgd(schedule):
        return keras.optimizers.SGD(schedule, gradient_accumulation_steps=2)

    stored, settings = text_model(), {"accumulate": 2, "checkpoint_every": 3}
    assert train(stored, tmp_path, settings, optimizer=sgd, callbacks=[Stop()]).finished
    assert (int(stored.model.optimizer.iterations), Checkpoints(tmp_path).steps()) == (1, [1])

    stored.model.compile(stored.model.optimizer)
    with pytest.raises(zoo.ZooError, match="1 steps into its schedule"):
        train(stored, tmp_path / "another", settings)


def test_each_choice_comes_from_train_or_compile_or_else_the_settings():
    model = text_model().model
    compile_for_run(model, TrainingSettings(r_drop=0.5))
    first = model.optimizer
    assert (type(first).__name__, model.jit_compile, model.objective.r_drop) == ("AdamW", True, 0.5)
    compile_for_run(model, TrainingSettings(), jit_compile=False)
    assert (model.optimizer is first, model.jit_compile, model.objective.r_drop) == (
        False,
        False,
        0,
    )

    model.compile(label_smoothing=0.2, jit_compile=False)  # It names no optimiser.
    compile_for_run(model, TrainingSettings())
    assert type(model.optimizer).__name__ == "AdamW"
    assert (model.objective.label_smoothing, model.jit_compile) == (0.2, False)
    compile_for_run(model, TrainingSettings(warmup_steps=9), keras.optimizers.Lion, True)
    assert (type(model.optimizer).__name__, model.jit_compile) == ("Lion", True)
    assert float(model.optimizer.learning_rate) == pytest.approx(1e-3 / 10)


@pytest.mark.parametrize(
    ("compiled", "settings", "options", "message"),
    [
        ({}, {}, {"metric": None}, "say what your validator measures"),
        ({}, {}, {"metric": "edits"}, "direction of the metric 'edits' is not known"),
        ({"r_drop": 1.0}, {"r_drop": 2.0}, {}, "r_drop is 1.0 as the model was compiled"),
        ({"steps_per_execution": 2}, {}, {}, "without steps_per_execution"),
        ({"optimizer": "sgd"}, {"accumulate": 2}, {}, "gradient_accumulation_steps is None"),
        ({}, {}, {"optimizer": lambda x: keras.optimizers.SGD(x, use_ema=True)}, "use_ema"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(tmp_path, compiled, settings, options, message):
    stored = text_model()
    stored.model.compile(**compiled)
    with pytest.raises(zoo.ZooError, match=message):
        train(stored, tmp_path, settings, **options)
    assert not list(tmp_path.iterdir())


def test_the_names_that_recipes_pass_have_their_directions():
    names = {"BLEU", "WER", "TER", "accuracy", *(task.metric for task in TASKS.values())}
    falling = {name for name in names if not Metric.named(name).higher_is_better}
    assert falling == {"WER", "TER", "perplexity"}


def test_a_batchs_own_weights_reach_the_loss(tmp_path, quick_steps):
    class Weightless(Batches):
        def __getitem__(self, number):
            batch = super().__getitem__(number)
            return batch | {"weight": np.zeros(len(batch["target"]), "float32")}

    stored, batches = text_model(), Weightless(EXAMPLES, 16, pad_id=0)
    before, settings = stored.model.get_weights(), TrainingSettings(steps=1, weight_decay=0.0)
    training.train(stored, batches, settings, lambda: Validation(0.0), tmp_path, "BLEU")
    assert same(stored.model.get_weights(), before)
