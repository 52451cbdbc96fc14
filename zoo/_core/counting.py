"""The arithmetic of `layers.IntegrateAndFire`, which LiteRT models also run, on NumPy."""

from zoo._core.ops import Tensor, ops

WINDOW = 3  # A position's count depends on its own state and on its two neighbours'.


def windows(states: Tensor, mask: Tensor) -> Tensor:
    """Joins each state to its neighbours: `[batch, length, WINDOW * dim]`. Padding reads as 0."""
    states = ops.where(mask[..., None], ops.cast(states, "float32"), 0.0)
    padded = ops.pad(states, [[0, 0], [1, 1], [0, 0]])
    return ops.concatenate([padded[:, :-2], states, padded[:, 2:]], axis=-1)


def counts_from(logits: Tensor, mask: Tensor) -> Tensor:
    """Turns `logits` `[batch, length, 1]` into positive counts by a softplus, and 0 at padding."""
    return ops.where(mask, ops.logaddexp(logits[..., 0], 0.0), 0.0)


def slot_weights(counts: Tensor, lengths: Tensor, num_slots: Tensor) -> Tensor:
    """Returns the share of each source position in each slot: `[batch, n, num_slots, source]`.

    The counts are scaled to sum to a canvas's length, and laid end to end. Slot t takes whatever
    lies between t and t + 1. So a slot's weights sum to 1, or to 0 if it is past the length.

    Args:
        counts: `[batch, source]`, 0 at padding.
        lengths: `[batch, n]`, the lengths of n canvases for each row.
        num_slots: at least the longest of `lengths`.
    """
    shares = counts / ops.maximum(ops.sum(counts, axis=1, keepdims=True), 1e-12)
    totals = ops.cast(lengths, "float32")[..., None, None]
    scaled = shares[:, None, None] * totals
    slots = ops.cast(ops.arange(num_slots, dtype="int32"), "float32")[:, None]
    # Rounding may take the running count just past the total.
    ends = ops.minimum(ops.cumsum(scaled, axis=-1), totals) - slots
    return ops.clip(ends, 0.0, 1.0) - ops.clip(ends - scaled, 0.0, 1.0)
