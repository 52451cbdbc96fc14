"""What people who build their own models rely on."""

import keras
import numpy as np
import pytest

import zoo
from tests.support import toy_ids, toy_model
from zoo import decoding
from zoo.data import Tokenizer
from zoo.inference import Describer, FeatureModel, TextModel
from zoo.models.weights import adapters

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* does not have a `quantize` method")
BATCH = {"source": toy_ids(4, 6), "target": toy_ids(4, 5, seed=1)}
TOKENIZER = Tokenizer.learn(["a b c"], 12)


@pytest.fixture(autouse=True)
def no_collecting(monkeypatch):
    """Keras collects garbage after it quantises each layer, which is slow in a large process."""
    monkeypatch.setattr("gc.collect", lambda: 0)


def adapt(model):
    model.enable_lora(4)
    for factor in adapters(model):
        factor.assign(np.random.default_rng(0).normal(0, 0.2, factor.shape))


@pytest.mark.parametrize("changes", [["lora"], ["int8"], ["int8", "lora"]])
def test_an_adapted_or_quantised_model_saves_as_a_plain_one(changes, tmp_path):
    model = toy_model()
    plain = model(BATCH)
    for change in changes:
        adapt(model) if change == "lora" else model.quantize(change)
    TextModel(model, TOKENIZER).save(tmp_path)
    loaded = zoo.load(tmp_path).model(BATCH)
    # In int8 the activations are rounded too, which a folder's weights cannot do.
    assert np.allclose(loaded, model(BATCH), atol=0.08 if "int8" in changes else 1e-5)
    assert np.abs(loaded - plain).max() > (0.5 if "lora" in changes else 1e-4)


def test_other_quantisations_are_refused_before_anything_is_written(tmp_path):
    (model := toy_model()).quantize("int4")
    with pytest.raises(zoo.ZooError, match="cannot hold int4"):
        TextModel(model, TOKENIZER).save(tmp_path)
    assert not list(tmp_path.iterdir())


def test_metrics_count_only_real_tokens():
    model, real = toy_model(num_decoder_layers=1), BATCH["target"] != 0
    metrics = ["accuracy", keras.metrics.SparseTopKCategoricalAccuracy(6, name="top")]
    model.compile(keras.optimizers.SGD(0.0), metrics=metrics, run_eagerly=True)
    ranks = np.argsort(np.argsort(-np.asarray(model(BATCH)), -1), -1)
    ranks = np.take_along_axis(ranks, BATCH["target"][..., None], -1)[real]
    found = model.fit(BATCH, verbose=0).history
    assert found["accuracy"] == [pytest.approx(np.mean(ranks == 0))]
    assert found["top"] == [pytest.approx(np.mean(ranks < 6))]


def test_generate_follows_the_models_logits_a_prefix_and_a_rule():
    model, prefix = toy_model(), np.array([[7], [-1], [-1], [-1]])
    rules = [decoding.suppress([5, 6]), decoding.min_length(3, end_id=2)]
    found = model.generate(BATCH["source"], prefix=prefix, rules=rules, max_length=3)
    tokens = found.tokens[:, 0, :3]
    logits = np.array(model({"source": BATCH["source"], "target": tokens}))
    logits[..., [0, 1, 2, 5, 6]], logits[0, 0, 7] = -np.inf, np.inf
    assert (tokens.tolist(), found.lengths.tolist()) == (logits.argmax(-1).tolist(), [[3]] * 4)


def test_a_series_gives_its_own_result_in_any_batch_and_a_bad_one_is_named():
    model = toy_model(source="features", num_features=3, num_decoder_layers=1)
    values, lengths = np.random.default_rng(0).normal(size=(2, 9, 3)), np.array([9, 4])
    together = model.generate((values, lengths), max_length=4)
    alone = model.generate((values[1:, :4], lengths[1:]), max_length=4)
    assert together.scores[1] == pytest.approx(alone.scores[0], abs=1e-5)
    with pytest.raises(zoo.ZooError, match=r"series 2: its shape is \(9, 2\)"):
        Describer(FeatureModel(model, TOKENIZER))([values[0], values[0, :, :2]])
