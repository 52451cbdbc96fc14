import itertools

import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose

from zoo.decoding.mask_predict import best_path, mask_predict


@pytest.mark.parametrize("iterations", [1, 2, 4])
def test_mask_predict_equals_a_plain_loop(iterations):
    random = np.random.default_rng(iterations)
    table = np.array(ops.log_softmax(random.normal(size=(7, 9, 5))), "float32")

    def fill(tokens, revealed):
        # Every slot's prediction depends on everything that is revealed.
        return ops.take(table, ops.sum(ops.where(revealed, tokens + 1, 0), axis=-1) % 7, axis=0)

    lengths = [9, 5, 1]
    real = ops.convert_to_tensor(np.arange(9) < np.c_[lengths])
    actual, scores = mask_predict(fill, real, iterations)
    for row, length in enumerate(lengths):
        kept = {}
        for done in range(1, iterations + 1):
            log_probs = table[sum(token + 1 for _, token in kept.values()) % 7]
            slots = {i: (log_probs[i].max(), log_probs[i].argmax()) for i in range(length)} | kept
            hidden = length * (iterations - done) // iterations
            kept = {i: slots[i] for i in sorted(slots, key=slots.get)[hidden:]}
        assert list(actual[row, :length]) == [kept[i][1] for i in range(length)]
        assert_allclose(scores[row], np.mean([score for score, _ in kept.values()]), atol=1e-5)


def test_best_path_merges_runs_before_it_drops_blanks():
    random = np.random.default_rng(0)
    paths, lengths = random.integers(0, 3, (30, 8)), random.integers(0, 9, 30)
    real = ops.convert_to_tensor(np.arange(8) < lengths[:, None])
    found = best_path(ops.one_hot(paths, 3), real, blank_id=0)
    for path, length, tokens, count in zip(paths, lengths, *found[:2], strict=True):
        assert list(tokens[:count]) == [x for x, _ in itertools.groupby(path[:length]) if x]
