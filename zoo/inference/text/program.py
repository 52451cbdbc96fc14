"""The programs of a text-to-text model, with an optional draft model or reranker."""

from typing import Any

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, ops
from zoo.data import tasks
from zoo.decoding import rules
from zoo.decoding.methods.base import Memory
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Row, Search
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import Grammar, Hypotheses, RowRule
from zoo.decoding.verify import follow
from zoo.inference.programs import SequencePrograms
from zoo.pretrained.stored import TextModel

_SHARED_FIELDS = ("vocabulary_size", "pad_id", "end_id", "is_language_model")
SOURCE = "source"  # the value of `draft` that uses the source text as the draft


class TextPrograms(SequencePrograms):
    """Adds drafts, reranking and grammars. Raises `ZooError` if the models are incompatible."""

    def __init__(
        self,
        stored: TextModel,
        drafter: TextModel | str | None = None,
        reranker: TextModel | None = None,
    ) -> None:
        super().__init__(stored)
        self._drafter, self._reranker = drafter, reranker
        self._grammar = _grammar(stored)
        if drafter == SOURCE and stored.model.config.source_vocabulary_size:
            raise ZooError("the source has a vocabulary of its own, so it cannot be the draft")
        if reranker:
            _check_reranker(stored, reranker)
        self.models += [x.model for x in (drafter, reranker) if isinstance(x, TextModel)]

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        options = super().options(defaults, changes)
        if self._drafter:
            self.check_drafting(options)
        if self._grammar and (options.min_length or options.no_repeat_ngram):
            raise ZooError("min_length and no_repeat_ngram do not apply to trees or label sets")
        if self._reranker and options.length_beam == 1:
            raise ZooError("rerank chooses among several lengths; give a length_beam above 1")
        return options

    def presets(self, options: DecodingOptions) -> dict[str, DecodingOptions]:
        presets = super().presets(options).items()
        return {name: x for name, x in presets if x.beam_size == 1 or not self._drafter}

    def _decode(self, key: Search, inputs: Row, memory: Memory, request: DecodeRequest) -> Row:
        source = inputs["source"]
        request = request.plus(source=source)
        if self._drafter and key.drafted:
            raise ZooError("give either a draft or a draft_file, not both")
        if self._drafter:
            request = request.plus(drafter=follow(self._draft(source, request)))
        if self._grammar:
            request = request.plus(rules=[RowRule(self._grammar, source)])
        if reranker := self._reranker:
            reranker_memory, start = reranker.model.encoder(source), reranker.processor.prompt()[1:]

            def rescore(hypotheses: Hypotheses) -> Tensor:
                targets = self._as_target(hypotheses)
                flat = ops.reshape(targets, (-1, ops.shape(targets)[-1]))
                # Prepend the reranker's prompt. `* 0 + token` gives a column of the dynamic height.
                flat = ops.concatenate([*(flat[:, :1] * 0 + token for token in start), flat], 1)
                scores = reranker.model.decoder.score(reranker_memory, flat, 1.0, len(start))
                return ops.reshape(scores, ops.shape(hypotheses.scores))

            request = request.plus(reranker=rescore)
        return super()._decode(key, inputs, memory, request)

    def _draft(self, source: Tensor, request: DecodeRequest) -> Tensor:
        if not isinstance(self._drafter, TextModel):
            return source
        model = self._drafter.model
        takes = model.decoder.takes
        parts = {name: getattr(request, name) for name in ("prompt", "prefix") if name in takes}
        options = self._drafter.decoding if "prefix" in takes else DecodingOptions()
        hypotheses = model.decoder.generate(model.encoder(source), options, DecodeRequest(**parts))
        return self._as_target(hypotheses)[:, 0]

    def _as_target(self, hypotheses: Hypotheses) -> Tensor:
        """Returns each hypothesis followed by the end token and padding."""
        config = self.model.config
        tokens = ops.pad(hypotheses.tokens, [[0, 0], [0, 0], [0, 1]])
        past_end = ops.arange(ops.shape(tokens)[-1], dtype="int32") - hypotheses.lengths[..., None]
        filler = ops.where(past_end > 0, config.pad_id, config.end_id)
        return ops.where(past_end < 0, tokens, filler)


def shares_vocabulary(main: TextModel, helper: TextModel) -> bool:
    """Whether the helper has the main model's token ids, and positions for its longest input."""
    ours, theirs = main.model.config, helper.model.config
    same_ids = all(getattr(ours, x) == getattr(theirs, x) for x in _SHARED_FIELDS)
    has_room = theirs.positions != "learned" or theirs.max_length >= ours.max_length
    return same_ids and has_room and helper.tokenizer.proto == main.tokenizer.proto


def _check_reranker(main: TextModel, helper: TextModel) -> None:
    if "reranker" not in main.model.decoder.takes or "prompt" not in helper.model.decoder.takes:
        raise ZooError("rerank must be an autoregressive model, and model a parallel one")
    if not shares_vocabulary(main, helper):
        raise ZooError("the reranker has another vocabulary or too few positions; use the teacher")


def _grammar(text_model: TextModel) -> Grammar | None:
    """Returns the grammar that constrains decoding for the model's task, if it has one."""
    tokenizer, config = text_model.tokenizer, text_model.model.config
    ids = [tokenizer.id_of(x) for x in tasks.symbol_pieces(text_model.task, text_model.symbols)]
    if text_model.task == "multi_label":
        return rules.label_set(ids, config.end_id)
    if text_model.task == "parsing":
        word_starts = [i for i in range(tokenizer.size) if tokenizer.piece(i).startswith("▁")]
        return rules.tree(ids, tokenizer.id_of(")"), word_starts, config.pad_id)
    return None
