"""What parallel decoding shares: it fills a canvas of slots, with no causal mask."""

from collections.abc import Sequence
from typing import Any

from zoo._core.ops import Tensor, backend, ops
from zoo.decoders.base import Decoding, Memory
from zoo.decoding import rules
from zoo.decoding.parallel import (
    Fill,
    count,
    slot_numbers,
)


class OnCanvas(Decoding):
    """A hidden slot reads the encoder's state at the same share of the source; a revealed one
    reads its token."""

    causal = False

    def read(self, inputs: Tensor, memory: Memory, real: Tensor, projected: Any) -> Tensor:
        """The states of the slots, given what each reads and what `project` made."""
        raise NotImplementedError

    def start(self, memory: Memory, real: Tensor, suppress: Sequence[int] = ()) -> Fill:
        """A function that fills the canvas `real`: `[batch, slots]` or `[batch, n, slots]`."""
        batch_size, slots = ops.shape(real)[0], ops.shape(real)[-1]
        width = self.config.hidden_dim
        flat = ops.reshape(real, (batch_size, -1, slots))
        source_lengths = memory.lengths[:, None, None]
        # Slot t of T copies state floor((t + 0.5) S / T) of S.
        copies = (
            (2 * slot_numbers(real) + 1)
            * source_lengths
            // ops.maximum(2 * count(flat), 1)[..., None]
        )
        copies = ops.reshape(ops.where(flat, copies, 0), (batch_size, -1))
        copied = ops.reshape(backend.gather_rows(memory.states, copies), (*ops.shape(real), width))
        memory_cache = self.project(memory)
        to_logits = self.embedding.output_projection()

        def fill(tokens: Tensor, revealed: Tensor) -> Tensor:
            inputs = ops.where(revealed[..., None], self.embedding(tokens), copied)
            inputs = ops.reshape(inputs, (-1, slots, width))
            states = self.read(inputs, memory, ops.reshape(real, (-1, slots)), memory_cache)
            logits = to_logits(ops.reshape(states, ops.shape(copied)))
            return rules.suppress(suppress)(logits, None, None) if suppress else logits

        return fill

    def first_pass(self, memory: Memory, real: Tensor) -> Tensor:
        """The logits with every slot hidden."""
        nothing = ops.zeros_like(real, "int32")
        return self.start(memory, real)(nothing, nothing > 0)
