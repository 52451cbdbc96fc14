import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from zoo import layers

RANDOM = np.random.default_rng(0)
QUERY, KEY, VALUE = (RANDOM.normal(size=(2, n, 8)).astype("float32") for n in (3, 5, 5))


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


@pytest.mark.parametrize("query", [[1, 0], [[1, 0]]])
def test_worked_example(query):
    keys = np.array([[1, 0], [0, 1], [1, 1]])
    context, weights = layers.ScaledDotProductAttention()(np.array(query), keys, keys)
    assert_allclose(np.ravel(weights), [0.401, 0.198, 0.401], atol=5e-4)
    assert_allclose(np.ravel(context), [0.802, 0.599], atol=5e-4)


@pytest.mark.parametrize(
    ("make", "formula"),
    [
        (layers.ScaledDotProductAttention, lambda q, k: q @ k / np.sqrt(8)),
        (layers.MultiplicativeAttention, lambda q, k: q @ k),
        (lambda: layers.MultiplicativeAttention(use_matrix=True), lambda q, k, w: q @ w @ k),
        (lambda: layers.AdditiveAttention(4), lambda q, k, w, u, v: v @ np.tanh(q @ w + k @ u)),
    ],
)
def test_scores_follow_their_formulas(make, formula):
    layer = make()
    context, weights = layer(QUERY, KEY, VALUE)
    matrices = layer.get_weights()
    scores = [[[formula(q, k, *matrices) for k in KEY[b]] for q in QUERY[b]] for b in range(2)]
    assert_allclose(weights, softmax(np.array(scores)), atol=1e-5)
    assert_allclose(context, softmax(np.array(scores)) @ VALUE, atol=1e-5)


def test_masked_keys_get_no_weight_even_when_all_are_masked():
    mask = np.array([[True, True, False, False, False], [False] * 5])
    context, weights = layers.ScaledDotProductAttention()(QUERY, KEY, VALUE, key_mask=mask)
    alone, _ = layers.ScaledDotProductAttention()(QUERY[:1], KEY[:1, :2], VALUE[:1, :2])
    assert_allclose(context[:1], alone, atol=1e-6)
    assert not np.any(weights[1])


@pytest.mark.parametrize("causal", [False, True])
def test_multi_head_matches_keras_with_the_same_weights(causal):
    ours, theirs = (m.MultiHeadAttention(2, 3, value_dim=5) for m in (layers, keras.layers))
    for layer in (ours, theirs):
        layer(QUERY, VALUE, KEY, return_attention_scores=True)
    theirs.set_weights([RANDOM.normal(size=w.shape) / 2 for w in theirs.weights])
    ours.set_weights(theirs.get_weights())
    mask = np.broadcast_to(np.arange(5) < np.array([5, 2])[:, None, None], (2, 3, 5))
    options = {"attention_mask": mask, "use_causal_mask": causal, "return_attention_scores": True}
    results = (layer(QUERY, VALUE, KEY, **options) for layer in (ours, theirs))
    for actual, expected in zip(*results, strict=True):
        assert_allclose(actual, expected, atol=1e-5)


def test_each_row_may_write_its_cache_at_its_own_index():
    layer = layers.MultiHeadAttention(2, 4)
    expected = np.array(layer(KEY, use_causal_mask=True))
    _, cache = layer(KEY[:, :3], cache=layer.empty_cache(2, 6), cache_index=0)
    later = np.stack([KEY[0, 1:3], KEY[1, 3:5]])
    actual, _ = layer(later, cache=cache, cache_index=np.array([1, 3]), use_causal_mask=True)
    assert_allclose(actual, np.stack([expected[0, 1:3], expected[1, 3:5]]), atol=1e-5)


def test_attention_dropout_acts_only_in_training():
    layer = layers.MultiHeadAttention(2, 4, dropout=0.5)
    assert_allclose(layer(KEY), layer(KEY))
    assert not np.allclose(layer(KEY), layer(KEY, training=True))


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [(layers.MultiHeadAttention, (2, 3)), (layers.GroupedQueryAttention, (2, 3, 2))],
)
def test_keras_arguments_do_what_they_do_in_keras(kind, sizes):
    options = {"output_shape": (2, 5), "kernel_initializer": "ones", "flash_attention": False}
    options |= {"kernel_regularizer": "l2", "activity_regularizer": keras.regularizers.L1()}
    ours, theirs = kind(*sizes, **options), keras.layers.MultiHeadAttention(2, 3, **options)
    assert_allclose(ours(QUERY, VALUE), theirs(QUERY, VALUE), atol=1e-4)
    assert_allclose(sum(ours.losses), sum(theirs.losses), rtol=1e-4)
