"""Non-autoregressive searches, which choose all tokens at once: mask-predict and greedy CTC."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.search import Hypotheses

# fill(tokens [..., slots], revealed [..., slots]) -> logits [..., slots, vocabulary]
Fill: TypeAlias = Callable[[Tensor, Tensor], Tensor]


class Canvas(NamedTuple):
    """The output slots between two passes of mask-predict. The next pass keeps those `revealed`."""

    passes: Tensor
    tokens: Tensor
    log_probs: Tensor
    revealed: Tensor

    @classmethod
    def blank(cls, real: Tensor) -> "Canvas":
        zeros = ops.zeros_like(real, "int32")
        return cls(ops.zeros((), "int32"), zeros, ops.cast(zeros, "float32"), zeros > 0)

    def refined(self, fill: Fill, real: Tensor, iterations: int) -> "Canvas":
        """Runs one pass. After pass i of N, the least confident share 1 - i/N is masked again."""
        tokens, log_probs = likeliest(fill(self.tokens, self.revealed))
        tokens = ops.where(self.revealed, self.tokens, tokens)
        log_probs = ops.where(self.revealed, self.log_probs, log_probs)
        to_hide = count(real)[..., None] * (iterations - self.passes - 1) // iterations
        return Canvas(self.passes + 1, tokens, log_probs, real & ~lowest(log_probs, real, to_hide))


def mask_predict(fill: Fill, real: Tensor, iterations: int) -> tuple[Tensor, Tensor]:
    """Returns tokens and their mean log-probability, by mask-predict (Ghazvininejad et al. 2019).

    Args:
        fill: maps tokens and a mask of the revealed slots, each `[batch, n, slots]`, to logits.
        real: `[batch, n, slots]`, False at padding.
        iterations: how many passes to make.

    Returns:
        The tokens `[batch, n, slots]`, and the scores `[batch, n]`.

    Example:
        >>> import numpy as np
        >>> from keras import ops
        >>> from zoo import decoding
        >>> def fill(tokens, revealed):  # This model always predicts 2, 0, 1.
        ...     return ops.one_hot(ops.array([[[2, 0, 1]]]), 3)
        >>> tokens, scores = decoding.mask_predict(fill, ops.ones((1, 1, 3), "bool"), iterations=2)
        >>> np.array(tokens).tolist()
        [[[2, 0, 1]]]
    """

    def advance(canvas: Canvas) -> Canvas:
        return canvas.refined(fill, real, iterations)

    if iterations == 1:
        canvas = advance(Canvas.blank(real))
    else:
        canvas = backend.while_loop(lambda x: x.passes < iterations, advance, Canvas.blank(real))
    return canvas.tokens, mean_where(canvas.log_probs, real)


def best_path(logits: Tensor, real: Tensor, blank_id: int) -> Hypotheses:
    """Decodes CTC greedily: takes each slot's likeliest token, merges runs and removes blanks.

    Args:
        logits: `[batch, n, slots, vocabulary]`.
        real: `[batch, n, slots]`, False at padding.
        blank_id: CTC's blank token.

    Returns:
        `Hypotheses`, whose tokens are `[batch, n, slots]`.

    Example:
        >>> import numpy as np
        >>> from keras import ops
        >>> from zoo import decoding
        >>> logits = ops.one_hot(ops.array([[[1, 1, 0, 1, 2]]]), 3)
        >>> found = decoding.best_path(logits, ops.ones((1, 1, 5), "bool"), blank_id=0)
        >>> np.array(found.tokens[0, 0, : found.lengths[0, 0]]).tolist()
        [1, 1, 2]
    """
    tokens, log_probs = likeliest(logits)
    tokens, lengths = compact(tokens, real & ~repeats(tokens) & ops.not_equal(tokens, blank_id))
    return Hypotheses(tokens, lengths, mean_where(log_probs, real), lengths < 0)


def likeliest(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the likeliest token in each slot, and its log-probability."""
    return backend.argmax(logits), ops.log(ops.max(ops.softmax(logits), axis=-1))


def lowest(values: Tensor, among: Tensor, number: Tensor) -> Tensor:
    """Marks the `number` lowest `values` where `among` is True. A tie goes to the earlier slot."""
    slots = slot_numbers(values)
    value, other = values[..., :, None], values[..., None, :]
    before = (other < value) | (ops.equal(other, value) & (slots < slots[:, None]))
    return among & (count(before & among[..., None, :]) < number)


def repeats(tokens: Tensor) -> Tensor:
    """Marks each token that equals the one before it."""
    return ops.equal(tokens, ops.roll(tokens, 1, axis=-1)) & (slot_numbers(tokens) > 0)


def spurious_repeats(tokens: Tensor, real: Tensor, source: Tensor | None, pad_id: int) -> Tensor:
    """Marks the repeats in `tokens` `[batch, n, slots]` that `source` `[batch, length]` does not
    justify. A copied token may repeat as in the source; a translated one, near a source repeat."""
    if source is None:
        return repeats(tokens)
    same = ops.equal(tokens[..., None], source[:, None, None]) & real[..., None]
    longest = ops.max(ops.where(same, _run_lengths(source)[:, None, None], 1), axis=-1)
    is_token = ops.not_equal(source, pad_id)
    translated = (repeats(source) & is_token)[:, None] & ~ops.any(same, axis=2)
    places = slot_numbers(tokens) * count(is_token)[:, None, None] // count(real)[..., None]
    near = ops.abs(places[..., None] - slot_numbers(source)) <= 1
    return _run_lengths(tokens) > ops.maximum(longest, 1 + count(near & translated[:, :, None]))


def _run_lengths(tokens: Tensor) -> Tensor:
    """Returns the length of the run of equal tokens that ends at each position."""
    slots = slot_numbers(tokens)
    starts = ~repeats(tokens)[..., None, :] & (slots <= slots[:, None])
    return slots + 1 - ops.max(ops.where(starts, slots, 0), axis=-1)


def compact(tokens: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
    """Moves the kept tokens to the front. Returns them, followed by zeros, and their number."""
    destinations = ops.where(keep, ops.cumsum(ops.cast(keep, "int32"), axis=-1) - 1, -1)
    lands = ops.equal(destinations[..., None, :], slot_numbers(tokens)[:, None])
    return ops.sum(ops.where(lands, tokens[..., None, :], 0), axis=-1), count(keep)


def slot_numbers(like: Tensor) -> Tensor:
    return ops.arange(ops.shape(like)[-1], dtype="int32")


def count(mask: Tensor) -> Tensor:
    return ops.sum(ops.cast(mask, "int32"), axis=-1)


def mean_where(values: Tensor, mask: Tensor) -> Tensor:
    total = ops.sum(ops.where(mask, values, 0.0), axis=-1)
    return total / ops.cast(ops.maximum(count(mask), 1), "float32")
