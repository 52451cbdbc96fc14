import collections
import itertools

import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose

from zoo._core import backend
from zoo.decoding import rules
from zoo.decoding.beam import beam_search
from zoo.decoding.ctc_prefix import with_ctc
from zoo.decoding.search import Constraints

BLANK, END, SIZE = 0, 1, 4


@pytest.mark.parametrize(("weight", "xla"), [(0.3, False), (0.9, True)])
def test_joint_search_equals_brute_force(weight, xla):
    random = np.random.default_rng(0)
    logits = random.normal(size=(2, 5, SIZE)) * 2 - 40 * (np.arange(SIZE) == END)
    ctc = np.array(ops.log_softmax(logits), "float32")
    decoder = np.array(ops.log_softmax(random.normal(size=(SIZE, SIZE))), "float32")
    frames = np.array([5, 3], "int32")

    def search(real):
        def step(tokens, cache, index):
            return ops.take(decoder, tokens, axis=0), cache

        log_probs = ops.convert_to_tensor(ctc)
        joint = with_ctc(step, ops.zeros(64), 32, log_probs, real, weight, BLANK, END)
        constraints = Constraints(END, END, frames, 6, rules=[rules.suppress([BLANK])])
        return beam_search(*joint, constraints, 32, n_best=4, length_penalty=0.0)

    found = backend.compile_function(search, [], xla)(np.arange(5) < frames[:, None])
    for row, length in enumerate(frames):
        mass = collections.Counter()
        for path in itertools.product([BLANK, 2, 3], repeat=length):
            text = tuple(token for token, _ in itertools.groupby(path) if token)
            mass[text] += np.exp(ctc[row, range(length), path].sum())
        scores = {
            text: weight * np.log(p) + (1 - weight) * decoder[(END, *text), (*text, END)].sum()
            for text, p in mass.items()
        }
        best = sorted(scores, key=scores.get, reverse=True)[:4]
        assert [
            tuple(x[:n]) for x, n in zip(found.tokens[row], found.lengths[row], strict=True)
        ] == best
        assert_allclose(found.scores[row], [scores[text] for text in best], atol=1e-3)
