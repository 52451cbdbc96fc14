"""Token losses. Each is a mean over real tokens: Keras's own reduction counts padding too."""

from dataclasses import dataclass

from keras import ops

from zoo.backend import Tensor


@dataclass(frozen=True)
class Objective:
    """How to score one batch.

    Attributes:
        label_smoothing, r_drop, ctc_weight: see `Seq2Seq.compile`.
        progress: the share of the run that is done.
    """

    label_smoothing: float = 0.0
    r_drop: float = 0.0
    ctc_weight: float = 0.3
    training: bool = False
    progress: Tensor = 0.0

    @property
    def paired(self) -> bool:
        """Whether the batch's second half repeats its first."""
        return self.training and self.r_drop > 0

    def same_in_pairs(self, choices: Tensor) -> Tensor:
        """Gives both copies of an example the same random choices, so only dropout parts them."""
        if not self.paired:
            return choices
        return ops.concatenate([choices[: ops.shape(choices)[0] // 2]] * 2)

    def token_loss(self, logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
        log_probs = ops.log_softmax(logits)
        entropy = masked_mean(-label_log_probs(log_probs, labels), mask)
        return self.regularised(entropy, log_probs, mask)

    def regularised(self, loss: Tensor, log_probs: Tensor, mask: Tensor) -> Tensor:
        """A negative log-likelihood with label smoothing and R-Drop."""
        if self.label_smoothing:
            uniform = masked_mean(-ops.mean(log_probs, axis=-1), mask)
            loss = (1 - self.label_smoothing) * loss + self.label_smoothing * uniform
        if self.paired:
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
