"""The programs of any `Seq2Seq`: searching and scoring."""

import functools
from collections.abc import Callable
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.mask_predict import count
from zoo.decoding.methods import check_options, generate
from zoo.decoding.methods.base import Memory
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Attend, Input, Program, ProgramKey, Row, Score, Search
from zoo.decoding.request import DecodeRequest
from zoo.decoding.rules import bias_against
from zoo.decoding.verify import follow
from zoo.pretrained.stored import StoredModel


class SequencePrograms:
    """A subclass adds its own parts to the request, in `_decode`."""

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

    def build(self, name: ProgramKey) -> Program:
        inputs, variables = self.processor.inputs, [x for y in self.models for x in y.variables]
        if isinstance(name, Score | Attend):
            inputs = inputs | {"target": self.processor.token_input}
            read = functools.partial(self._score, name) if isinstance(name, Score) else self._attend
            return Program(read, inputs, variables)
        assert isinstance(name, Search)
        options, decoder = name.options, self.model.decoder
        if length := name.prompt_length or len(self.processor.prompt()):
            inputs = inputs | {"prompt": Input((length,))}
        if name.prefixed:
            if "prefix" not in decoder.takes:
                raise ZooError(f"target_prefix does not apply to {decoder.description}")
            inputs = inputs | {"prefix": Input((None,), padding=-1)}
        if name.drafted:
            self.check_drafting(options)
            inputs = inputs | {"draft": Input((None,), padding=self.model.config.end_id, unit=64)}
        if name.banning:
            inputs = inputs | {"banned": Input((None,), padding=-1)}
        if options.samples:
            shape = (options.n_best, self.model.config.max_length)
            inputs = inputs | {"noise": Input(shape, "float32")}
        return Program(functools.partial(self._search, name), inputs, variables, options.paths)

    def _search(self, name: Search, inputs: Row) -> Row:
        request = DecodeRequest(
            inputs.get("prompt"), inputs.get("prefix"), noise=inputs.get("noise")
        )
        if name.banning:
            request = request.plus(
                bias=bias_against(inputs["banned"], self.model.config.vocabulary_size)
            )
        if name.drafted:
            request = request.plus(drafter=follow(inputs["draft"]))
        if name.watched:
            request = request.plus(rules=[self._watch])
        return self._decode(name, inputs, self._memory(inputs), request)

    def _watch(self, log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        """A rule that changes nothing."""

        def tell(tokens: Any, count: Any) -> None:
            if self.watcher:
                self.watcher(tokens[: int(count)].tolist())

        backend.call_python(tell, tokens[0, 0], ops.min(index))
        return log_probs

    def _decode(self, name: Search, inputs: Row, memory: Memory, request: DecodeRequest) -> Row:
        return generate(self.model, memory, name.options, request)._asdict()

    def _score(self, name: Score, inputs: Row) -> Row:
        target, decoder = inputs["target"], self.model.decoder
        given = len(self.processor.prompt()[1:])
        scores = decoder.score(self._memory(inputs), target, name.length_penalty, given)
        return {"scores": scores, "lengths": count(decoder.scored(target)) - given}

    def _attend(self, inputs: Row) -> Row:
        memory, target, decoder = self._memory(inputs), inputs["target"], self.model.decoder
        layers = decoder.cross_attention(lambda: decoder.logits(memory, target))
        attention = ops.stack([ops.mean(ops.cast(x, "float32"), axis=1) for x in layers], axis=1)
        return {"attention": attention, "writes": decoder.writes(memory, target)}

    def _memory(self, inputs: Row) -> Memory:
        return self.model.encoder(self.processor.source(inputs))
