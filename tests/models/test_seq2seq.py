import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.custom import AdaptedBlock, SharpBlock
from tests.support import FAMILIES, python, toy_ids, toy_model
from zoo._core import backend
from zoo.decoding.options import DecodingOptions
from zoo.models import ModelConfig, Seq2Seq
from zoo.models.losses import Objective

BATCH = {"source": toy_ids(4, 7), "target": toy_ids(4, 6, seed=1)}


def log_softmax(logits):
    return np.array(logits) - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.mark.parametrize("family", FAMILIES)
def test_cached_steps_equal_one_uncached_pass(family):
    model = toy_model(**FAMILIES[family])
    inputs = np.c_[np.full(4, model.config.begin_id), BATCH["target"][:, :-1]].astype("int32")
    step, cache = model.decoder.start(model.encoder(BATCH["source"]), paths=2, length=8)
    pieces = []
    for start, end in [(0, 3), (3, 4), (4, 6)]:
        logits, cache = step(inputs[:, start:end].repeat(2, axis=0), cache, start)
        pieces.append(logits)
    assert_allclose(np.concatenate(pieces, 1), np.repeat(model(BATCH), 2, axis=0), atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_padding_changes_neither_logits_nor_loss(family):
    model = toy_model(**FAMILIES[family])
    logits, loss = model(BATCH), model.losses[0]
    padded = model({side: np.pad(ids, [(0, 1), (0, 3)]) for side, ids in BATCH.items()})
    assert_allclose(padded[:4, :6], logits, atol=1e-4)
    assert_allclose(model.losses[0], loss, atol=1e-5)


@pytest.mark.parametrize("decoder", ["parallel", "ctc"])
def test_padding_does_not_change_a_parallel_loss(decoder):
    model = toy_model(decoder=decoder, positions="relative")
    model(BATCH)
    loss = model.losses[0]
    model({side: np.pad(ids, [(0, 1), (0, 3)]) for side, ids in BATCH.items()})
    assert_allclose(model.losses[0], loss, atol=1e-5)


def test_loss_is_smoothed_cross_entropy_plus_symmetric_kl():
    logits = np.random.default_rng(0).normal(size=(8, 6, 12)).astype("float32")
    labels = np.tile(BATCH["target"], (2, 1))
    real, log_probs = labels != 0, log_softmax(logits)
    entropy = -((np.eye(12)[labels] * 0.9 + 0.1 / 12) * log_probs).sum(-1)[real].mean()
    p, q = log_probs[:4], log_probs[4:]
    kl = ((np.exp(p) * (p - q)).sum(-1) + (np.exp(q) * (q - p)).sum(-1))[real[:4]].mean()
    loss = Objective(0.1, 0.75, training=True).token_loss(logits, labels, real)
    assert_allclose(loss, entropy + 0.75 * kl, rtol=1e-5)


def test_r_drop_compares_two_different_dropouts():
    model = toy_model(dropout=0.3)
    losses = []
    for weight in (0.0, 100.0):
        model.compile("adam", r_drop=weight)
        assert model(BATCH, training=True).shape == (4, 6, 12)
        losses.append(float(model.losses[0]))
    assert losses[1] > 3 * losses[0]


@pytest.mark.parametrize("decoder", ["autoregressive", "parallel", "ctc"])
@pytest.mark.slow
def test_learns_to_copy_with_plain_fit(decoder):
    model = toy_model(hidden_dim=32, intermediate_dim=64, num_decoder_layers=1, decoder=decoder)
    ids = toy_ids(4096, 6)
    model.compile(keras.optimizers.Adam(0.005), jit_compile=True)
    model.fit({"source": ids, "target": ids}, batch_size=64, epochs=8, verbose=0)
    unseen = toy_ids(50, 6, seed=9)
    options = DecodingOptions(keep_repeats=decoder == "parallel")
    found = backend.compile_function(
        lambda x: model.decoder.generate(model.encoder(x), options), model.variables, xla=False
    )(unseen)
    outputs = [
        list(row[:n]) for row, n in zip(found.tokens[:, 0], found.lengths[:, 0], strict=True)
    ]
    assert np.mean([x == list(row[row > 2]) for x, row in zip(outputs, unseen, strict=True)]) >= 0.9


def test_base_has_the_papers_shape():
    config = ModelConfig.from_size("base", vocabulary_size=100)
    attention, feed_forward, norm = 4 * (512 * 512 + 512), 2 * 512 * 2048 + 2048 + 512, 2 * 512
    expected = 6 * (3 * attention + 2 * feed_forward + 5 * norm) + 100 * 512
    assert Seq2Seq(config).count_params() == expected
    assert (config.num_heads, config.norm_first) == (8, False)


@pytest.mark.slow
def test_a_model_with_subclassed_blocks_reloads_in_a_new_process(tmp_path):
    model = toy_model(blocks={"encoder_block": AdaptedBlock, "decoder_block": SharpBlock})
    model.compile("adam", label_smoothing=0.2, run_eagerly=True)
    model.fit(BATCH, verbose=0)
    model.save(tmp_path / "x.keras")
    np.savez(tmp_path / "x.npz", **BATCH, logits=model(BATCH))
    script = (
        "import sys, keras, numpy as np, zoo, tests.custom\n"
        "saved = dict(np.load(sys.argv[1] + '/x.npz')); logits = saved.pop('logits')\n"
        "model = keras.saving.load_model(sys.argv[1] + '/x.keras')\n"
        "np.testing.assert_allclose(model(saved), logits, atol=1e-5)\n"
        "assert model.objective.label_smoothing == 0.2"
    )
    result = python("-W", "error::UserWarning", "-c", script, tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("decoder", ["autoregressive", "parallel", "ctc"])
def test_dropout_is_on_in_the_call_that_jax_trains_with(decoder, monkeypatch):
    seen = []
    monkeypatch.setattr(
        keras.layers.Dropout,
        "call",
        lambda _, inputs, training=False: seen.append(training) or inputs,
    )
    model, ids = toy_model(decoder=decoder, dropout=0.5), toy_ids(2, 4)
    values = [
        [x.value for x in y] for y in (model.trainable_variables, model.non_trainable_variables)
    ]
    for training in (True, False):
        seen.clear()
        model.stateless_call(*values, {"source": ids, "target": ids}, training=training)
        assert set(seen) == {training}
