"""The parallel decoder that settles length with blanks (Libovický and Helcl 2018)."""

from collections.abc import Sequence

from keras import ops

from zoo.backend import Tensor
from zoo.decoding.options import DecodingOptions
from zoo.decoding.parallel import best_path, repeats
from zoo.decoding.request import PLAIN, DecodeRequest
from zoo.decoding.search import Hypotheses
from zoo.models import ctc
from zoo.models.canvas import CanvasDecoder
from zoo.models.encoder import Memory
from zoo.models.losses import Objective


class CTCDecoder(CanvasDecoder):
    """Fills a canvas `upsample` times as long as the source. The blank is the padding token."""

    description = "a CTC model"

    def fits(self, source: Sequence[int], target: Sequence[int]) -> bool:
        return ctc.slots_needed(target[:-1]) <= self.config.upsample * len(source)

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        blank = self.config.pad_id
        labels, real = self.without_end(target), self._canvas(memory)
        logits = self.first_pass(memory, real)
        if objective.training:
            first = ops.log_softmax(ops.stop_gradient(logits))
            answers = objective.same_in_pairs(ctc.best_alignment(first, real, labels, blank))
            revealed = objective.same_in_pairs(self.glance(first, answers, real, objective))
            logits = self.start(memory, real)(answers, revealed)

        log_probs = ops.log_softmax(logits)
        loss = ctc.loss(log_probs, real, labels, blank)
        return objective.regularised(loss, log_probs, real), logits

    def logits(self, memory: Memory, target: Tensor) -> Tensor:
        return self.first_pass(memory, self._canvas(memory))

    def writes(self, memory: Memory, target: Tensor) -> Tensor:
        """Each token's first slot in the likeliest alignment."""
        blank, log_probs = self.config.pad_id, ops.log_softmax(self.logits(memory, target))
        path = ctc.best_alignment(log_probs, self._canvas(memory), self.without_end(target), blank)
        return ops.not_equal(path, blank) & ~repeats(path) & self._canvas(memory)

    def _log_prob(self, memory: Memory, target: Tensor, real: Tensor) -> Tensor:
        """The sum over all alignments."""
        log_probs, labels = ops.log_softmax(self.logits(memory, target)), self.without_end(target)
        return ctc.log_likelihood(log_probs, self._canvas(memory), labels, self.config.pad_id)

    def generate(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest = PLAIN
    ) -> Hypotheses:
        real = self._canvas(memory)[:, None]
        logits = self.first_pass(memory, real)
        if request.bias is not None:
            logits += request.bias[:, None, None]
        return best_path(logits, real, self.config.pad_id)

    def _canvas(self, memory: Memory) -> Tensor:
        return ops.repeat(memory.mask, self.config.upsample, axis=1)
