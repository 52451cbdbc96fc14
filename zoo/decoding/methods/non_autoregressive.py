"""Non-autoregressive (NAT, or parallel) decoding: the methods that emit all tokens at once.

- `NonAutoregressive` is the base class. It builds the decoder's inputs for a canvas of slots.
- `LengthPredicting` counts the tokens that each source position yields (`counts`). Their sum is the
  length (`length_log_probs`), and their running sum says what each slot reads (`slot_inputs`). It
  fills the slots in one pass, or in several by mask-predict (Ghazvininejad et al. 2019).
- `CTC` needs no length prediction. It fills an upsampled canvas with tokens and blanks, and
  collapses them (Graves et al. 2006).
- `EncoderOnlyCTC` applies CTC directly to the encoder's states.

The networks, with the counting layer, the losses and glancing training (Qian et al. 2021), are in
zoo/models/non_autoregressive.py. The searches are in zoo/decoding/mask_predict.py.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from zoo._core.counting import slot_weights
from zoo._core.ops import Tensor, backend, ops
from zoo.config import ModelConfig
from zoo.decoding import ctc, rules
from zoo.decoding.mask_predict import (
    Canvas,
    Fill,
    best_path,
    compact,
    count,
    likeliest,
    mask_predict,
    repeats,
    slot_numbers,
    spurious_repeats,
)
from zoo.decoding.methods.base import DecodingMethod, Memory
from zoo.decoding.options import IMPOSSIBLE, DecodingOptions
from zoo.decoding.request import PLAIN, DecodeRequest
from zoo.decoding.search import Hypotheses

# The length head's weight in ranking candidates. Without it, short ones win by being easy to fill.
_LENGTH_SCORE_WEIGHT = 0.5
# A length's log-probability falls by this much for each token between it and the counts' sum.
_LENGTH_SHARPNESS = 1.2
_FRAMES_PER_SECOND = 25  # of audio. It scales the sum of any source's states, other than text's.


class NonAutoregressive(DecodingMethod):
    """Fills a canvas of output slots in parallel. A masked slot's input comes from the encoder's
    states (`slot_inputs`), and a revealed slot's is its token's embedding."""

    causal = False

    def read(self, inputs: Tensor, memory: Memory, real: Tensor, projected: Any) -> Tensor:
        """Runs the decoder's blocks. `projected` is the cross-attention KV cache from `project`."""
        raise NotImplementedError

    def slot_inputs(self, memory: Memory, real: Tensor) -> Tensor:
        """Returns the inputs `[batch, n * slots, hidden_dim]` of the canvases `[batch, n, slots]`.

        Slot t of T copies state floor((t + 0.5) S / T) of S, which is called uniform copy.
        """
        scaled = (2 * slot_numbers(real) + 1) * memory.lengths[:, None, None]
        copies = scaled // ops.maximum(2 * count(real), 1)[..., None]
        copies = ops.reshape(ops.where(real, copies, 0), (ops.shape(real)[0], -1))
        return backend.gather_rows(memory.states, copies)

    def start(self, memory: Memory, real: Tensor, suppress: Sequence[int] = ()) -> Fill:
        """Returns a function that fills the canvas `real`, `[batch, (n,) slots]`."""
        batch_size, slots = ops.shape(real)[0], ops.shape(real)[-1]
        width = self.config.hidden_dim
        copied = self.slot_inputs(memory, ops.reshape(real, (batch_size, -1, slots)))
        copied = ops.reshape(copied, (*ops.shape(real), width))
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
        """Returns the logits of a pass in which every slot is masked."""
        nothing = ops.zeros_like(real, "int32")
        return self.start(memory, real)(nothing, nothing > 0)


class LengthPredicting(NonAutoregressive):
    """Predicts the target length, then fills that many slots in one pass or by mask-predict."""

    description = "a parallel model"
    options = (
        *("iterations", "length_beam", "length_scale", "length"),
        *("keep_repeats", "length_margin", "repeatable", "n_best"),
    )
    takes = ("reranker",)
    beam_option = "length_beam"
    length_head: Any  # the classifier of a model that does not count

    @classmethod
    def adapt_config(cls, config: ModelConfig, length_gap: int) -> ModelConfig:
        return dataclasses.replace(config, length_range=max(config.length_range, length_gap))

    def default_options(self) -> DecodingOptions:
        if self.config.source != "text":
            return DecodingOptions(keep_repeats=True)  # People do say "two two".
        return DecodingOptions()

    def presets(self, given: DecodingOptions) -> dict[str, DecodingOptions]:
        refined = given.override(
            iterations=given.iterations if given.iterations > 1 else 4,
            length_beam=given.length_beam if given.length_beam > 1 or given.length else 5,
        )
        return {"one_pass": given.override(iterations=1), "refined": refined}

    def counts(self, memory: Memory) -> Tensor:
        """Returns how many tokens each source position yields: `[batch, length]`, 0 at padding."""
        raise NotImplementedError

    def slot_inputs(self, memory: Memory, real: Tensor) -> Tensor:
        """Gives each slot the mean of the states that the counts assign to it."""
        if not self.config.counts_tokens:
            return super().slot_inputs(memory, real)
        weights = slot_weights(self.counts(memory), count(real), ops.shape(real)[-1])
        batch_size, source_length = ops.shape(memory.mask)
        weights = ops.reshape(weights, (batch_size, -1, source_length))
        return ops.matmul(ops.cast(weights, memory.states.dtype), memory.states)

    def length_log_probs(self, memory: Memory) -> Tensor:
        """Predicts the length: returns the log-probability of each of `_possible_lengths`."""
        if self.config.counts_tokens:
            total = ops.sum(self.counts(memory), axis=1, keepdims=True)
            distances = ops.abs(ops.cast(self._possible_lengths(memory), "float32") - total)
            return ops.log_softmax(-_LENGTH_SHARPNESS * distances)
        if self.config.source != "text":
            # The frame count says little of the token count. Sum pooling can count; a mean cannot.
            return ops.log_softmax(self.length_head(memory.total / _FRAMES_PER_SECOND))
        return ops.log_softmax(self.length_head(memory.mean))

    def logits(self, memory: Memory, target: Tensor) -> Tensor:
        """Returns the logits of one pass over a fully masked canvas of the target's length."""
        return self.first_pass(memory, self.scored(target))

    def generate(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest = PLAIN
    ) -> Hypotheses:
        """Decodes `length_beam` lengths as one batch, ranked by a reranker or by this model."""
        config = self.config
        limit = config.max_length - 1
        predicted, length_log_probs = self._predict_lengths(memory, options)
        lengths = ops.clip(predicted, 1, limit)
        at_limit = predicted > round(limit * options.stretch)
        if config.counts_tokens and not options.length:
            # The counts may add up to more than `length_range` allows.
            most = ops.cast(self._possible_lengths(memory)[:, -1:], "float32")
            at_limit |= ops.sum(self.counts(memory), axis=1, keepdims=True) > most + 0.5

        def decode(slots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            real = ops.arange(slots, dtype="int32") < lengths[..., None]
            fill = self._token_filler(memory, real, request.bias)
            tokens, scores = mask_predict(fill, real, options.iterations)
            scores += _LENGTH_SCORE_WEIGHT * length_log_probs / ops.cast(lengths, "float32")
            # Neighbouring slots often settle on the same word. A fixed length must stay exact.
            merge = not (options.keep_repeats or options.length)
            surplus = spurious_repeats(tokens, real, request.source, config.pad_id)
            if options.repeatable:
                repeatable = ops.convert_to_tensor(options.repeatable, "int32")
                surplus &= ~ops.any(ops.equal(tokens[..., None], repeatable), axis=-1)
            tokens, kept = compact(tokens, real & ~surplus if merge else real)
            if request.reranker is not None:
                scores = request.reranker(Hypotheses(tokens, kept, scores, at_limit))
            return tokens, kept, scores

        if options.length:
            tokens, kept, scores = decode(options.length)
        else:
            width = self._base(ops.shape(memory.mask)[1])
            percent = math.ceil(options.length_scale * options.stretch * 100)
            longest = backend.smaller((width + config.length_range) * percent // 100 + 1, limit)
            tokens, kept, scores = _on_a_small_canvas(decode, ops.max(lengths), width, longest)
        _, best = ops.top_k(scores, options.n_best)
        candidates = Hypotheses(tokens, kept, scores, at_limit)
        return Hypotheses(*(backend.gather_rows(field, best) for field in candidates))

    def passes(self, memory: Memory, options: DecodingOptions) -> list[Canvas]:
        """Returns the canvas after each pass, for the length that `generate` picks. Eager only."""
        # Not `keep_repeats`, which would also drop the length's margin.
        unmerged = options.override(repeatable=list(range(self.config.vocabulary_size)))
        lengths = self.generate(memory, unmerged).lengths[:, :1]
        real = ops.arange(int(ops.max(lengths)), dtype="int32") < lengths
        fill = self._token_filler(memory, real)
        canvases = [Canvas.blank(real)]
        for _ in range(options.iterations):
            canvases.append(canvases[-1].refined(fill, real, options.iterations))
        return canvases[1:]

    def _token_filler(self, memory: Memory, real: Tensor, bias: Tensor | None = None) -> Fill:
        config = self.config
        fill = self.start(memory, real, suppress=(config.pad_id, config.begin_id, config.end_id))
        return fill if bias is None else lambda *canvas: fill(*canvas) + bias[:, None, None]

    def _base(self, source_length: Tensor) -> Tensor:
        """Returns the length that predictions are offsets from: a constant, except for text."""
        if self.config.source == "text":
            return source_length
        return source_length * 0 + self.config.length_range  # `* 0` keeps the shape.

    def _possible_lengths(self, memory: Memory) -> Tensor:
        """Returns the lengths that the model chooses among: `[batch, 2 * length_range]`."""
        reach = self.config.length_range
        return self._base(memory.lengths)[:, None] + ops.arange(-reach, reach, dtype="int32")

    def _predict_lengths(self, memory: Memory, options: DecodingOptions) -> tuple[Tensor, Tensor]:
        """Returns the scaled best lengths `[batch, length_beam]`, and their log-probabilities."""
        if options.length:
            return ops.full_like(memory.lengths[:, None], options.length), 0.0
        lengths = self._possible_lengths(memory)
        log_probs = ops.where(lengths > 0, self.length_log_probs(memory), IMPOSSIBLE)
        log_probs, best = ops.top_k(log_probs, options.length_beam)
        scaled = ops.cast(backend.gather_rows(lengths, best), "float32") * options.length_scale
        return ops.cast(ops.floor(scaled * options.stretch + 0.5), "int32"), log_probs


def _on_a_small_canvas(
    decode: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]],
    needed: Tensor,
    width: Tensor,
    longest: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Calls `decode` with few slots, since each costs time. XLA needs static shapes, so it chooses
    between two sizes: one that nearly always suffices, and `longest`."""
    if not backend.is_compiling_with_xla():
        return decode(needed)

    def padded(slots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens, *rest = decode(slots)
        return ops.pad(tokens, [[0, 0], [0, 0], [0, longest - slots]]), *rest

    usual = backend.smaller(width + 4, longest)
    return ops.cond(needed <= usual, lambda: padded(usual), lambda: padded(longest))


class CTC(NonAutoregressive):
    """Fills a canvas `upsample` times as long as the source. The blank is the padding token."""

    description = "a CTC model"
    has_slot_per_token = False

    def fits(self, source: Sequence[int], target: Sequence[int]) -> bool:
        return ctc.min_ctc_length(target[:-1]) <= self.config.upsample * len(source)

    def logits(self, memory: Memory, target: Tensor) -> Tensor:
        return self.first_pass(memory, self._canvas(memory))

    def writes(self, memory: Memory, target: Tensor) -> Tensor:
        """Marks each token's first slot in the likeliest alignment."""
        blank = self.config.pad_id
        log_probs = ops.log_softmax(self.logits(memory, target))
        path = ctc.best_alignment(log_probs, self._canvas(memory), self.without_end(target), blank)
        return ops.not_equal(path, blank) & ~repeats(path) & self._canvas(memory)

    def _log_prob(self, memory: Memory, target: Tensor, real: Tensor) -> Tensor:
        """Returns the target's log-probability, summed over all alignments."""
        log_probs = ops.log_softmax(self.logits(memory, target))
        labels = self.without_end(target)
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


class EncoderOnlyCTC(CTC):
    """CTC with no decoder blocks: each of the encoder's states is a slot."""

    description = "a model with no decoder"
    fits = None  # type: ignore[assignment]

    def frame_logits(self, memory: Memory) -> Tensor:
        return self.embedding(memory.states, reverse=True)

    def first_pass(self, memory: Memory, real: Tensor) -> Tensor:
        logits = self.frame_logits(memory)
        return logits if len(real.shape) == 2 else logits[:, None]

    def timed(self, memory: Memory) -> dict[str, Tensor]:
        """Returns the `frames` that emit the best path's tokens, and their `token_log_probs`."""
        tokens, log_probs = likeliest(self.frame_logits(memory))
        writes = memory.mask & ~repeats(tokens) & ops.not_equal(tokens, self.config.pad_id)
        frames, _ = compact(ops.zeros_like(tokens) + slot_numbers(tokens), writes)
        return {"frames": frames, "token_log_probs": backend.gather_rows(log_probs, frames)}

    def _canvas(self, memory: Memory) -> Tensor:
        return memory.mask
