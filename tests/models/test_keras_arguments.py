"""What is passed to Keras's own methods is obeyed, or refused. It runs on either backend."""

import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import toy_ids, toy_model
from zoo import ZooError, layers
from zoo._core import backend
from zoo.models import Classifier, LabellerConfig, Tagger
from zoo.models.losses import Objective

BATCH = {"source": toy_ids(3, 7), "target": toy_ids(3, 4, seed=1)}
WEIGHTS = np.array([0.0, 3.0, 0.5], "float32")
FRAMES = (np.random.default_rng(0).normal(size=(3, 8, 2)).astype("float32"), np.array([8, 7, 6]))
WORDS = np.stack([BATCH["source"], BATCH["source"] > 0], axis=-1).astype("int32")


def small_model(**fields):
    return toy_model(num_decoder_layers=1, **fields)


def labeller(kind):
    keras.utils.set_random_seed(0)
    return kind(LabellerConfig.from_size("tiny", num_labels=3, vocabulary_size=12, num_layers=1))


def log_softmax(logits):
    return np.array(logits) - np.log(np.exp(logits).sum(-1, keepdims=True))


def cross_entropy(logits, labels):
    return -np.take_along_axis(log_softmax(logits), labels[..., None], -1)[..., 0]


def loss_of(model, batch, **options):
    model(batch, **options)
    return float(model.losses[0])


@keras.saving.register_keras_serializable("tests")
def squared_entropy(labels, logits):
    return keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True) ** 2


KINDS = {
    "autoregressive": lambda: (small_model(), BATCH),
    "parallel": lambda: (small_model(decoder="parallel"), BATCH),
    "ctc": lambda: (small_model(decoder="ctc"), BATCH),
    "language_model": lambda: (small_model(decoder="language_model", num_encoder_layers=0), BATCH),
    "ctc_head": lambda: (
        small_model(source="features", num_features=2, ctc_head=True),
        BATCH | {"source": FRAMES},
    ),
    "none": lambda: (
        toy_model(source="features", num_features=2, decoder="none", num_decoder_layers=0),
        BATCH | {"source": FRAMES},
    ),
    "classifier": lambda: (
        labeller(Classifier),
        {"source": WORDS, "target": np.array([[1], [3], [2]])},
    ),
    "tagger": lambda: (labeller(Tagger), {"source": WORDS, "target": BATCH["source"] % 4}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_term_of_the_loss_weights_each_row(kind):
    model, batch = KINDS[kind]()
    model.compile(label_smoothing=0.1)

    def with_another_first_source(part):
        """Its length stays, and so does the number of tokens that each term divides by."""
        if part.ndim == 1:
            return part
        other = -part if part.dtype.kind == "f" else np.where(part > 4, 16 - part, part)
        return np.concatenate([other[:1], part[1:]])

    changed = batch | {
        "source": keras.tree.map_structure(with_another_first_source, batch["source"])
    }
    weighted = loss_of(model, batch | {"weight": WEIGHTS})
    assert loss_of(model, changed | {"weight": WEIGHTS}) == pytest.approx(weighted, abs=1e-5)
    # The loss is linear in the weights.
    rest = loss_of(model, batch | {"weight": 4 - WEIGHTS})
    assert weighted + rest == pytest.approx(4 * loss_of(model, batch), rel=1e-5)
    assert loss_of(model, changed | {"weight": 4 - WEIGHTS}) != pytest.approx(rest, abs=1e-3)


def test_smoothing_and_r_drop_are_weighted_as_the_formula_says():
    logits = np.random.default_rng(0).normal(size=(6, 4, 12)).astype("float32")
    labels, weights = np.tile(BATCH["target"], (2, 1)), np.tile(WEIGHTS, 2)
    real, log_probs = labels != 0, log_softmax(logits)
    entropy = -((np.eye(12)[labels] * 0.9 + 0.1 / 12) * log_probs).sum(-1) * weights[:, None]
    p, q = log_probs[:3], log_probs[3:]
    kl = ((np.exp(p) * (p - q)).sum(-1) + (np.exp(q) * (q - p)).sum(-1)) * WEIGHTS[:, None]
    loss = Objective(0.1, 0.75, training=True, weights=weights).token_loss(logits, labels, real)
    assert_allclose(loss, entropy[real].mean() + 0.75 * kl[real[:3]].mean(), rtol=1e-5)


def test_every_way_of_giving_weights_gives_the_weighted_loss_and_metrics():
    import tensorflow as tf

    model, target = small_model(), BATCH["target"]
    logits, real = np.array(model(BATCH)), target != 0
    loss = (cross_entropy(logits, target) * WEIGHTS[:, None])[real].mean()
    right = (logits.argsort(-1)[..., -5:] == target[..., None]).any(-1)
    expected = {
        "loss": loss,
        "plain": right[real].mean(),
        "weighted": np.average(right, weights=real * WEIGHTS[:, None]),
    }
    assert expected["plain"] != pytest.approx(expected["weighted"])
    top_5 = keras.metrics.SparseTopKCategoricalAccuracy
    metrics = {"metrics": [top_5(name="plain")], "weighted_metrics": [top_5(name="weighted")]}
    # With no dropout R-Drop adds nothing, but it still doubles the batch and its weights.
    model.compile(keras.optimizers.SGD(0.0), r_drop=1.0, run_eagerly=True, **metrics)

    for given in (
        {"x": BATCH, "sample_weight": WEIGHTS.tolist()},
        {"x": BATCH, "y": target, "sample_weight": WEIGHTS},
        {"x": BATCH | {"weight": WEIGHTS / 2}, "sample_weight": np.full(3, 2)},
        {"x": tf.data.Dataset.from_tensors((BATCH, target, WEIGHTS))},
        {"x": tf.data.Dataset.from_tensors((BATCH, None, WEIGHTS))},
    ):
        assert model.evaluate(**given, verbose=0, return_dict=True) == pytest.approx(expected, 1e-4)
    found = model.fit(
        BATCH, sample_weight=WEIGHTS, validation_data=(BATCH, None, WEIGHTS), verbose=0
    ).history
    assert found["loss"] + found["val_loss"] == pytest.approx([loss, loss], rel=1e-4)
    assert model.train_on_batch(BATCH, sample_weight=WEIGHTS)[0] == pytest.approx(loss, rel=1e-4)


def test_under_xla_zero_weights_teach_nothing_and_a_bad_batch_changes_no_weight():
    model = small_model()
    before, ones = model.get_weights(), np.ones(3, "float32")
    model.compile(keras.optimizers.SGD(1.0), jit_compile=True)
    assert model.fit(BATCH, sample_weight=0 * ones, verbose=0).history["loss"] == [0]

    def spoilt(side, value):
        return BATCH | {side: np.where(BATCH[side] == 2, value, BATCH[side]).astype("int32")}

    for given, message in (
        ({"x": spoilt("target", -100)}, "^the target holds the id -100, .*pad_id"),
        ({"x": spoilt("target", 12)}, "^the target holds the id 12, .* 0 to 11"),
        ({"x": spoilt("source", 99)}, "^the source holds the id 99"),
        ({"x": BATCH, "y": BATCH["target"][::-1].copy()}, "^y differs from the batch's \"target"),
        ({"x": BATCH, "sample_weight": ones * np.nan}, "^sample_weight holds nan"),
    ):
        with pytest.raises(ZooError, match=message):
            model.fit(**({"sample_weight": ones} | given), verbose=0)
    for run in (model.evaluate, model.predict, model.train_on_batch, model):
        with pytest.raises(ZooError, match=r"^the target holds the id -100"):
            run(spoilt("target", -100))
    with pytest.raises(ZooError, match="the source holds the id 99"):
        model.generate(spoilt("source", 99)["source"])
    assert all(map(np.array_equal, before, model.get_weights()))


def test_a_bad_id_in_a_users_own_compiled_loop_makes_the_loss_nan():
    model = small_model()

    def loss(target):
        values = [
            [x.value for x in group]
            for group in (model.trainable_variables, model.non_trainable_variables)
        ]
        return model.stateless_call(*values, BATCH | {"target": target}, return_losses=True)[2][0]

    compiled = backend.compile_function(loss, model.variables, xla=True)
    assert np.isfinite(compiled(BATCH["target"]))
    assert np.isnan(compiled(np.where(BATCH["target"] == 2, 12, BATCH["target"])))


def test_a_family_that_pads_with_minus_one_is_not_refused():
    negative = {side: np.where(ids == 0, -1, ids) for side, ids in BATCH.items()}
    expected = loss_of(small_model(), BATCH)
    assert loss_of(small_model(pad_id=-1), negative) == pytest.approx(expected, rel=1e-5)


def test_a_label_past_the_last_is_named():
    with pytest.raises(ZooError, match="the target holds the id 4"):
        labeller(Classifier)({"source": WORDS, "target": np.array([[1], [4], [3]])})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": BATCH, "class_weight": {5: 2.0}}, "class_weight does not apply"),
        ({"x": BATCH, "sample_weight": np.ones((3, 4))}, "one number for each row"),
        ({"x": BATCH | {"sample_weight": WEIGHTS}}, 'the key for row weights is "weight"'),
        ({"x": BATCH["source"], "y": BATCH["target"]}, "this model takes a batch"),
    ],
)
def test_fit_refuses_what_it_cannot_obey(given, message):
    model = small_model()
    model.compile("sgd")
    with pytest.raises(ZooError, match=message):
        model.fit(**given, verbose=0)


def test_a_loss_replaces_the_token_loss_and_is_saved(tmp_path):
    model, target = small_model(), BATCH["target"]
    expected = (cross_entropy(model(BATCH), target) ** 2 * WEIGHTS[:, None])[target != 0].mean()
    model.compile(keras.optimizers.SGD(0.0), loss=squared_entropy, run_eagerly=True)
    found = model.fit(BATCH, sample_weight=WEIGHTS, verbose=0).history["loss"]
    assert found == pytest.approx([expected], rel=1e-4)
    model.save(tmp_path / "x.keras")
    loaded = keras.saving.load_model(tmp_path / "x.keras")
    assert loss_of(loaded, BATCH | {"weight": WEIGHTS}) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["parallel", "ctc_head", "classifier", "tagger"])
def test_keras_cross_entropy_equals_our_own(kind):
    model, batch = KINDS[kind]()
    ours = loss_of(model, batch)
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    assert loss_of(model, batch) == pytest.approx(ours, rel=1e-5)


def test_a_classifier_with_a_bare_source_is_a_plain_keras_model():
    model, labels = labeller(Classifier), np.array([[0], [2], [1]])
    expected = (cross_entropy(model(WORDS), labels)[:, 0] * WEIGHTS).mean()
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(True), run_eagerly=True)
    found = model.evaluate(WORDS, labels, sample_weight=WEIGHTS, verbose=0)
    assert found == pytest.approx(expected, rel=1e-4)
    model.compile(run_eagerly=True)
    with pytest.raises(ZooError, match="or else both y and compile"):
        model.evaluate(WORDS, labels, verbose=0)


@pytest.mark.parametrize(
    ("decoder", "given", "message"),
    [
        ("ctc", {"loss": squared_entropy}, "no token loss to replace"),
        ("parallel", {"loss": "sparse_categorical_crossentropy"}, "takes probabilities"),
        ("parallel", {"loss": keras.losses.SparseCategoricalCrossentropy()}, "takes probabilities"),
        ("parallel", {"loss": lambda _, logits: ops.mean(logits)}, r"gave the shape \(\)"),
        ("parallel", {"loss": squared_entropy, "label_smoothing": 0.1}, "label_smoothing is part"),
        ("parallel", {"loss_weights": [2.0]}, "loss_weights does not apply"),
    ],
)
def test_compile_refuses_what_it_cannot_obey_but_a_saved_model_opens(decoder, given, message):
    model = small_model(decoder=decoder)
    with pytest.raises(ZooError, match=message):
        model.compile("sgd", **given)
    model.compile_from_config({"optimizer": "sgd", "loss": "sparse_categorical_crossentropy"})
    assert (model.compiled, model.loss) == (True, None)


def spying(block, seen):
    class Spy(keras.layers.Layer):
        def call(self, inputs, mask=None):
            seen.append(mask)
            return inputs

    class Spying(block):
        def make_feed_forward(self, name):
            return Spy(name=name)

    return Spying


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("fields", "end_counts"),
    [({}, True), ({"begin_id": 0}, True), ({"decoder": "parallel"}, False)],
)
def test_a_custom_feed_forward_gets_the_padding_mask(fields, end_counts):
    seen = []
    blocks = {
        "encoder_block": spying(layers.EncoderBlock, seen),
        "decoder_block": spying(layers.DecoderBlock, seen),
    }
    small_model(blocks=blocks, **fields)(BATCH)
    assert_array_equal(seen[-2], BATCH["source"] != 0)
    assert_array_equal(seen[-1], BATCH["target"] > (0 if end_counts else 2))


def test_a_language_models_feed_forward_gets_the_mask_of_the_slots_that_it_sees():
    seen = []
    blocks = {"decoder_block": spying(layers.DecoderOnlyBlock, seen)}
    model = small_model(decoder="language_model", num_encoder_layers=0, blocks=blocks)
    model(BATCH)
    source = (BATCH["source"] != 0)[:, ::-1]  # Sources are padded on the left.
    assert_array_equal(seen[-1], np.c_[source, BATCH["target"][:, 1:] != 0])
    step, cache = model.decoder.start(model.encoder(BATCH["source"]), paths=1, length=4)
    assert_array_equal(seen[-1], source)
    step(BATCH["target"][:, :1], cache, 1)
    assert_array_equal(seen[-1], np.ones((3, 1), bool))
