"""The networks and losses of the non-autoregressive decoders: length prediction, and CTC.

The length is the sum of the counts of `LengthPredictingDecoder.counter`, and is trained by
`_length_loss` in that class. `zoo.decoding.methods.non_autoregressive` has the half that needs no
Keras: there `slot_inputs` and `length_log_probs` use the counts, and `generate` decodes.
"""

from typing import Any

import keras
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo.decoding import ctc
from zoo.decoding.mask_predict import count, lowest
from zoo.decoding.methods.base import Memory
from zoo.decoding.methods.non_autoregressive import (
    CTC,
    EncoderOnlyCTC,
    LengthPredicting,
    NonAutoregressive,
)
from zoo.decoding.search import label_log_probs, pick
from zoo.layers.multi_head_attention import KeyValue
from zoo.models.losses import Objective, ctc_loss, masked_mean
from zoo.models.stack import Decoder

# Glancing reveals this many target tokens per first-pass mistake, at a run's start and at its end.
_GLANCE_FROM, _GLANCE_TO = 0.5, 0.3

_GLANCING_ROWS = 0.75  # The other rows see random tokens, which trains mask-predict's later passes.

_COUNT_LOSS_WEIGHT = 0.2
_CLASSIFIER_LOSS_WEIGHT = 0.1
_INITIAL_COUNT_PER_FRAME = 0.08  # Speech has 25 frames a second, and about two words.


class NonAutoregressiveDecoder(NonAutoregressive, Decoder):
    """Decoder blocks with no causal mask, over a canvas whose `real` slots are not padding."""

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

    def read(
        self, inputs: Tensor, memory: Memory, real: Tensor, projected: list[KeyValue]
    ) -> Tensor:
        return self(inputs, memory, real, projected)

    def glance(
        self, first_pass: Tensor, answers: Tensor, real: Tensor, objective: Objective
    ) -> Tensor:
        """Picks random slots to reveal, in proportion to the mistakes (GLAT, Qian et al. 2021)."""
        # On a CPU, comparing with the maximum takes a tenth of the time of an argmax.
        wrong = count(real & (pick(first_pass, answers) < ops.max(first_pass, axis=-1)))
        share = _GLANCE_FROM + (_GLANCE_TO - _GLANCE_FROM) * objective.progress
        return self.random_slots(real, ops.cast(ops.cast(wrong, "float32") * share, "int32"))

    def random_slots(self, real: Tensor, number: Tensor) -> Tensor:
        return lowest(self.uniform(ops.shape(real)), real, number[:, None])

    def uniform(self, shape: Shape) -> Tensor:
        return keras.random.uniform(shape, dtype="float32", seed=self.seed_generator)


class LengthPredictingDecoder(LengthPredicting, NonAutoregressiveDecoder):
    """Predicts the target's length by counting or by a classifier, then fills that many slots."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.config.counts_tokens:
            initial_count = _INITIAL_COUNT_PER_FRAME if self.config.source == "audio" else 1.0
            self.counter = layers.IntegrateAndFire(initial_count, dtype=self.dtype_policy)
        else:
            self.length_head = keras.layers.Dense(2 * self.config.length_range, dtype="float32")

    def build(self, input_shape: Shape | None = None) -> None:
        super().build()
        if self.config.counts_tokens:
            self.counter.build((None, None, self.config.hidden_dim))
        else:
            self.length_head.build((None, self.config.hidden_dim))

    def counts(self, memory: Memory) -> Tensor:
        return self.counter.count(memory.states, memory.mask)

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        """Returns token loss plus length loss, and the logits. The canvas has the true length."""
        target = self.without_end(target)
        real = ops.not_equal(target, self.config.pad_id)
        revealed = ops.zeros_like(real)
        if objective.training:
            revealed = objective.same_in_pairs(
                self._slots_to_reveal(memory, target, real, objective)
            )
        logits = self.start(memory, real)(target, revealed)
        length_loss = self._length_loss(memory, real, objective)
        token_loss = objective.token_loss(logits, target, real & ~revealed)
        return token_loss + length_loss, logits

    def _length_loss(self, memory: Memory, real: Tensor, objective: Objective) -> Tensor:
        """Returns the weighted absolute error of the counts' sum, or the weighted cross-entropy of
        the classifier, for which a length out of range counts as the nearest class."""
        if self.config.counts_tokens:
            errors = ops.sum(self.counts(memory), axis=1) - ops.cast(count(real), "float32")
            losses = _COUNT_LOSS_WEIGHT * ops.abs(errors)
        else:
            shortest = self._possible_lengths(memory)[:, 0]
            classes = ops.clip(count(real) - shortest, 0, 2 * self.config.length_range - 1)
            log_probs = label_log_probs(self.length_log_probs(memory), classes)
            losses = -_CLASSIFIER_LOSS_WEIGHT * log_probs
        has_target = ops.any(real, axis=1, keepdims=True)  # A filler row is all padding.
        return masked_mean(losses[:, None], has_target, objective.weights)

    def _slots_to_reveal(
        self, memory: Memory, target: Tensor, real: Tensor, objective: Objective
    ) -> Tensor:
        """Picks the target tokens that the decoder sees: by glancing, or else at random."""
        glanced = self.glance(self.first_pass(memory, real), target, real, objective)
        rows = ops.shape(real)[:1]
        number = ops.cast(self.uniform(rows) * ops.cast(count(real), "float32"), "int32")
        glances = self.uniform(rows)[:, None] < _GLANCING_ROWS
        return ops.where(glances, glanced, self.random_slots(real, number))


class CTCDecoder(CTC, NonAutoregressiveDecoder):
    """Fills an upsampled canvas with tokens and blanks, so it needs no length prediction."""

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        blank = self.config.pad_id
        labels = self.without_end(target)
        real = self._canvas(memory)
        logits = self.first_pass(memory, real)
        if objective.training:
            first = ops.stop_gradient(logits)
            answers = objective.same_in_pairs(ctc.best_alignment(first, real, labels, blank))
            revealed = objective.same_in_pairs(self.glance(first, answers, real, objective))
            logits = self.start(memory, real)(answers, revealed)

        log_probs = ops.log_softmax(logits)
        loss = ctc_loss(log_probs, real, labels, blank, objective.weights)
        return objective.regularised(loss, log_probs, real), logits


class NoDecoder(EncoderOnlyCTC, NonAutoregressiveDecoder):
    """Projects the encoder's states straight to CTC logits."""

    def call(self, memory: Memory, training: bool | None = None) -> Tensor:  # type: ignore[override]
        return self.embedding(self.dropout(memory.states), reverse=True)

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        logits = self(memory)
        log_probs = ops.log_softmax(logits)
        labels = self.without_end(target)
        loss = ctc_loss(log_probs, memory.mask, labels, self.config.pad_id, objective.weights)
        return objective.regularised(loss, log_probs, memory.mask), logits
