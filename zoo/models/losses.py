"""Token losses. Each is a mean over real tokens: Keras's own reduction counts padding too."""

from dataclasses import dataclass

from keras import ops

from zoo.backend import Tensor
from zoo.decoding.ctc import log_likelihood
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.parallel import count
from zoo.decoding.search import label_log_probs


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


def ctc_loss(log_probs: Tensor, real: Tensor, labels: Tensor, blank_id: int) -> Tensor:
    """The mean over all tokens, each bearing its share of its row's. Unfit rows bear none."""
    likelihood = log_likelihood(log_probs, real, labels, blank_id)
    tokens = ops.not_equal(labels, blank_id)
    shares = -likelihood / ops.cast(ops.maximum(count(tokens), 1), "float32")
    return masked_mean(shares[:, None], tokens & (likelihood > IMPOSSIBLE / 2)[:, None])


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    total = ops.sum(ops.where(mask, values, 0.0))
    return total / ops.maximum(ops.sum(ops.cast(mask, "float32")), 1.0)
