"""Writing from left to right."""

from collections.abc import Sequence
from typing import Any, ClassVar

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding import rules
from zoo.decoding.beam import beam_search
from zoo.decoding.greedy import greedy_search, sample
from zoo.decoding.mask_predict import count
from zoo.decoding.methods.base import DecodingMethod, Memory
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import PLAIN, DecodeRequest
from zoo.decoding.search import (
    Constraints,
    RowRule,
    RowStep,
    pick,
)
from zoo.decoding.verify import WINDOW, verify_draft

# Room for the output beyond its share of the source's length, which matters to short sources.
LENGTH_MARGIN = 16


class Autoregressive(DecodingMethod):
    """Predicts each token from those before it."""

    causal = True
    description = "an autoregressive model"
    options = (
        *("beam_size", "n_best", "length_penalty", "temperature", "top_k", "top_p"),
        *("min_length", "max_length", "max_length_ratio", "no_repeat_ngram", "early_stopping"),
    )
    takes: ClassVar[tuple[str, ...]] = ("prompt", "prefix", "rules", "scorers", "drafter")

    def default_options(self) -> DecodingOptions:
        if self.config.ctc_head:
            return DecodingOptions(
                beam_size=4, ctc_weight=0.6, length_penalty=0.0, max_length_ratio=1.0
            )
        return DecodingOptions(beam_size=4)

    def presets(self, given: DecodingOptions) -> dict[str, DecodingOptions]:
        beams = given.beam_size if given.beam_size > 1 else 4
        return {"greedy": given.override(beam_size=1), "beam": given.override(beam_size=beams)}

    def read(self, tokens: Tensor, memory: Memory) -> Tensor:
        """The states after each of `tokens`, in one pass."""
        raise NotImplementedError

    def start(self, memory: Memory, paths: int, length: Tensor) -> tuple[RowStep, Any]:
        """A step function, and an empty cache for `paths` outputs from each row of `memory`."""
        raise NotImplementedError

    def logits(self, memory: Memory, target: Tensor) -> Tensor:
        """Teacher forcing: reads the target shifted right, behind the begin token."""
        shifted = ops.concatenate(
            [ops.full_like(target[:, :1], self.config.begin_id), target[:, :-1]], axis=1
        )
        return self.embedding(self.read(shifted, memory), reverse=True)

    def aligned(
        self, memory: Memory, prompt: Tensor, tokens: Tensor, heads: Sequence[Sequence[int]]
    ) -> tuple[Tensor, Tensor]:
        """The log-probabilities of `tokens` after `prompt`, and the weights `[heads, batch, tokens,
        source]` with which these (layer, head) pairs write them."""
        read, lead, states = ops.concatenate([prompt, tokens[:, :-1]], 1), prompt.shape[1] - 1, []
        layers = self.cross_attention(lambda: states.append(self.read(read, memory)))
        log_probs = ops.log_softmax(self.embedding(states[0][:, lead:], reverse=True))
        weights = ops.stack([layers[layer][:, head, lead:] for layer, head in heads])
        return pick(log_probs, tokens), ops.cast(weights, "float32")

    def scored(self, target: Tensor) -> Tensor:
        real = ops.not_equal(target, self.config.pad_id)
        if self.config.pad_id != self.config.end_id:
            return real
        # The first padding is then the end token, but in a spare row, which has nothing else.
        return real | ops.pad(real, [[0, 0], [1, 0]])[:, :-1]

    def never_written(self) -> list[int]:
        return sorted({self.config.pad_id, self.config.begin_id} - {self.config.end_id})

    def generate(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest = PLAIN
    ) -> Any:
        """`Hypotheses`; or, with a drafter, `Verified` ones."""
        constraints, drafter = self.constraints(memory, options, request), request.drafter
        paths = options.paths
        room = constraints.length + request.lead + (0 if drafter is None else WINDOW)
        if drafter is None and backend.shapes_can_change(memory.mask):
            # The cache grows with each step, so attention reads no empty slots. From a constant 0,
            # a trace would conclude that its size is fixed.
            room = ops.minimum(ops.shape(memory.mask)[0], 0)
        step, cache = request.prepare(*self.start(memory, paths, room), paths)
        penalty = options.length_penalty
        if options.samples:
            shaping = (options.temperature or 1.0, options.top_k, options.top_p)
            return sample(step, cache, constraints, request.noise, paths, *shaping, penalty)
        if paths > 1:
            ranking = (options.n_best, penalty, options.early_stopping)
            return beam_search(step, cache, constraints, paths, *ranking)
        if drafter is not None:
            return verify_draft(step, cache, constraints, drafter, penalty)
        return greedy_search(step, cache, constraints, penalty)

    def constraints(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest
    ) -> Constraints:
        config, prefix = self.config, request.prefix
        begin = config.begin_id if request.prompt is None else request.prompt[:, -1]
        active: list[Any] = [rules.suppress(self.never_written())]
        if options.min_length:
            active.append(rules.min_length(options.min_length, config.end_id))
        if options.no_repeat_ngram:
            active.append(request.seeing_prompt(rules.no_repeat_ngram(options.no_repeat_ngram)))
        if request.bias is not None:
            active.append(
                RowRule(lambda x, _, __, bias, ___: x + ops.expand_dims(bias, 1), request.bias)
            )

        def limit(source_length: Any, prefix_length: Any) -> Any:
            # Operators alone, on integers: sizes must stay plain numbers where XLA needs them.
            share = source_length * round(options.max_length_ratio * 100) // 100
            wanted = share + prefix_length + options.min_length + LENGTH_MARGIN
            if options.max_length is not None:
                # Not `* 0`, which LiteRT's converter folds, and so loses the size of the batch.
                wanted = backend.smaller(source_length, 0) + options.max_length
            return backend.smaller(wanted, config.max_length - 1 - request.lead)

        forced, widest = 0, 0
        if prefix is not None:
            forced, widest = count(prefix >= 0), ops.shape(prefix)[1]
        length = limit(ops.shape(memory.mask)[1], widest) + 1
        limits = limit(memory.lengths, forced)
        return Constraints(begin, config.end_id, limits, length, prefix, [*active, *request.rules])
