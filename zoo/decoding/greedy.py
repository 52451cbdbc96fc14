"""Greedy search and sampling: the searches that commit to one token at each step."""

from collections.abc import Callable
from typing import Any, NamedTuple

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.loop import run_search
from zoo.decoding.search import (
    Constraints,
    Hypotheses,
    Step,
    next_log_probs,
    normalise,
    pick,
    write_token,
)


class _State(NamedTuple):
    position: Tensor
    row: Tensor  # [batch]: each row's index in the original batch
    tokens: Tensor  # [batch, paths, length]
    last: Tensor  # [batch, paths]
    log_prob: Tensor  # [batch, paths]
    ended: Tensor  # [batch, paths]
    cache: Any


def greedy_search(
    step: Step, cache: Any, constraints: Constraints, length_penalty: float = 1.0
) -> Hypotheses:
    """Takes the likeliest token at each step. Returns `Hypotheses` of tokens `[batch, 1, length]`.

    Args:
        step, cache: the step function, and its initial KV cache, with a row for each input.
        constraints: which sequences the search may return.
        length_penalty: a score is the log-probability divided by the length to this power.

    Example:
        >>> import numpy as np
        >>> from keras import ops
        >>> from zoo import decoding
        >>> # A Markov chain: row i has the probabilities of the token that follows token i.
        >>> chain = ops.log(ops.array([[0.1, 0.5, 0.4], [0.4, 0.3, 0.3], [0.9, 0.05, 0.05]]))
        >>> def step(tokens, cache, index):
        ...     return ops.take(chain, tokens, axis=0), cache
        >>> limits = ops.array([3])
        >>> constraints = decoding.Constraints(begin_id=0, end_id=0, limits=limits, length=4)
        >>> found = decoding.greedy_search(step, (), constraints)
        >>> np.array(found.tokens[0, 0, : found.lengths[0, 0]]).tolist()
        [1]
    """
    return _search(step, cache, constraints, length_penalty, 1, _likeliest)


def sample(
    step: Step,
    cache: Any,
    constraints: Constraints,
    noise: Tensor,
    num_samples: int = 1,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    length_penalty: float = 1.0,
) -> Hypotheses:
    """Draws each token at random. Returns `Hypotheses` of tokens `[batch, num_samples, length]`.

    `noise` is `[batch, num_samples, length]`, uniform in [0, 1). Nothing else is random,
    so a row's samples are the same on every backend and engine, and in every batch.

    Args:
        step, cache: the step function, and its initial KV cache, with a row for each sample.
        constraints: which sequences the search may return.
        length_penalty: a score is the log-probability divided by the length to this power.
        temperature, top_k, top_p: shape the distribution, in that order.

    Example:
        >>> import numpy as np
        >>> from keras import ops
        >>> from zoo import decoding
        >>> # A Markov chain: row i has the probabilities of the token that follows token i.
        >>> chain = ops.log(ops.array([[0.1, 0.5, 0.4], [0.4, 0.3, 0.3], [0.9, 0.05, 0.05]]))
        >>> def step(tokens, cache, index):
        ...     return ops.take(chain, tokens, axis=0), cache
        >>> limits = ops.array([3])
        >>> constraints = decoding.Constraints(begin_id=0, end_id=0, limits=limits, length=4)
        >>> noise = ops.array(np.random.default_rng(0).random((1, 5, 4), "float32"))
        >>> found = decoding.sample(step, (), constraints, noise, num_samples=5, top_k=2)
        >>> tuple(found.tokens.shape)
        (1, 5, 4)
    """

    def choose(log_probs: Tensor, state: _State) -> Tensor:
        uniform = ops.take(ops.take(noise, state.position, axis=2), state.row, axis=0)
        if top_k is None and top_p is None:
            return _draw(ops.softmax(log_probs / temperature), uniform)
        vocabulary_size = log_probs.shape[-1]
        best, ids = ops.top_k(log_probs, min(top_k or vocabulary_size, vocabulary_size))
        probs = ops.softmax(best / temperature)
        if top_p is not None:
            probs = ops.where(ops.cumsum(probs, axis=-1) - probs < top_p, probs, 0.0)
        return pick(ids, _draw(probs, uniform))

    samples = _search(step, cache, constraints, length_penalty, num_samples, choose)
    _, ranking = ops.top_k(samples.scores, num_samples)
    return Hypotheses(*(backend.gather_rows(field, ranking) for field in samples))


def _search(
    step: Step,
    cache: Any,
    constraints: Constraints,
    length_penalty: float,
    paths: int,
    choose: Callable[[Tensor, _State], Tensor],
) -> Hypotheses:
    def advance(step: Step, constraints: Constraints, state: _State) -> _State:
        log_probs, cache = next_log_probs(step, state.last, state.cache, state.position)
        log_probs = constraints.apply(log_probs, state.tokens, state.position)
        chosen = ops.where(state.ended, constraints.end_id, choose(log_probs, state))
        return _State(
            position=state.position + 1,
            row=state.row,
            tokens=write_token(state.tokens, chosen, state.position),
            last=chosen,
            log_prob=state.log_prob + ops.where(state.ended, 0.0, pick(log_probs, chosen)),
            ended=ops.equal(chosen, constraints.end_id),
            cache=cache,
        )

    def unfinished(constraints: Constraints, state: _State) -> Tensor:
        # The limits end every row in time, unless a diverged model gives NaN.
        return ~ops.all(state.ended, axis=1) & (state.position < constraints.length)

    tokens, first = constraints.start(paths)
    rows = ops.arange(ops.shape(first)[0], dtype="int32")
    zeros = ops.zeros_like(first, "float32")
    state = _State(ops.zeros((), "int32"), rows, tokens, first, zeros, zeros > 0, cache)
    state = run_search(step, constraints, state, advance, unfinished)
    scores = normalise(state.log_prob, constraints.lengths(state.tokens) + 1, length_penalty)
    return constraints.hypotheses(state.tokens, scores)


def _likeliest(log_probs: Tensor, state: _State) -> Tensor:
    return backend.argmax(log_probs)


def _draw(probs: Tensor, uniform: Tensor) -> Tensor:
    """Samples by inverting the cumulative distribution. `probs` need not sum to 1."""
    cumulative = ops.cumsum(probs, axis=-1)
    reached = cumulative >= uniform[..., None] * cumulative[..., -1:]
    return backend.argmax(ops.cast(ops.logical_and(reached, probs > 0), "int32"))
