"""The parallel decoder that settles length with blanks (Libovický and Helcl 2018)."""

from keras import ops

from zoo._core.backend import Tensor
from zoo.decoding import ctc
from zoo.decoding.methods.base import Memory
from zoo.decoding.methods.non_autoregressive import FromFrames, WithBlanks
from zoo.models.canvas import CanvasDecoder
from zoo.models.losses import Objective, ctc_loss


class CTCDecoder(WithBlanks, CanvasDecoder):
    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        blank = self.config.pad_id
        labels, real = self.without_end(target), self._canvas(memory)
        logits = self.first_pass(memory, real)
        if objective.training:
            first = ops.stop_gradient(logits)
            answers = objective.same_in_pairs(ctc.best_alignment(first, real, labels, blank))
            revealed = objective.same_in_pairs(self.glance(first, answers, real, objective))
            logits = self.start(memory, real)(answers, revealed)

        log_probs = ops.log_softmax(logits)
        loss = ctc_loss(log_probs, real, labels, blank, objective.weights)
        return objective.regularised(loss, log_probs, real), logits


class NoDecoder(FromFrames, CanvasDecoder):
    def call(self, memory: Memory, training: bool | None = None) -> Tensor:  # type: ignore[override]
        return self.embedding(self.dropout(memory.states), reverse=True)

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        log_probs = ops.log_softmax(logits := self(memory))
        labels = self.without_end(target)
        loss = ctc_loss(log_probs, memory.mask, labels, self.config.pad_id, objective.weights)
        return objective.regularised(loss, log_probs, memory.mask), logits
