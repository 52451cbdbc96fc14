"""What the parallel decoders share: they fill a canvas of slots, with no causal mask."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.decoding import rules
from zoo.decoding.parallel import Fill, count, lowest, slot_numbers
from zoo.layers.multi_head_attention import KeyValue
from zoo.models.decoder import Decoder
from zoo.models.encoder import Memory
from zoo.models.losses import Objective

# Glancing reveals this share of a first pass's mistakes, from a run's start to its end.
_GLANCE_FROM, _GLANCE_TO = 0.5, 0.3


class CanvasDecoder(Decoder):
    """A hidden slot reads the encoder's state at the same share of the source; a revealed one
    reads its token."""

    causal = False
    serves_as = "drafter"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.seed_generator = keras.random.SeedGenerator()

    def call(
        self,
        inputs: Tensor,
        memory: Memory,
        real: Tensor,
        memory_cache: list[KeyValue],
        training: bool | None = None,
    ) -> Tensor:
        states, bias = self.enter(inputs)
        for block, projected in zip(self.blocks, memory_cache, strict=True):
            states = block(
                states,
                memory.states,
                padding_mask=real,
                memory_mask=memory.mask,
                attention_bias=bias,
                use_causal_mask=False,
                memory_cache=projected,
            )
        return self.leave(states)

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
            states = self(inputs, memory, ops.reshape(real, (-1, slots)), memory_cache)
            logits = to_logits(ops.reshape(states, ops.shape(copied)))
            return rules.suppress(suppress)(logits, None, None) if suppress else logits

        return fill

    def first_pass(self, memory: Memory, real: Tensor) -> Tensor:
        """The logits with every slot hidden."""
        nothing = ops.zeros_like(real, "int32")
        return self.start(memory, real)(nothing, nothing > 0)

    def glance(
        self, first_pass: Tensor, answers: Tensor, real: Tensor, objective: Objective
    ) -> Tensor:
        """Slots to reveal at random: the more mistakes, the more (Qian et al. 2021)."""
        wrong = count(real & ops.not_equal(backend.argmax(first_pass), answers))
        share = _GLANCE_FROM + (_GLANCE_TO - _GLANCE_FROM) * objective.progress
        return self.random_slots(real, ops.cast(ops.cast(wrong, "float32") * share, "int32"))

    def random_slots(self, real: Tensor, number: Tensor) -> Tensor:
        return lowest(self.uniform(ops.shape(real)), real, number[:, None])

    def uniform(self, shape: Any) -> Tensor:
        return keras.random.uniform(shape, dtype="float32", seed=self.seed_generator)
