"""Stateless rules that take tokens out of a search's choice. `search.Rule` gives the signature."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from zoo.backend import Tensor
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.parallel import slot_numbers
from zoo.decoding.search import Rule


def suppress(ids: Sequence[int]) -> Rule:
    """Never these tokens."""

    def rule(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        # Adding is several times as fast as selecting, in a plain graph.
        banned = np.isin(np.arange(log_probs.shape[-1]), ids)
        return log_probs + np.where(banned, IMPOSSIBLE, 0).astype("float32")

    return rule


def bias_against(ids: Tensor, vocabulary_size: int) -> Tensor:
    """For each row of `ids`, what to add to log-probabilities so that it never gets those."""
    named = ops.equal(ops.expand_dims(ids, 2), ops.arange(vocabulary_size, dtype="int32"))
    return ops.max(ops.cast(named, "float32"), axis=1) * IMPOSSIBLE


def min_length(length: int, end_id: int) -> Rule:
    """No end before `length` tokens."""

    def rule(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        is_end = ops.equal(slot_numbers(log_probs), end_id)
        return ops.where(ops.logical_and(is_end, index[..., None] < length), IMPOSSIBLE, log_probs)

    return rule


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
    """Not these tokens at the start."""

    def rule(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        return ops.where(index[..., None] > 0, log_probs, suppress(ids)(log_probs, tokens, index))

    return rule


def renormalise(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
    """Shares the probability of what earlier rules took out among the rest."""
    return ops.log_softmax(log_probs)
