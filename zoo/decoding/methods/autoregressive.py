"""Autoregressive decoding: greedy search, beam search, sampling and speculative decoding."""

from collections.abc import Sequence
from typing import Any, ClassVar

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, backend, ops
from zoo.decoding import rules
from zoo.decoding.beam import beam_search
from zoo.decoding.greedy import greedy_search, sample
from zoo.decoding.mask_predict import count
from zoo.decoding.methods.base import DecodingMethod, Memory
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import PLAIN, DecodeRequest
from zoo.decoding.search import Constraints, RowRule, RowStep, Rule, pick
from zoo.decoding.verify import WINDOW, verify_draft

# Tokens allowed beyond `max_length_ratio` times the source's length. Short sources need them.
LENGTH_MARGIN = 16


class Autoregressive(DecodingMethod):
    """Predicts each token from those before it."""

    causal = True
    description = "an autoregressive model"
    options = (
        *("beam_size", "n_best", "length_penalty", "temperature", "top_k", "top_p"),
        *("min_length", "max_length", "max_length_ratio", "no_repeat_ngram", "early_stopping"),
        *("beam_variant", "renormalise", "stop_ids"),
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

    def check(self, options: DecodingOptions) -> None:
        super().check(options)
        if not all(0 <= token < self.config.vocabulary_size for token in options.stop_ids):
            raise ZooError(f"stop_ids must be between 0 and {self.config.vocabulary_size - 1}")

    def read(self, tokens: Tensor, memory: Memory) -> Tensor:
        """Returns the decoder's state after each of `tokens`, from one teacher-forced pass."""
        raise NotImplementedError

    def start(self, memory: Memory, paths: int, length: Tensor) -> tuple[RowStep, Any]:
        """Returns a step function and an empty KV cache, with `paths` rows for each source."""
        raise NotImplementedError

    def start_greedy(self, memory: Memory, length: Tensor) -> tuple[RowStep, Any]:
        """Like `start`, for a search whose next token will usually be the model's likeliest."""
        return self.start(memory, 1, length)

    def logits(self, memory: Memory, target: Tensor) -> Tensor:
        """Returns teacher-forced logits. The input is the begin token, then the target."""
        shifted = ops.concatenate(
            [ops.full_like(target[:, :1], self.config.begin_id), target[:, :-1]], axis=1
        )
        return self.embedding(self.read(shifted, memory), reverse=True)

    def aligned(
        self, memory: Memory, prompt: Tensor, tokens: Tensor, heads: Sequence[Sequence[int]]
    ) -> tuple[Tensor, Tensor]:
        """Returns the log-probabilities of `tokens` after `prompt`, and the cross-attention
        `[heads, batch, tokens, source]` of the alignment `heads`, which are (layer, head) pairs."""
        inputs = ops.concatenate([prompt, tokens[:, :-1]], 1)
        lead = ops.shape(prompt)[1] - 1
        states: list[Tensor] = []
        layers = self.cross_attention(lambda: states.append(self.read(inputs, memory)))
        log_probs = ops.log_softmax(self.embedding(states[0][:, lead:], reverse=True))
        weights = ops.stack([layers[layer][:, head, lead:] for layer, head in heads])
        return pick(log_probs, tokens), ops.cast(weights, "float32")

    def scored(self, target: Tensor) -> Tensor:
        real = ops.not_equal(target, self.config.pad_id)
        if self.config.pad_id != self.config.end_id:
            return real
        # The first pad token is the end token, except in a row that is all padding.
        return real | ops.pad(real, [[0, 0], [1, 0]])[:, :-1]

    def never_written(self) -> list[int]:
        return sorted({self.config.pad_id, self.config.begin_id} - {self.config.end_id})

    def generate(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest = PLAIN
    ) -> Any:
        """Runs the search that `options` select. Returns `Hypotheses`, or `Verified` if drafted."""
        constraints = self.constraints(memory, options, request)
        drafter = request.drafter
        paths = options.paths
        cache_length = constraints.length + request.lead + (0 if drafter is None else WINDOW)
        if drafter is None and backend.shapes_can_change(memory.mask):
            # The KV cache starts empty and grows, so attention reads no unused slots. This 0 is
            # computed, because a tracer would infer a fixed size from a constant.
            cache_length = ops.minimum(ops.shape(memory.mask)[0], 0)
        if paths > 1 or options.samples or request.scorers or drafter is not None:
            started = self.start(memory, paths, cache_length)
        else:
            started = self.start_greedy(memory, cache_length)
        step, cache = request.prepare(*started, paths)
        penalty = options.length_penalty
        if options.samples:
            temperature = options.temperature or 1.0
            if request.temperature is not None:
                temperature = request.temperature
            shaping = (temperature, options.top_k, options.top_p)
            return sample(step, cache, constraints, request.noise, paths, *shaping, penalty)
        if paths > 1:
            like_transformers = options.beam_variant == "transformers"
            is_text = self.config.source == "text"
            return beam_search(
                step,
                cache,
                constraints,
                beam_size=paths,
                n_best=options.n_best,
                length_penalty=penalty,
                early_stopping=options.early_stopping,
                like_transformers=like_transformers,
                # There a text model generates its forced `<s>` or language token, so that counts.
                forced_length=request.lead if like_transformers and is_text else 0,
            )
        if drafter is not None:
            return verify_draft(step, cache, constraints, drafter, penalty)
        return greedy_search(step, cache, constraints, penalty)

    def constraints(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest
    ) -> Constraints:
        config, prefix = self.config, request.prefix
        begin = config.begin_id if request.prompt is None else request.prompt[:, -1]
        active: list[Rule | RowRule] = []
        if options.stop_ids:
            others = sorted(set(options.stop_ids) - {config.end_id})
            active.append(rules.stop_at(others, config.end_id, options.samples))
        active.append(rules.suppress(self.never_written()))
        if options.min_length:
            active.append(rules.min_length(options.min_length, config.end_id))
        if options.no_repeat_ngram:
            active.append(request.seeing_prompt(rules.no_repeat_ngram(options.no_repeat_ngram)))
        if options.renormalise:
            active.append(rules.renormalise)
        if request.bias is not None:
            active.append(RowRule(_add_bias, request.bias))

        def limit(source_length: Tensor, prefix_length: Tensor) -> Tensor:
            # Only integer operators are used, so that static sizes stay Python ints for XLA.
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
        if request.max_length is not None:
            asked = ops.minimum(request.max_length, config.max_length - 1 - request.lead)
            limits = ops.where(asked > 0, asked, limits)
            length = ops.max(limits) + 1
        return Constraints(begin, config.end_id, limits, length, prefix, [*active, *request.rules])


def _add_bias(log_probs: Tensor, tokens: Tensor, index: Tensor, bias: Tensor, _: Tensor) -> Tensor:
    return log_probs + ops.expand_dims(bias, 1)
