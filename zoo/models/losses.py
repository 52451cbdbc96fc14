"""Token losses. Each is a mean over real tokens: Keras's own reduction counts padding too.

A row's weight multiplies its tokens' losses and leaves their count alone, as `sample_weight` does
in Keras: weights of 2 double the loss, and weights of 0 make it 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from zoo._core.backend import Tensor
from zoo._core.errors import ZooError, first_line
from zoo.decoding.ctc import log_likelihood
from zoo.decoding.mask_predict import count
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.search import label_log_probs


@dataclass(frozen=True)
class Objective:
    """The settings of the loss for one batch.

    Attributes:
        label_smoothing, r_drop, ctc_weight: see `Seq2Seq.compile`.
        progress: the share of the run that is done.
        weights: `[batch]`, a factor for each row's loss.
        custom_loss: replaces the cross-entropy of each token.
    """

    label_smoothing: float = 0.0
    r_drop: float = 0.0
    ctc_weight: float = 0.3
    training: bool = False
    progress: Tensor = 0.0
    weights: Tensor | None = None
    custom_loss: keras.losses.Loss | None = None

    @property
    def paired(self) -> bool:
        """Whether the batch's second half repeats its first, for R-Drop."""
        return self.training and self.r_drop > 0

    def same_in_pairs(self, choices: Tensor) -> Tensor:
        """Gives both R-Drop copies of a row the same random choices, so only dropout differs."""
        if not self.paired:
            return choices
        return ops.concatenate([choices[: ops.shape(choices)[0] // 2]] * 2)

    def token_loss(self, logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
        log_probs = ops.log_softmax(logits)
        if self.custom_loss is None:
            losses = -label_log_probs(log_probs, labels)
        else:
            valid = ops.maximum(labels, 0)  # Some families pad with -1.
            losses = ops.cast(self.custom_loss.call(valid, logits), "float32")
        return self.regularised(masked_mean(losses, mask, self.weights), log_probs, mask)

    def regularised(self, loss: Tensor, log_probs: Tensor, mask: Tensor) -> Tensor:
        """Adds label smoothing and R-Drop to a negative log-likelihood `loss`."""
        if self.label_smoothing:
            uniform = masked_mean(-ops.mean(log_probs, axis=-1), mask, self.weights)
            loss = (1 - self.label_smoothing) * loss + self.label_smoothing * uniform
        if self.paired:
            loss += self.r_drop * _symmetric_kl(log_probs, mask, self.weights)
        return loss


def _symmetric_kl(log_probs: Tensor, mask: Tensor, weights: Tensor | None) -> Tensor:
    """KL(p‖q) + KL(q‖p) between the two halves of the batch (R-Drop, Liang et al. 2021)."""
    half = ops.shape(log_probs)[0] // 2
    p, q = log_probs[:half], log_probs[half:]
    divergence = ops.sum((ops.exp(p) - ops.exp(q)) * (p - q), axis=-1)
    return masked_mean(divergence, mask[:half], None if weights is None else weights[:half])


def ctc_loss(
    log_probs: Tensor, real: Tensor, labels: Tensor, blank_id: int, weights: Tensor | None
) -> Tensor:
    """Returns the CTC loss per target token. Rows that have no valid alignment are left out."""
    likelihood = log_likelihood(log_probs, real, labels, blank_id)
    tokens = ops.not_equal(labels, blank_id)
    shares = -likelihood / ops.cast(ops.maximum(count(tokens), 1), "float32")
    return masked_mean(shares[:, None], tokens & (likelihood > IMPOSSIBLE / 2)[:, None], weights)


def masked_mean(values: Tensor, mask: Tensor, weights: Tensor | None) -> Tensor:
    """The mean of `values` where `mask` `[batch, slots]` is true, each times its row's weight."""
    kept = ops.where(mask, values, 0.0)
    if weights is not None:
        kept *= weights[:, None]
    return ops.sum(kept) / ops.maximum(ops.sum(ops.cast(mask, "float32")), 1.0)


def as_token_loss(given: Any, num_classes: int) -> keras.losses.Loss:
    """Returns `compile`'s `loss` as a `Loss`, after checking that it gives a value per token."""
    loss = keras.losses.get(given) if isinstance(given, str) else given
    takes_probabilities = not getattr(loss, "from_logits", True)
    if takes_probabilities or loss is keras.losses.sparse_categorical_crossentropy:
        raise ZooError(
            "this loss takes probabilities, but the model gives logits; "
            "pass keras.losses.SparseCategoricalCrossentropy(from_logits=True)"
        )
    if not isinstance(loss, keras.losses.Loss):
        loss = _FunctionLoss(loss)
    if loss.reduction == "sum":
        raise ZooError('the loss is a mean over real tokens; leave reduction="sum" out')
    wanted = "loss must map labels [batch, slots] and logits [batch, slots, classes] to "
    wanted += "[batch, slots], so that padding can be left out"
    try:
        shape = tuple(
            ops.shape(loss.call(ops.zeros((2, 3), "int32"), ops.zeros((2, 3, num_classes))))
        )
    except Exception as error:  # Each backend has its own error for shapes that do not fit.
        raise ZooError(f"{wanted}; yours failed with: {first_line(error)}") from error
    if shape != (2, 3):
        raise ZooError(f"{wanted}; for 2 rows of 3 slots, yours gave the shape {shape}")
    return loss


class _FunctionLoss(keras.losses.Loss):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__(name="token_loss", dtype="float32")
        self.function = function

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return self.function(y_true, y_pred)
