"""Searches on a toy chain, in which the next token depends on the last two."""

import itertools

import jax
import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose

from zoo._core import backend
from zoo.decoding import rules
from zoo.decoding.beam import _top_k, beam_search
from zoo.decoding.greedy import greedy_search, sample
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.search import Constraints
from zoo.decoding.verify import verify_draft

END, SIZE = 0, 4


@pytest.fixture
def uncompiled():
    """So that a step is called once for each token. JAX would trace it once for all."""
    with jax.disable_jit():
        yield


def chain(seed):
    logits = np.random.default_rng(seed).normal(size=(SIZE,) * 3) * 1.5
    return (logits - np.log(np.exp(logits).sum(-1, keepdims=True))).astype("float32")


def run(search, table, limits, paths=1, prefix=None, active=(), xla=False, **options):
    def step(tokens, before, index):
        # The cache is the token before the last, so a wrongly gathered cache changes the result.
        return ops.take(table.reshape(-1, SIZE), before * SIZE + tokens, axis=0), tokens

    def find(limits_):
        constraints = Constraints(1, END, limits_, max(limits) + 1, prefix, active)
        return search(step, ops.ones((len(limits) * paths, 1), "int32"), constraints, **options)

    return backend.compile_function(find, [], xla)(np.array(limits, "int32"))


def sequences(found, row=0):
    return [tuple(t[:n]) for t, n in zip(found.tokens[row], found.lengths[row], strict=True)]


def score(table, tokens, penalty):
    path = (1, 1, *tokens, END)
    return (
        sum(table[path[i : i + 3]] for i in range(len(tokens) + 1)) / (len(tokens) + 1) ** penalty
    )


def brute_force(table, limit, penalty, allowed=lambda tokens: True):
    every = (x for n in range(limit + 1) for x in itertools.product(range(1, SIZE), repeat=n))
    return sorted(filter(allowed, every), key=lambda tokens: -score(table, tokens, penalty))


def has_no_repeat(tokens, size):
    grams = [tokens[i : i + size] for i in range(len(tokens) - size + 1)]
    return len(grams) == len(set(grams))


@pytest.mark.parametrize(("seed", "penalty"), list(enumerate([0.0, 0.6, 1.0, 1.0, 2.0])))
def test_a_wide_beam_equals_brute_force_for_each_rows_own_limit(seed, penalty):
    table = chain(seed)
    options = {"beam_size": 81, "n_best": 3, "length_penalty": penalty}
    found = run(beam_search, table, [4, 2], 81, xla=seed == 0, **options)
    for row, limit in enumerate([4, 2]):
        best = brute_force(table, limit, penalty)[:3]
        assert_allclose(found.scores[row], [score(table, x, penalty) for x in best], atol=1e-5)
        assert sequences(found, row) == best
        assert list(found.at_limit[row]) == [len(x) == limit for x in best]


def plain_beam(table, limit, size, penalty, early_stopping):
    """The documented search, on lists: its best sequences, and the step at which it stopped."""
    live, ended = [((), 0.0)], []
    for length in range(1, limit + 2):
        grown = [
            ((*tokens, x), total + table[(1, 1, *tokens)[-2:]][x])
            for tokens, total in live
            for x in (range(SIZE) if length <= limit else [END])
        ]
        grown = sorted(grown, key=lambda x: -x[1])[: 2 * size]
        counted = grown[:size] if early_stopping else grown
        ended += [(x[:-1], total / length**penalty) for x, total in counted if x[-1] == END]
        ended = sorted(ended, key=lambda x: -x[1])[:size]
        live = [x for x in grown if x[0][-1] != END][:size]
        if not live or (
            len(ended) == size and (early_stopping or live[0][1] / length**penalty <= ended[-1][1])
        ):
            break
    return [tokens for tokens, _ in ended], length


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_narrow_beam_stops_when_its_rule_says(early_stopping, uncompiled):
    early = 0
    for seed in range(12):
        table, calls = chain(seed), []

        def step(tokens, before, index, table=table, calls=calls):
            calls.append(index)
            return ops.take(table.reshape(-1, SIZE), before * SIZE + tokens, axis=0), tokens

        constraints = Constraints(1, END, np.array([9], "int32"), 10)
        found = beam_search(step, ops.ones((2, 1), "int32"), constraints, 2, 2, 1.0, early_stopping)
        best, steps = plain_beam(table, 9, 2, 1.0, early_stopping)
        assert (sequences(keras.tree.map_structure(np.array, found)), len(calls)) == (best, steps)
        early += steps < 10
    assert early >= 4


@pytest.mark.parametrize("size", [1, 2, 3])
def test_constrained_beam_equals_filtered_brute_force(size):
    table = chain(size)
    active = [rules.min_length(2, END), rules.no_repeat_ngram(size)]
    prefix = np.array([[2, -1]], "int32")
    found = run(beam_search, table, [5], 81, prefix, active, size == 2, beam_size=81, n_best=4)
    best = brute_force(table, 5, 1, lambda x: len(x) >= 2 and x[0] == 2 and has_no_repeat(x, size))
    assert sequences(found) == best[:4]


def test_beam_marks_hypotheses_that_do_not_exist():
    found = run(beam_search, chain(0), [1], 6, beam_size=6, n_best=6)
    assert list(found.scores[0] > IMPOSSIBLE / 2) == [True] * 4 + [False] * 2


@pytest.mark.parametrize("seed", range(4))
def test_greedy_takes_the_likeliest_allowed_token(seed):
    table, path = chain(seed), [1, 1]
    while len(path) < 8 and (token := max([0, 1, 2], key=table[path[-2], path[-1]].item)) != END:
        path.append(token)
    found = run(greedy_search, table, [6], active=[rules.suppress([3])])
    assert sequences(found) == [tuple(path[2:])]
    assert_allclose(found.scores[0], score(table, path[2:], 1), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0.1, 0.5, 0.15, 0.25]),
        ({"temperature": 0.5}, [0.01, 0.25, 0.0225, 0.0625]),
        ({"top_k": 2}, [0, 0.5, 0, 0.25]),
        ({"top_p": 0.8}, [0, 0.5, 0.15, 0.25]),
        ({"top_k": 3, "top_p": 0.8}, [0, 0.5, 0, 0.25]),
    ],
)
def test_samples_follow_the_distribution(options, weights):
    table = np.broadcast_to(np.log([0.1, 0.5, 0.15, 0.25], dtype="float32"), (SIZE,) * 3)
    noise = np.random.default_rng(0).random((2000, 2, 2), "float32")
    found = run(sample, table, [1] * 2000, 2, noise=noise, num_samples=2, **options)
    shares = np.bincount(found.tokens[..., 0].ravel(), minlength=SIZE) / 4000
    assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.025)
    assert list(shares == 0) == [weight == 0 for weight in weights]
    assert np.all(found.scores[:, 0] >= found.scores[:, 1])


@pytest.mark.parametrize("seed", range(4))
def test_any_draft_gives_the_greedy_output(seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(40, SIZE, SIZE)).astype("float32")  # by position and last token
    table[..., END] -= 2
    limits = random.integers(1, 25, 30).astype("int32")
    prefix = random.choice([-1, 2], (30, 1)).astype("int32")
    active = [rules.min_length(3, END), rules.no_repeat_ngram(3)][: seed % 3]
    constraints = Constraints(1, END, limits, 26, prefix, active)

    def step(tokens, calls, index):
        places = ops.reshape(index, (-1, 1)) + ops.arange(tokens.shape[1])
        return ops.take(table.reshape(-1, SIZE), places * SIZE + tokens, axis=0), calls

    greedy = greedy_search(step, np.zeros(30), constraints)
    right = np.array(greedy.tokens[:, 0])
    noisy = np.where(random.random(right.shape) < 0.2, random.integers(0, SIZE, right.shape), right)
    for draft in (right, noisy, right[:, 2:], right[:, :1] * 0):
        found = verify_draft(step, np.zeros(30), constraints, draft.astype("int32"))
        assert np.array_equal(found.tokens, greedy.tokens)
        assert_allclose(found.scores, greedy.scores, rtol=1e-4)


def test_a_draft_that_lacks_a_token_is_rejoined_at_once(uncompiled):
    answer, calls = np.array([*range(1, 21), *[END] * 20], "int32"), []

    def step(tokens, cache, index):
        calls.append(index)
        return ops.one_hot(
            ops.take(answer, index[:, None] + ops.arange(tokens.shape[1])), 21
        ), cache

    constraints = Constraints(1, END, np.array([25], "int32"), 26)
    found = verify_draft(step, np.zeros(1), constraints, np.delete(answer, 3)[None])
    assert sequences(found) == [tuple(range(1, 21))]
    assert len(calls) == found.passes[0] <= 4


@pytest.mark.parametrize("width", [32_128, 2 * 51_865, 8009])
def test_the_best_candidates_of_a_long_row_are_those_of_a_sort(width):
    values = np.random.default_rng(width).normal(size=(3, width)).astype("float32")
    values[0, 5:11] += 9  # all in one block
    found, places = _top_k(ops.array(values), 8)
    assert np.array_equal(places, np.argsort(-values)[:, :8])
    assert np.array_equal(found, -np.sort(-values)[:, :8])
