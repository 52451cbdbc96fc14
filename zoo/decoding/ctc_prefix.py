"""Joint CTC and attention decoding (Watanabe et al. 2017), as a wrapper around a step function.

The CTC prefix score tracks how much audio a prefix covers, which prevents skips and loops.
"""

from typing import Any, NamedTuple

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.search import Step

_TINY = 1e-30
# Stands for log 0 inside cumulative sums, where a larger magnitude would swallow the other terms.
_LOG_ZERO = -1e4


class _Prefix(NamedTuple):
    """CTC's forward variables: the log-probability that the first t frames spell the prefix."""

    in_token: Tensor  # [rows, frames + 1], for alignments that end in the prefix's last token
    in_blank: Tensor  # [rows, frames + 1], for alignments that end in a blank
    last: Tensor  # [rows, 1], the prefix's last token


def with_ctc(
    step: Step,
    cache: Any,
    paths: int,
    log_probs: Tensor,
    real: Tensor,
    weight: float,
    blank_id: int,
    end_id: int,
) -> tuple[Step, Any]:
    """Returns a step and a cache that mix CTC's prefix scores into the logits, at `weight`. CTC's
    `log_probs` are `[batch, frames, vocabulary]`, and `real` is False at padded frames."""
    size = log_probs.shape[-1]
    vocabulary = ops.arange(size, dtype="int32")
    is_blank = ops.equal(vocabulary, blank_id)
    probs = ops.where(real[..., None], ops.exp(log_probs), 0.0)
    by_token = ops.swapaxes(log_probs, 1, 2)
    real = ops.repeat(real, paths, axis=0)  # From here on there is a row for each path.
    rows = ops.shape(real)[0]
    blanks = _cumulative(ops.repeat(log_probs[..., blank_id], paths, axis=0))
    frames = ops.sum(ops.cast(real, "int32"), axis=1, keepdims=True)

    def extend(prefix: _Prefix, token: Tensor) -> _Prefix:
        emissions = backend.gather_rows(by_token, ops.reshape(token, (-1, paths)))
        emissions = ops.reshape(emissions, (rows, -1))
        either = ops.logaddexp(prefix.in_token, prefix.in_blank)
        # A repeated token can only start after a blank.
        before = ops.where(ops.equal(token, prefix.last), prefix.in_blank, either)
        in_token = _enter_and_stay(before, _cumulative(emissions))
        return _Prefix(in_token, _enter_and_stay(in_token, blanks), token)

    def next_token_log_probs(prefix: _Prefix) -> Tensor:
        either = ops.logaddexp(prefix.in_token, prefix.in_blank)
        whole = backend.gather_rows(either, frames)
        peak = ops.maximum(
            ops.max(ops.where(real, either[:, :-1], _LOG_ZERO), 1, keepdims=True), whole
        )

        def starts(before: Tensor) -> Tensor:
            # A token may start in any frame: a sum over frames, which is a matrix product.
            ready = ops.exp(ops.where(real, before[:, :-1] - peak, _LOG_ZERO))
            ready = ops.reshape(ready, (ops.shape(probs)[0], paths, -1))
            return ops.reshape(ops.matmul(ready, probs), (-1, size))

        mass = ops.where(
            ops.equal(vocabulary, prefix.last), starts(prefix.in_blank), starts(either)
        )
        mass = ops.where(ops.equal(vocabulary, end_id), ops.exp(whole - peak), mass)
        mass = ops.where(is_blank, 0.0, mass) + _TINY
        return ops.log(mass / ops.sum(mass, axis=1, keepdims=True))

    def joint(tokens: Tensor, state: tuple[Any, _Prefix], index: Tensor) -> tuple[Tensor, Any]:
        logits, cache = step(tokens, state[0], index)
        # The first input is the begin token, which CTC does not spell.
        pairs = zip(state[1], extend(state[1], tokens), strict=True)
        prefix = _Prefix(*(ops.where(index > 0, longer, same) for same, longer in pairs))
        mixed = (1 - weight) * ops.log_softmax(logits[:, 0]) + weight * next_token_log_probs(prefix)
        # The mixture sums to less when CTC and the decoder disagree. The blank, which is never
        # chosen, takes the remainder, so that the search's softmax does not undo that penalty.
        rest = 1 - ops.sum(ops.where(is_blank, 0.0, ops.exp(mixed)), axis=1, keepdims=True)
        mixed = ops.where(is_blank, ops.log(ops.maximum(rest, _TINY)), mixed)
        return mixed[:, None], (cache, prefix)

    return joint, (cache, _Prefix(ops.full_like(blanks, _LOG_ZERO), blanks, frames * 0 - 1))


def _cumulative(log_probs: Tensor) -> Tensor:
    return ops.pad(ops.cumsum(log_probs, axis=1), [[0, 0], [1, 0]])


def _enter_and_stay(before: Tensor, totals: Tensor) -> Tensor:
    """Solves `after[t] = (after[t - 1] + before[t - 1]) * p[t]` in logs, with no loop over t."""
    after = totals[:, 1:] + backend.cumulative_logsumexp((before - totals)[:, :-1])
    return ops.pad(after, [[0, 0], [1, 0]], constant_values=_LOG_ZERO)
