"""The parallel decoder that predicts its output's length first (Gu et al. 2018)."""

from typing import Any

import keras
from keras import ops

from zoo._core.backend import Shape, Tensor
from zoo.decoding.mask_predict import count, slot_numbers
from zoo.decoding.methods.base import Memory
from zoo.decoding.methods.non_autoregressive import LengthFirst
from zoo.decoding.search import label_log_probs
from zoo.models.canvas import CanvasDecoder
from zoo.models.losses import Objective, masked_mean

_LENGTH_LOSS_WEIGHT = 0.1


class ParallelDecoder(LengthFirst, CanvasDecoder):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.length_head = keras.layers.Dense(2 * self.config.length_range, dtype="float32")

    def build(self, input_shape: Shape | None = None) -> None:
        super().build()
        self.length_head.build((None, self.config.hidden_dim))

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        target = self.without_end(target)
        real = ops.not_equal(target, self.config.pad_id)
        revealed = ops.zeros_like(real)
        if objective.training:
            revealed = objective.same_in_pairs(self._reveal(memory, target, real, objective))
        logits = self.start(memory, real)(target, revealed)

        reach = self.config.length_range
        classes = ops.clip(count(real) - self._base(memory.lengths) + reach, 0, 2 * reach - 1)
        length_losses = -label_log_probs(self.length_log_probs(memory), classes)
        is_row = ops.any(real, axis=1, keepdims=True)  # A spare row is all padding.
        length_loss = masked_mean(length_losses[:, None], is_row, objective.weights)
        token_loss = objective.token_loss(logits, target, real & ~revealed)
        return token_loss + _LENGTH_LOSS_WEIGHT * length_loss, logits

    def _reveal(self, memory: Memory, target: Tensor, real: Tensor, objective: Objective) -> Tensor:
        """Half the rows glance, which teaches the first pass. For the later passes, a quarter see
        any number of random tokens, and a quarter see a prefix."""
        glanced = self.glance(self.first_pass(memory, real), target, real, objective)
        rows = ops.shape(real)[:1]
        number = ops.cast(self.uniform(rows) * ops.cast(count(real), "float32"), "int32")
        prefix = slot_numbers(real) < number[:, None]
        kind = self.uniform(rows)[:, None]
        masked = ops.where(kind < 0.75, self.random_slots(real, number), prefix)
        return ops.where(kind < 0.5, glanced, masked)
