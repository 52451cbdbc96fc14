"""Rules (logits processors) that forbid tokens, and grammars for constrained decoding."""

import functools
from collections.abc import Sequence

import numpy as np

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.mask_predict import count, slot_numbers
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.search import Grammar, Rule, where_any


def suppress(ids: Sequence[int]) -> Rule:
    """Returns a rule that always forbids these `ids`.

    Pass rules to `Seq2Seq.generate` or `Constraints`. A rule takes `log_probs`
    `[batch, beams, vocabulary]`, the output `tokens` `[batch, beams, length]` and how many of them
    are chosen so far. It returns the new `log_probs`.

    Example:
        >>> import numpy as np
        >>> from keras import ops
        >>> from zoo import decoding
        >>> tokens = ops.array([[[2, 3, 2, 0]]])
        >>> def allowed(rule, index):  # the ids that may follow the first `index` tokens
        ...     log_probs = rule(ops.zeros((1, 1, 4)), tokens, ops.array(index))
        ...     return np.flatnonzero(log_probs > decoding.IMPOSSIBLE).tolist()
        >>> allowed(decoding.suppress([1, 2]), index=3)
        [0, 3]
        >>> allowed(decoding.suppress_first([3]), index=0)
        [0, 1, 2]
        >>> allowed(decoding.min_length(5, end_id=0), index=3)
        [1, 2, 3]
        >>> allowed(decoding.no_repeat_ngram(2), index=3)
        [0, 1, 2]
    """

    @functools.cache
    def bias(size: int) -> np.ndarray:
        return np.isin(np.arange(size), ids) * np.float32(IMPOSSIBLE)

    # Adding is several times as fast as selecting, outside XLA.
    return lambda log_probs, tokens, index: log_probs + bias(log_probs.shape[-1])


def bias_against(ids: Tensor, vocabulary_size: int) -> Tensor:
    """Returns a bias `[batch, vocabulary]` that forbids each row's `ids` `[batch, n]`."""
    named = ops.equal(ops.expand_dims(ids, 2), ops.arange(vocabulary_size, dtype="int32"))
    return ops.max(ops.cast(named, "float32"), axis=1) * IMPOSSIBLE


def stop_at(ids: Sequence[int], end_id: int, sampling: bool) -> Rule:
    """Returns a rule that writes `end_id` wherever the model would write one of the `ids`.

    When `sampling`, the chance of ending is the sum of their probabilities. Any other search
    compares single tokens, so there the likeliest of them stands for all.
    """
    ends, forbid = np.array([end_id, *ids], "int32"), suppress(ids)

    def rule(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        combine = ops.logsumexp if sampling else ops.max
        ending = combine(ops.take(log_probs, ends, axis=2), axis=-1, keepdims=True)
        is_end = ops.equal(slot_numbers(log_probs), end_id)
        return ops.where(is_end, ending, forbid(log_probs, tokens, index))

    return rule


def min_length(length: int, end_id: int) -> Rule:
    """Returns a rule that forbids `end_id` until the output has `length` tokens.

    Example:
        See `zoo.decoding.suppress`.
    """
    return _until(length, suppress([end_id]))


def no_repeat_ngram(size: int) -> Rule:
    """Returns a rule that forbids any n-gram of `size` tokens from occurring twice.

    Example:
        See `zoo.decoding.suppress`.
    """

    def rule(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        # An earlier token is banned if the `size - 1` tokens before it equal the output's last.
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
    """Returns a rule that forbids these `ids` as the first token.

    Example:
        See `zoo.decoding.suppress`.
    """
    return _until(1, suppress(ids))


def renormalise(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
    """A rule that renormalises `log_probs` after earlier rules. It ignores `tokens` and `index`.

    `log_probs` and the result are `[batch, beams, vocabulary]`.

    Example:
        >>> import numpy as np
        >>> from keras import ops
        >>> from zoo import decoding
        >>> log_probs = ops.array([[[-2.0, -2.0, decoding.IMPOSSIBLE]]])
        >>> np.exp(decoding.renormalise(log_probs, tokens=None, index=None)).round(2).tolist()
        [[[0.5, 0.5, 0.0]]]
    """
    return ops.log_softmax(log_probs)


def _until(length: int, early_rule: Rule) -> Rule:
    def rule(log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        early = index[..., None] < length
        return where_any(early, lambda: early_rule(log_probs, tokens, index), log_probs)

    return rule


def label_set(label_ids: Sequence[int], end_id: int) -> Grammar:
    """Returns a grammar that allows one or more of these labels, each at most once."""

    def grammar(log_probs: Tensor, tokens: Tensor, index: Tensor, *_: Tensor) -> Tensor:
        ids = slot_numbers(log_probs)
        labels = ops.convert_to_tensor(list(label_ids), "int32")
        written = ops.where(slot_numbers(tokens) < index[..., None], tokens, end_id)
        used = ops.any(ops.equal(ops.expand_dims(written, -1), labels), axis=2)
        # A label's id looks up its entry in `used`. Other ids look up a padded entry, always True.
        entry = np.full(log_probs.shape[-1], len(label_ids), "int32")
        entry[list(label_ids)] = range(len(label_ids))
        banned = ops.take(ops.pad(used, [[0, 0], [0, 0], [0, 1]], constant_values=True), entry, 2)
        log_probs = ops.where(banned & ops.not_equal(ids, end_id), IMPOSSIBLE, log_probs)
        return min_length(1, end_id)(log_probs, tokens, index)

    return grammar


def tree(
    open_ids: Sequence[int], close_id: int, word_starts: Sequence[int], pad_id: int
) -> Grammar:
    """Returns a grammar that copies the source's tokens in order, inside one tree of brackets."""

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
        depth = count(opens) - count(closes)
        copied = index - count(opens) - count(closes)
        left = count(ops.not_equal(source, pad_id))[:, None] - 1 - copied
        upcoming = backend.gather_rows(source, ops.minimum(copied, ops.shape(source)[1] - 1))
        between_words = backend.take_rows(starts_word, upcoming) | (left < 1)
        has_room = index + left + depth + 2 <= limits[:, None]  # to finish, after one more bracket
        is_empty = ops.any(opens & ops.equal(back, 1), axis=-1)

        may_open = (index < 1) | (between_words & (left > 0) & has_room)
        may_close = between_words & ~is_empty & (depth > ops.cast(left > 0, "int32"))
        may_copy = ops.equal(depth > 0, left > 0)  # The last to be copied is the end token.

        # The next word is forced, so it gets the probability of all tokens that are not brackets.
        is_bracket = is_open | is_close
        words = ops.logsumexp(ops.where(is_bracket, IMPOSSIBLE, log_probs), axis=-1, keepdims=True)
        allowed = (is_open & may_open[..., None]) | (is_close & may_close[..., None])
        copies = ops.equal(every_id, upcoming[..., None]) & may_copy[..., None]
        return ops.where(copies, words, ops.where(allowed, log_probs, IMPOSSIBLE))

    return grammar
