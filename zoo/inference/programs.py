"""The programs of any `Seq2Seq`: search, teacher-forced scoring and cross-attention."""

import functools
from collections.abc import Callable
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.mask_predict import count
from zoo.decoding.methods import check_options, generate
from zoo.decoding.methods.base import Memory
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import ANY_LENGTH, Attend, Input, Program, ProgramKey, Row, Score, Search
from zoo.decoding.request import DecodeRequest
from zoo.decoding.rules import bias_against
from zoo.decoding.verify import follow
from zoo.pretrained.stored import StoredModel


class SequencePrograms:
    """Implements `Programs`. A subclass overrides `_decode` to add to the `DecodeRequest`."""

    def __init__(self, stored: StoredModel) -> None:
        self.stored, self.model, self.processor = stored, stored.model, stored.processor
        self.models = [stored.model]
        self.watcher: Callable[[list[int]], None] | None = None

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        options = defaults.override(self.model.decoder.beam_option, **changes)
        check_options(self.model, options)
        return options

    def check_drafting(self, options: DecodingOptions) -> None:
        if "drafter" not in self.model.decoder.takes:
            raise ZooError(f"a draft does not apply to {self.model.decoder.description}")
        if options.beam_size > 1 or options.samples or options.ctc_weight:
            raise ZooError(
                "a draft speeds up greedy search only; drop the beam, sampling or ctc_weight"
            )

    def presets(self, options: DecodingOptions) -> dict[str, DecodingOptions]:
        return self.model.decoder.presets(options)

    def build(self, key: ProgramKey) -> Program:
        inputs = self.processor.inputs
        variables = [variable for model in self.models for variable in model.variables]
        if isinstance(key, Score | Attend):
            inputs = inputs | {"target": self.processor.token_input}
            if isinstance(key, Score):
                return Program(functools.partial(self._score, key), inputs, variables)
            return Program(self._attend, inputs, variables)
        assert isinstance(key, Search)
        options, decoder = key.options, self.model.decoder
        if key.prompt_length == ANY_LENGTH:
            prompt = Input((None,), shortest=2, longest=self.model.config.max_length - 1)
            inputs = inputs | {"prompt": prompt}
        elif length := key.prompt_length or len(self.processor.prompt()):
            inputs = inputs | {"prompt": Input((length,))}
        if key.prefixed:
            if "prefix" not in decoder.takes:
                raise ZooError(f"target_prefix does not apply to {decoder.description}")
            inputs = inputs | {"prefix": Input((None,), padding=-1)}
        if key.drafted:
            self.check_drafting(options)
            inputs = inputs | {"draft": Input((None,), padding=self.model.config.end_id, unit=64)}
        if key.banning:
            inputs = inputs | {"banned": Input((None,), padding=-1)}
        if options.samples:
            shape = (options.n_best, self.model.config.max_length)
            inputs = inputs | {"noise": Input(shape, "float32")}
        if key.tempered:
            inputs = inputs | {"temperature": Input((), "float32")}
        if key.limited:
            inputs = inputs | {"max_length": Input(())}
        return Program(functools.partial(self._search, key), inputs, variables, options.paths)

    def _search(self, key: Search, inputs: Row) -> Row:
        prompt, prefix, noise = map(inputs.get, ("prompt", "prefix", "noise"))
        request = DecodeRequest(prompt, prefix, noise=noise, max_length=inputs.get("max_length"))
        if key.banning:
            bias = bias_against(inputs["banned"], self.model.config.vocabulary_size)
            request = request.plus(bias=bias)
        if key.drafted:
            request = request.plus(drafter=follow(inputs["draft"]))
        if key.tempered:
            request = request.plus(temperature=inputs["temperature"][0])
        if key.watched:
            request = request.plus(rules=[self._watch])
        return self._decode(key, inputs, self._memory(inputs), request)

    def _watch(self, log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        """A logit rule that only reports the first row's tokens so far to `watcher`."""

        def report(tokens: Any, count: Any) -> None:
            if self.watcher:
                self.watcher(tokens[: int(count)].tolist())

        backend.call_python(report, tokens[0, 0], ops.min(index))
        return log_probs

    def _decode(self, key: Search, inputs: Row, memory: Memory, request: DecodeRequest) -> Row:
        return generate(self.model, memory, key.options, request)._asdict()

    def _score(self, key: Score, inputs: Row) -> Row:
        target, decoder = inputs["target"], self.model.decoder
        prompt_length = len(self.processor.prompt()[1:])
        scores = decoder.score(self._memory(inputs), target, key.length_penalty, prompt_length)
        return {"scores": scores, "lengths": count(decoder.scored(target)) - prompt_length}

    def _attend(self, inputs: Row) -> Row:
        model = self.stored.model  # An ensemble shows the attention of its first member.
        memory = model.encoder(self.processor.source(inputs))
        target, decoder = inputs["target"], model.decoder
        layers = decoder.cross_attention(lambda: decoder.logits(memory, target))
        attention = ops.stack([ops.mean(ops.cast(x, "float32"), axis=1) for x in layers], axis=1)
        return {"attention": attention, "writes": decoder.writes(memory, target)}

    def _memory(self, inputs: Row) -> Memory:
        return self.model.encoder(self.processor.source(inputs))
