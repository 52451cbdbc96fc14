"""Stateless rules that take tokens out of a search's choice. `search.Rule` gives the signature."""

import functools
from collections.abc import Sequence

import numpy as np

from zoo._core.ops import Tensor, ops
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.parallel import slot_numbers
from zoo.decoding.search import Rule, where_any


def suppress(ids: Sequence[int]) -> Rule:
    """A rule: never these `ids`."""

    @functools.cache
    def bias(size: int) -> np.ndarray:
        return np.isin(np.arange(size), ids) * np.float32(IMPOSSIBLE)

    # Adding is several times as fast as selecting, outside XLA.
    return lambda log_probs, tokens, index: log_probs + bias(log_probs.shape[-1])


def bias_against(ids: Tensor, vocabulary_size: int) -> Tensor:
    """For each row of `ids`, what to add to log-probabilities so that it never gets those."""
    named = ops.equal(ops.expand_dims(ids, 2), ops.arange(vocabulary_size, dtype="int32"))
    return ops.max(ops.cast(named, "float32"), axis=1) * IMPOSSIBLE


def min_length(length: int, end_id: int) -> Rule:
    """A rule: no `end_id` before `length` tokens."""
    return _until(length, suppress([end_id]))


def no_repeat_ngram(size: int) -> Rule:
    """No run of `size` tokens twice."""

    def rule(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        # The token at a position is banned if what came before it is what the output now ends in.
        positions = slot_numbers(tokens)
        index = index[..., None]
        repeats = ops.logical_and(positions >= size - 1, positions < index)
        repeats = ops.broadcast_to(repeats, ops.shape(tokens))
        for back in range(1, size):
            earlier = ops.take(tokens, ops.maximum(positions - back, 0), axis=2)
            recent = ops.sum(ops.where(ops.equal(positions, index - back), tokens, 0), axis=2)
            repeats = ops.logical_and(repeats, ops.equal(earlier, recent[..., None]))

        batch_size, beams, vocabulary_size = ops.shape(log_probs)
        offsets = ops.arange(batch_size * beams, dtype="int32") * vocabulary_size
        slots = ops.reshape(offsets, (-1, beams, 1)) + tokens
        counts = ops.scatter(
            ops.reshape(slots, (-1, 1)),
            ops.reshape(ops.cast(repeats, "float32"), (-1,)),
            (batch_size * beams * vocabulary_size,),
        )
        return ops.where(ops.reshape(counts, ops.shape(log_probs)) > 0, IMPOSSIBLE, log_probs)

    return rule


def suppress_first(ids: Sequence[int]) -> Rule:
    """A rule: not these `ids` at the start."""
    return _until(1, suppress(ids))


def renormalise(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
    """A rule over `log_probs` that shares out what earlier ones took. It ignores `tokens` and
    `index`.
    """
    return ops.log_softmax(log_probs)


def _until(length: int, early_rule: Rule) -> Rule:
    def rule(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        early = index[..., None] < length
        return where_any(early, lambda: early_rule(log_probs, tokens, index), log_probs)

    return rule
