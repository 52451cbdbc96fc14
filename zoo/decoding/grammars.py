"""Rules that hold an output to a form. `search.Grammar` gives the signature."""

from collections.abc import Sequence

import numpy as np

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding import rules
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.parallel import count, slot_numbers
from zoo.decoding.search import Grammar


def label_set(label_ids: Sequence[int], end_id: int) -> Grammar:
    """One or more of these labels, each at most once."""

    def grammar(log_probs: Tensor, tokens: Tensor, index: Tensor, *_: Tensor) -> Tensor:
        ids = slot_numbers(log_probs)
        labels = ops.convert_to_tensor(list(label_ids), "int32")
        written = ops.where(slot_numbers(tokens) < index[..., None], tokens, end_id)
        used = ops.any(ops.equal(ops.expand_dims(written, -1), labels), axis=2)
        # Each id reads its own label's entry, or the last, which bans it.
        entry = np.full(log_probs.shape[-1], len(label_ids), "int32")
        entry[list(label_ids)] = range(len(label_ids))
        banned = ops.take(ops.pad(used, [[0, 0], [0, 0], [0, 1]], constant_values=True), entry, 2)
        log_probs = ops.where(banned & ops.not_equal(ids, end_id), IMPOSSIBLE, log_probs)
        return rules.min_length(1, end_id)(log_probs, tokens, index)

    return grammar


def tree(
    open_ids: Sequence[int], close_id: int, word_starts: Sequence[int], pad_id: int
) -> Grammar:
    """The source's own tokens in order, inside brackets that make one tree over its words."""

    def grammar(
        log_probs: Tensor, tokens: Tensor, index: Tensor, source: Tensor, limits: Tensor
    ) -> Tensor:
        every_id = np.arange(log_probs.shape[-1], dtype="int32")
        is_open, starts_word = (
            ops.convert_to_tensor(np.isin(every_id, ids)) for ids in (open_ids, word_starts)
        )
        is_close = ops.convert_to_tensor(every_id == close_id)

        # Each of these is [batch, beams].
        back = index[..., None] - slot_numbers(tokens)
        opens, closes = (
            backend.take_rows(kind, tokens) & (back > 0) for kind in (is_open, is_close)
        )
        depth, copied = count(opens) - count(closes), index - count(opens) - count(closes)
        left = count(ops.not_equal(source, pad_id))[:, None] - 1 - copied
        upcoming = backend.gather_rows(source, ops.minimum(copied, ops.shape(source)[1] - 1))
        between_words = backend.take_rows(starts_word, upcoming) | (left < 1)
        has_room = index + left + depth + 2 <= limits[:, None]  # to finish, after one more bracket
        is_empty = ops.any(opens & ops.equal(back, 1), axis=-1)

        may_open = (index < 1) | (between_words & (left > 0) & has_room)
        may_close = between_words & ~is_empty & (depth > ops.cast(left > 0, "int32"))
        may_copy = ops.equal(depth > 0, left > 0)  # The last to be copied is the end token.

        # The model only decides that a word comes next, so all of its guesses at it count.
        is_bracket = is_open | is_close
        words = ops.logsumexp(ops.where(is_bracket, IMPOSSIBLE, log_probs), axis=-1, keepdims=True)
        allowed = (is_open & may_open[..., None]) | (is_close & may_close[..., None])
        copies = ops.equal(every_id, upcoming[..., None]) & may_copy[..., None]
        return ops.where(copies, words, ops.where(allowed, log_probs, IMPOSSIBLE))

    return grammar
