"""Token losses. Each is a mean over real tokens: Keras's own reduction counts padding too."""

from dataclasses import dataclass

from keras import ops

from zoo.backend import Tensor


@dataclass(frozen=True)
class Objective:
    """What `Seq2Seq.compile` was told about the loss."""

    label_smoothing: float = 0.0
    r_drop: float = 0.0

    def token_loss(self, logits: Tensor, labels: Tensor, mask: Tensor, paired: bool) -> Tensor:
        """Smoothed cross-entropy; plus R-Drop if the batch's two halves are the same examples."""
        log_probs = ops.log_softmax(logits)
        losses = -label_log_probs(log_probs, labels)
        if self.label_smoothing:
            uniform = -ops.mean(log_probs, axis=-1)
            losses = (1 - self.label_smoothing) * losses + self.label_smoothing * uniform
        loss = masked_mean(losses, mask)
        if paired:
            loss += self.r_drop * disagreement(log_probs, mask)
        return loss


def disagreement(log_probs: Tensor, mask: Tensor) -> Tensor:
    """KL(p‖q) + KL(q‖p) between the two halves of the batch (R-Drop, Liang et al. 2021)."""
    half = ops.shape(log_probs)[0] // 2
    p, q = log_probs[:half], log_probs[half:]
    return masked_mean(ops.sum((ops.exp(p) - ops.exp(q)) * (p - q), axis=-1), mask[:half])


def label_log_probs(log_probs: Tensor, labels: Tensor) -> Tensor:
    """`log_probs[..., labels]`, as a masked sum: XLA fuses it, and its gradient is no scatter."""
    is_label = ops.equal(ops.arange(log_probs.shape[-1], dtype="int32"), labels[..., None])
    return ops.sum(ops.where(is_label, log_probs, 0.0), axis=-1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    count = ops.sum(ops.cast(mask, "float32"))
    return ops.sum(ops.where(mask, values, 0.0)) / ops.maximum(count, 1.0)
