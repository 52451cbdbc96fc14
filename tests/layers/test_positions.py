import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from zoo import layers


@pytest.mark.parametrize("dim", [6, 7])
def test_sinusoids_follow_the_paper(dim):
    actual = layers.SinusoidalPositionEncoding()(np.ones((1, 50, dim), "float32"))[0]
    expected = [
        [
            1 + (math.cos if i % 2 else math.sin)(p / 10000 ** ((i - i % 2) / dim))
            for i in range(dim)
        ]
        for p in range(50)
    ]
    assert_allclose(actual, expected, atol=1e-5)


def test_bfloat16_keeps_far_positions_apart():
    layer = layers.SinusoidalPositionEncoding(dtype="mixed_bfloat16")
    table = np.array(layer(np.zeros((1, 1500, 16), "float32"))[0], "float32")
    assert len(np.unique(table, axis=0)) == 1500


@pytest.mark.parametrize(
    "layer", [layers.SinusoidalPositionEncoding(), layers.LearnedPositionEncoding(9)]
)
def test_start_may_differ_by_row(layer):
    whole = np.array(layer(np.zeros((1, 9, 4), "float32")))[0]
    part = layer(np.zeros((2, 2, 4), "float32"), start=np.array([3, 7]))
    assert_allclose(part, [whole[3:5], whole[7:9]], atol=1e-6)


def test_learned_positions_refuse_a_longer_input():
    with pytest.raises(ValueError, match="max_length=4"):
        layers.LearnedPositionEncoding(4)(np.zeros((1, 5, 2), "float32"))


@pytest.mark.parametrize(
    ("bidirectional", "expected"),
    [
        (True, {0: 0, -7: 7, 7: 23, -15: 9, -16: 10, -32: 12, -64: 14, -200: 15, 200: 31}),
        (False, {5: 0, -15: 15, -16: 16, -32: 21, -64: 26, -200: 31}),
    ],
)
def test_relative_buckets_including_their_edges(bidirectional, expected):
    layer = layers.RelativePositionBias(1, bidirectional=bidirectional)
    layer.build(None)
    layer.set_weights([np.arange(32.0)[:, None]])
    row = np.ravel(layer(np.zeros((1, 1, 2), "float32"), start=200, key_length=401))
    assert {distance: row[200 + distance] for distance in expected} == expected
