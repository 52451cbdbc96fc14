"""Connectionist temporal classification (Graves et al. 2006): its loss and its best alignment.

A target of n tokens has 2n + 1 states: blank, token, blank, ... A path spends each slot (frame) in
one state, and may skip only a blank between different tokens. Glancing needs the Viterbi path,
which `ops.ctc_loss` does not give. The loss is the same sweep with a sum in place of the maximum.
"""

import itertools
from collections.abc import Callable, Sequence

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.mask_predict import count, slot_numbers
from zoo.decoding.options import IMPOSSIBLE


def log_likelihood(log_probs: Tensor, real: Tensor, labels: Tensor, blank_id: int) -> Tensor:
    """Returns each row's log-probability `[batch]`, near `IMPOSSIBLE` if its labels cannot fit.

    `log_probs` is `[batch, slots, vocabulary]`, `real` is False at its padding, and `labels` is
    padded with blanks.
    """
    states, emissions = _lattice(log_probs, real, labels, blank_id)
    through = _paths_through(ops.stop_gradient(emissions), states, blank_id, ops.logsumexp)
    total = ops.logsumexp(through[:, 0], axis=-1)
    # The gradient for each emission is the share of paths through it. Attaching that directly
    # spares the loop a backward pass.
    change = emissions - ops.stop_gradient(emissions)
    return total + ops.sum(ops.softmax(through) * change, axis=(1, 2))


def min_ctc_length(labels: Sequence[int]) -> int:
    """Returns the shortest alignment's length. Equal neighbours need a blank between them."""
    return len(labels) + sum(a == b for a, b in itertools.pairwise(labels))


def best_alignment(log_probs: Tensor, real: Tensor, labels: Tensor, blank_id: int) -> Tensor:
    """Returns the token or blank in each slot of the likeliest path that spells `labels`.

    `log_probs` may be logits, because every path takes exactly one term from each slot.
    """
    states, emissions = _lattice(log_probs, real, labels, blank_id)
    through = _paths_through(emissions, states, blank_id, ops.max)
    return backend.gather_rows(states, backend.argmax(through))


def _lattice(
    log_probs: Tensor, real: Tensor, labels: Tensor, blank_id: int
) -> tuple[Tensor, Tensor]:
    """Returns each state's token `[batch, states]` and emission `[batch, slots, states]`."""
    blanks = ops.full_like(labels, blank_id)
    states = ops.reshape(ops.stack([labels, blanks], axis=-1), (ops.shape(labels)[0], -1))
    states = ops.concatenate([blanks[:, :1], states], axis=1)
    emissions = backend.gather_rows(log_probs, states, axis=2)
    # A path spends padded slots in the last state, at no cost.
    waiting = ops.where(_is_last(states, blank_id), 0.0, IMPOSSIBLE)[:, None]
    return states, ops.where(real[..., None], emissions, waiting)


def _paths_through(
    emissions: Tensor, states: Tensor, blank_id: int, combine: Callable[..., Tensor]
) -> Tensor:
    """Runs forward-backward, to `combine` the scores of all paths through each slot and state."""
    batch_size = ops.shape(states)[0]
    # The backward sweep is a forward sweep of the reversed lattice, so both run as one batch.
    is_first = ops.broadcast_to(ops.equal(slot_numbers(states), 0), ops.shape(states))
    starts = ops.concatenate([is_first, _is_last(states, blank_id)[:, ::-1]])
    both_states = ops.concatenate([states, states[:, ::-1]])
    both = ops.concatenate([emissions, emissions[:, ::-1, ::-1]])
    can_skip = ops.not_equal(both_states, _shift(both_states, 2, blank_id))

    def sweep(before: Tensor, emission: Tensor) -> Tensor:
        skip = ops.where(can_skip, _shift(before, 2, IMPOSSIBLE), IMPOSSIBLE)
        return emission + combine(ops.stack([before, _shift(before, 1, IMPOSSIBLE), skip]), axis=0)

    swept = backend.accumulate(sweep, ops.where(starts, 0.0, IMPOSSIBLE), ops.swapaxes(both, 0, 1))
    swept = ops.swapaxes(swept, 0, 1)
    return swept[:batch_size] + swept[batch_size:, ::-1, ::-1] - emissions


def _is_last(states: Tensor, blank_id: int) -> Tensor:
    return ops.equal(slot_numbers(states), 2 * count(ops.not_equal(states, blank_id))[:, None])


def _shift(values: Tensor, steps: int, filler: float) -> Tensor:
    return ops.pad(values, [[0, 0], [steps, 0]], constant_values=filler)[:, :-steps]
