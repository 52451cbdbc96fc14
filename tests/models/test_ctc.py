import itertools

import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from numpy.testing import assert_allclose

from tests.support import toy_model
from zoo.decoding import ctc
from zoo.decoding.options import IMPOSSIBLE

LABELS = np.array([[1, 2, 0], [2, 2, 1], [0, 0, 0], [1, 0, 0]], "int32")
SLOTS = np.array([5, 6, 3, 1])
REAL = np.arange(6) < SLOTS[:, None]


def spelled(path):
    return [token for token, _ in itertools.groupby(path) if token]


@pytest.mark.parametrize("seed", range(3))
def test_likelihood_and_alignment_equal_brute_force(seed):
    log_probs = np.array(
        ops.log_softmax(np.random.default_rng(seed).normal(size=(4, 6, 3))), "float32"
    )
    total = ctc.log_likelihood(log_probs, REAL, LABELS, 0)
    aligned = np.array(ctc.best_alignment(log_probs, REAL, LABELS, 0))
    for row, (labels, slots) in enumerate(zip(LABELS, SLOTS, strict=True)):
        paths = [
            p
            for p in itertools.product(range(3), repeat=slots)
            if spelled(p) == list(labels[labels > 0])
        ]
        scores = [log_probs[row, range(slots), path].sum() for path in paths]
        assert_allclose(total[row], np.logaddexp.reduce(scores), rtol=1e-5)
        assert tuple(aligned[row, :slots]) == paths[np.argmax(scores)]


def test_the_gradient_is_that_of_the_keras_loss():
    logits = tf.Variable(np.random.default_rng(0).normal(size=(4, 6, 3)), dtype="float32")
    with tf.GradientTape(persistent=True) as tape:
        ours = -ctc.log_likelihood(ops.log_softmax(logits), REAL, LABELS, 0)
        theirs = ops.ctc_loss(LABELS, logits, (LABELS > 0).sum(1), SLOTS)
    assert_allclose(tape.gradient(ours, logits), tape.gradient(theirs, logits), atol=1e-4)


@pytest.mark.parametrize("target", [[5, 6, 7, 8], [5, 5, 6], [5, 5, 5], [5, 6, 7, 8, 9]])
def test_a_pair_fits_exactly_when_some_path_spells_it(target):
    model, source, target = toy_model(decoder="ctc"), [5, 2], [*target, 2]
    score = model.decoder.score(model.encoder(np.array([source])), np.array([target], "int32"), 0)
    assert model.decoder.fits(source, target) == (score[0] > IMPOSSIBLE / 2)
    model({"source": np.array([source]), "target": np.array([target])}, training=True)
    assert 0 <= model.losses[0] < 100
