"""Writing tokens and blanks in one pass, with no length to predict."""

from collections.abc import Sequence

from zoo._core.ops import Tensor, backend, ops
from zoo.decoders.base import Memory
from zoo.decoders.canvas import OnCanvas
from zoo.decoding import ctc
from zoo.decoding.options import DecodingOptions
from zoo.decoding.parallel import (
    best_path,
    compact,
    likeliest,
    repeats,
    slot_numbers,
)
from zoo.decoding.request import PLAIN, DecodeRequest
from zoo.decoding.search import (
    Hypotheses,
)


class WithBlanks(OnCanvas):
    """Fills a canvas `upsample` times as long as the source. The blank is the padding token."""

    description = "a CTC model"
    has_slot_per_token = False

    def fits(self, source: Sequence[int], target: Sequence[int]) -> bool:
        return ctc.slots_needed(target[:-1]) <= self.config.upsample * len(source)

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


class FromFrames(WithBlanks):
    """Has no blocks: each of the encoder's states is a slot."""

    description = "a model with no decoder"
    fits = None  # type: ignore[assignment]

    def frame_logits(self, memory: Memory) -> Tensor:
        return self.embedding(memory.states, reverse=True)

    def first_pass(self, memory: Memory, real: Tensor) -> Tensor:
        logits = self.frame_logits(memory)
        return logits if len(real.shape) == 2 else logits[:, None]

    def timed(self, memory: Memory) -> dict[str, Tensor]:
        """The `frames` that write the best path's tokens, and their `token_log_probs`."""
        tokens, log_probs = likeliest(self.frame_logits(memory))
        writes = memory.mask & ~repeats(tokens) & ops.not_equal(tokens, self.config.pad_id)
        frames, _ = compact(ops.zeros_like(tokens) + slot_numbers(tokens), writes)
        return {"frames": frames, "token_log_probs": backend.gather_rows(log_probs, frames)}

    def _canvas(self, memory: Memory) -> Tensor:
        return memory.mask
