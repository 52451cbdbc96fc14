"""The programs of a model from text to text: alone, or with a helper."""

from typing import Any

from zoo.compute import Tensor, ops
from zoo.data import tasks
from zoo.decoders.base import Memory
from zoo.decoding import grammars
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import Grammar, Hypotheses, RowRule
from zoo.decoding.verify import follow
from zoo.errors import ZooError
from zoo.programs.sequence import SequencePrograms
from zoo.runtime.program import Row, Search
from zoo.store.stored import TextModel

_SHARED_FIELDS = ("vocabulary_size", "pad_id", "end_id")
_PAIRINGS = {
    "drafter": "draft must be a parallel or CTC model, and model an autoregressive one",
    "reranker": "rerank must be an autoregressive model, and model a parallel one",
}


class TextPrograms(SequencePrograms):
    """`Translator` describes the helpers. Raises `ZooError` unless the models can work together."""

    def __init__(
        self, stored: TextModel, drafter: TextModel | None = None, reranker: TextModel | None = None
    ) -> None:
        super().__init__(stored)
        self._drafter, self._reranker, self._grammar = drafter, reranker, _grammar(stored)
        for role, helper in (("drafter", drafter), ("reranker", reranker)):
            if helper is not None:
                _check_helper(stored, helper, role)
                self.models.append(helper.model)

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        options = super().options(defaults, changes)
        if self._drafter and (options.beam_size > 1 or options.samples):
            raise ZooError("a draft speeds up greedy search only; drop the beam or the sampling")
        if self._grammar and (options.min_length or options.no_repeat_ngram):
            raise ZooError("min_length and no_repeat_ngram do not apply to trees or label sets")
        if self._reranker and options.length_beam == 1:
            raise ZooError("rerank chooses among several lengths; give a length_beam above 1")
        return options

    def presets(self, options: DecodingOptions) -> dict[str, DecodingOptions]:
        presets = super().presets(options).items()
        return {name: x for name, x in presets if x.beam_size == 1 or not self._drafter}

    def _decode(self, name: Search, inputs: Row, memory: Memory, request: DecodeRequest) -> Row:
        source = inputs["source"]
        request = request.plus(source=source)
        if self._drafter:
            model = self._drafter.model
            draft = model.decoder.generate(model.encoder(source), DecodingOptions())
            request = request.plus(drafter=follow(self._as_target(draft)[:, 0]))
        if self._grammar:
            request = request.plus(rules=[RowRule(self._grammar, source)])
        if reranker := self._reranker:
            its_memory, start = reranker.model.encoder(source), reranker.processor.prompt()[1:]

            def rescore(found: Hypotheses) -> Tensor:
                targets = self._as_target(found)
                flat = ops.reshape(targets, (-1, ops.shape(targets)[-1]))
                flat = ops.concatenate([*(flat[:, :1] * 0 + token for token in start), flat], 1)
                scores = reranker.model.decoder.score(its_memory, flat, 1.0, len(start))
                return ops.reshape(scores, ops.shape(found.scores))

            request = request.plus(reranker=rescore)
        return super()._decode(name, inputs, memory, request)

    def _as_target(self, found: Hypotheses) -> Tensor:
        """Each hypothesis, then the end token, then padding."""
        config = self.model.config
        tokens = ops.pad(found.tokens, [[0, 0], [0, 0], [0, 1]])
        past_end = ops.arange(ops.shape(tokens)[-1], dtype="int32") - found.lengths[..., None]
        filler = ops.where(past_end > 0, config.pad_id, config.end_id)
        return ops.where(past_end < 0, tokens, filler)


def _check_helper(main: TextModel, helper: TextModel, role: str) -> None:
    if role not in main.model.decoder.takes or helper.model.decoder.serves_as != role:
        raise ZooError(_PAIRINGS[role])
    ours, theirs = main.model.config, helper.model.config
    same_ids = all(getattr(ours, x) == getattr(theirs, x) for x in _SHARED_FIELDS)
    if not same_ids or helper.tokenizer.proto != main.tokenizer.proto:
        raise ZooError(f"the {role} has another vocabulary; a --teacher shares its own")
    if theirs.positions == "learned" and theirs.max_length < ours.max_length:
        raise ZooError(f"the {role} must take {ours.max_length} tokens too")


def _grammar(text_model: TextModel) -> Grammar | None:
    """The form that the model's task holds its output to."""
    tokenizer, config = text_model.tokenizer, text_model.model.config
    ids = [tokenizer.id_of(x) for x in tasks.symbol_pieces(text_model.task, text_model.symbols)]
    if text_model.task == "multi_label":
        return grammars.label_set(ids, config.end_id)
    if text_model.task == "parsing":
        word_starts = [i for i in range(tokenizer.size) if tokenizer.piece(i).startswith("▁")]
        return grammars.tree(ids, tokenizer.id_of(")"), word_starts, config.pad_id)
    return None
