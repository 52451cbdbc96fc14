"""The parallel decoder that settles length with blanks (Libovický and Helcl 2018)."""

from collections.abc import Sequence

from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.decoding.options import DecodingOptions
from zoo.decoding.parallel import best_path, compact, likeliest, repeats, slot_numbers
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


class NoDecoder(CTCDecoder):
    """Has no blocks: each of the encoder's states is a slot."""

    description = "a model with no decoder"
    fits = None  # type: ignore[assignment]

    def call(self, memory: Memory, training: bool | None = None) -> Tensor:  # type: ignore[override]
        return self.embedding(self.dropout(memory.states), reverse=True)

    def first_pass(self, memory: Memory, real: Tensor) -> Tensor:
        logits = self(memory)
        return logits if len(real.shape) == 2 else logits[:, None]

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        log_probs = ops.log_softmax(logits := self(memory))
        loss = ctc.loss(log_probs, memory.mask, self.without_end(target), self.config.pad_id)
        return objective.regularised(loss, log_probs, memory.mask), logits

    def timed(self, memory: Memory) -> dict[str, Tensor]:
        """The `frames` that write the best path's tokens, and their `token_log_probs`."""
        tokens, log_probs = likeliest(self(memory))
        writes = memory.mask & ~repeats(tokens) & ops.not_equal(tokens, self.config.pad_id)
        frames, _ = compact(ops.zeros_like(tokens) + slot_numbers(tokens), writes)
        return {"frames": frames, "token_log_probs": backend.gather_rows(log_probs, frames)}

    def _canvas(self, memory: Memory) -> Tensor:
        return memory.mask
