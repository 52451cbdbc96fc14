"""`IntegrateAndFire`, against the loop that defines it."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from zoo import layers

LENGTHS = np.array([9, 4, 1, 0])
MASK = np.arange(9) < LENGTHS[:, None]


def fired(states, counts):
    """Accumulates the counts from left to right, and emits a vector whenever they reach 1."""
    slots, level, vector = [], 0.0, 0.0
    for state, count in zip(states, counts, strict=True):
        while level + count >= 1 - 1e-5:
            slots.append(vector + (1 - level) * state)
            count -= 1 - level
            level, vector = 0.0, 0.0
        level += count
        vector = vector + count * state
    return np.reshape(slots, (-1, states.shape[-1]))


def random_layer(random):
    layer = layers.IntegrateAndFire()
    layer.build((None, None, 6))
    layer.set_weights([random.normal(0, 0.4, x.shape) for x in layer.weights])
    return layer


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("given", [True, False])
def test_slots_are_those_of_integrating_and_firing_in_a_loop(seed, given):
    random = np.random.default_rng(seed)
    layer, states = random_layer(random), random.normal(size=(4, 9, 6)).astype("float32")
    lengths = random.integers(1, 20, 4) * (LENGTHS > 0) if given else None
    slots, counts = map(np.array, layer(states, MASK, lengths, num_slots=40))
    if not given:
        lengths = np.round(counts.sum(axis=1)).astype(int)
    assert np.array_equal(counts > 0, MASK)
    for row, length in enumerate(lengths):
        scaled = counts[row] * length / max(counts[row].sum(), 1e-9)
        assert_allclose(slots[row, :length], fired(states[row], scaled), atol=1e-4)
        assert not slots[row, length:].any()


def test_padding_changes_nothing_whatever_it_holds():
    random = np.random.default_rng(0)
    layer, states = random_layer(random), random.normal(size=(4, 9, 6)).astype("float32")
    slots, counts = layer(np.where(MASK[..., None], states, np.nan), MASK, num_slots=12)
    alone = layer(states[1:2, :4], num_slots=12)
    assert_allclose(slots[1:2], alone[0], atol=1e-5)
    assert_allclose(counts[1:2, :4], alone[1], atol=1e-5)


def test_before_training_each_position_yields_the_initial_count():
    states = np.arange(12, dtype="float32").reshape(1, 6, 2)
    slots, counts = layers.IntegrateAndFire(0.5)(states)
    assert_allclose(counts, np.full((1, 6), 0.5), atol=1e-6)
    assert_allclose(slots[0], [[1, 2], [5, 6], [9, 10], [0, 0], [0, 0], [0, 0]], atol=1e-4)


def test_it_learns_what_each_symbol_yields_from_the_totals_alone():
    keras.utils.set_random_seed(0)
    symbols = np.random.default_rng(0).integers(0, 4, (2048, 8))
    inputs = keras.Input((8,), dtype="int32")
    _, counts = layers.IntegrateAndFire(1.5)(layers.TokenEmbedding(4, 32)(inputs))
    model = keras.Model(inputs, keras.ops.sum(counts, axis=1))
    model.compile(keras.optimizers.Adam(0.01), "mse")
    model.fit(symbols[64:], symbols[64:].sum(axis=1), epochs=6, verbose=0)  # Symbol n yields n.
    assert_allclose(model(symbols[:64]), symbols[:64].sum(axis=1), atol=0.49)
