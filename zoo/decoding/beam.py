"""Beam search, with separate live and finished hypotheses. Each step reorders the KV cache."""

from typing import Any, NamedTuple

from zoo._core.ops import Tensor, backend, ops, tree
from zoo.decoding.loop import run_search
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.search import (
    Constraints,
    Hypotheses,
    Step,
    next_log_probs,
    normalise,
    write_token,
)


class _State(NamedTuple):
    position: Tensor
    live_tokens: Tensor  # [batch, beams, length]
    live_log_probs: Tensor  # [batch, beams], best first
    last: Tensor  # [batch, beams]
    finished_tokens: Tensor  # [batch, beams, length]
    finished_scores: Tensor  # [batch, beams], best first
    done: Tensor  # [batch]
    cache: Any  # the KV cache: [batch * beams, ...]


def beam_search(
    step: Step,
    cache: Any,
    constraints: Constraints,
    beam_size: int,
    n_best: int = 1,
    length_penalty: float = 1.0,
    early_stopping: bool = False,
    like_transformers: bool = False,
    forced_length: int = 0,
) -> Hypotheses:
    """Returns the `n_best` sequences of a search with `beam_size` beams, as `Hypotheses`.

    Their tokens are `[batch, n_best, length]`. For the step function, see `help(zoo.decoding)`.
    If fewer sequences exist, the remaining hypotheses score `IMPOSSIBLE`.

    A row stops once no live beam, at its current score, beats the finished hypotheses. Waiting
    until none ever could is slower and worse: a model that repeats itself grows more confident, so
    under a length penalty a long enough loop wins. With `early_stopping`, a row stops at
    `beam_size` finished hypotheses, counting only those that were among a step's `beam_size` best
    candidates.

    Args:
        step, cache: the step function, and its initial KV cache, with a row for each beam.
        constraints: which sequences the search may return.
        length_penalty: a score is the log-probability divided by the length to this power.
        like_transformers: follow that library in two things. Only a step's `beam_size` best
            candidates may finish, and the end token that the length limit forces has probability 1.
        forced_length: added to each length, for tokens that the model read before the search.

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
        >>> found = decoding.beam_search(step, (), constraints, beam_size=2)
        >>> np.array(found.tokens[0, 0, : found.lengths[0, 0]]).tolist()  # greedy search finds [1]
        [2]
    """

    def advance(step: Step, constraints: Constraints, state: _State) -> _State:
        log_probs, cache = next_log_probs(step, state.last, state.cache, state.position)
        log_probs = constraints.apply(log_probs, state.live_tokens, state.position)
        vocabulary_size = log_probs.shape[-1]
        totals = state.live_log_probs[..., None] + log_probs
        totals = ops.reshape(totals, (-1, beam_size * vocabulary_size))

        # At most one candidate per beam ends, so twice as many leave enough that continue.
        totals, candidates = _top_k(totals, 2 * beam_size)  # [batch, 2 * beams]
        parents, chosen = candidates // vocabulary_size, candidates % vocabulary_size
        tokens = write_token(
            backend.gather_rows(state.live_tokens, parents), chosen, state.position
        )
        ends = ops.equal(chosen, constraints.end_id)

        length = state.position + 1 + forced_length
        final = totals
        if like_transformers:
            at_limit = (state.position >= constraints.limits)[:, None]
            final = ops.where(at_limit, backend.gather_rows(state.live_log_probs, parents), totals)
        scores = normalise(final, length, length_penalty)
        finishes = ends & (totals > IMPOSSIBLE / 2) & ~state.done[:, None]
        if early_stopping or like_transformers:
            finishes &= ops.arange(2 * beam_size) < beam_size
        scores = ops.where(finishes, scores, IMPOSSIBLE)
        scores, best = ops.top_k(ops.concatenate([state.finished_scores, scores], 1), beam_size)
        finished = backend.gather_rows(
            ops.concatenate([state.finished_tokens, tokens], axis=1), best
        )

        live_log_probs, live = ops.top_k(ops.where(ends, IMPOSSIBLE, totals), beam_size)
        # Reorder the KV cache, so that each surviving beam has the keys and values of its parent.
        first_rows = ops.arange(ops.shape(live)[0], dtype="int32")[:, None] * beam_size
        parent_rows = ops.reshape(first_rows + backend.gather_rows(parents, live), (-1,))
        cache = reorder_kv_cache(cache, parent_rows)
        best_live = normalise(live_log_probs[:, 0], length, length_penalty)
        beaten = scores[:, -1] > IMPOSSIBLE / 2 if early_stopping else best_live <= scores[:, -1]
        return _State(
            position=state.position + 1,
            live_tokens=backend.gather_rows(tokens, live),
            live_log_probs=live_log_probs,
            last=backend.gather_rows(chosen, live),
            finished_tokens=finished,
            finished_scores=scores,
            done=state.done | beaten | (state.position >= constraints.limits),
            cache=cache,
        )

    tokens, first = constraints.start(beam_size)
    zeros = ops.zeros_like(first, "float32")
    state = _State(
        position=ops.zeros((), "int32"),
        live_tokens=tokens,
        # The beams start out identical, so only the first is expanded.
        live_log_probs=ops.where(ops.arange(beam_size) > 0, IMPOSSIBLE, zeros),
        last=first,
        finished_tokens=tokens,
        finished_scores=zeros + IMPOSSIBLE,
        done=zeros[:, 0] > 0,
        cache=cache,
    )
    state = run_search(step, constraints, state, advance, lambda _, state: ~state.done)
    return constraints.hypotheses(
        state.finished_tokens[:, :n_best], state.finished_scores[:, :n_best]
    )


def reorder_kv_cache(cache: Any, rows: Tensor) -> Any:
    """Returns a KV cache whose row i is row `rows[i]` of `cache`.

    On LiteRT, taking rows calls `KVCache.reorder`, which works in place: do not use `cache` again.
    """
    return tree.map_structure(lambda tensor: backend.take_rows(tensor, rows), cache)


def _top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A faster `ops.top_k` for long rows: the k best values lie in the k blocks of highest peak."""
    width = values.shape[1]
    block = max(size for size in range(1, 257) if width % size == 0)
    if block < 16 or width < 4 * k * block:
        return ops.top_k(values, k)
    blocks = ops.reshape(values, (-1, width // block, block))
    _, best = ops.top_k(ops.max(blocks, axis=2), k)
    top, places = ops.top_k(ops.reshape(backend.gather_rows(blocks, best), (-1, k * block)), k)
    return top, backend.gather_rows(best, places // block) * block + places % block
