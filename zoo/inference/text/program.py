"""The programs of a text-to-text model, with an optional ensemble, draft model or reranker."""

import functools
from collections.abc import Sequence
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, ops
from zoo.data import tasks
from zoo.data.tokenizers.languages import SIDES, chosen, starts
from zoo.decoding import rules
from zoo.decoding.methods.base import Memory
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Row, Search
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import Grammar, Hypotheses, RowRule
from zoo.decoding.verify import follow
from zoo.inference.engine import Engine
from zoo.inference.ensemble import Ensemble
from zoo.inference.programs import SequencePrograms
from zoo.pretrained.stored import TextModel

_SHARED_FIELDS = ("vocabulary_size", "pad_id", "end_id", "is_language_model")
SOURCE = "source"  # the value of `draft` that uses the source text as the draft


class TextPrograms(SequencePrograms):
    """Adds ensembles, drafts, reranking and grammars. Raises `ZooError` for incompatible models.

    Attributes:
        members: the networks whose probabilities the search averages. Usually there is one.
    """

    stored: TextModel

    def __init__(
        self,
        stored: TextModel,
        drafter: TextModel | str | None = None,
        reranker: TextModel | None = None,
        ensemble: Sequence[TextModel] = (),
    ) -> None:
        super().__init__(stored)
        self.members = [member.model for member in (stored, *ensemble)]
        if ensemble:
            self.model, self.models = Ensemble(self.members), list(self.members)
        self._drafter, self._reranker = drafter, reranker
        if drafter == SOURCE and stored.model.config.source_vocabulary_size:
            raise ZooError("the source has a vocabulary of its own, so it cannot be the draft")
        if reranker:
            _check_reranker(stored, reranker)
        self.models += [x.model for x in (drafter, reranker) if isinstance(x, TextModel)]

    @functools.cached_property
    def _grammar(self) -> Grammar | None:
        return _grammar(self.stored)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"watcher": None}  # Closures do not pickle.
        state.pop("_grammar", None)
        return state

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


def check_ensemble(first: TextModel, others: Sequence[TextModel]) -> None:
    """Raises `ZooError` unless each model takes the first one's inputs, and does the same job."""
    for number, member in enumerate([first, *others], start=1):
        if reason := _why_not_a_member(member, first):
            raise ZooError(f"model {number} of the ensemble {reason}")


def _why_not_a_member(member: TextModel, first: TextModel) -> str | None:
    if isinstance(member.model, Engine):
        return "has its search built in; give the model that it was exported from"
    if "scorers" not in member.model.decoder.takes:
        return "is not autoregressive, so it gives no probabilities for the next token"
    if not shares_vocabulary(first, member):
        return "has another vocabulary than the first, or too few positions; see --vocabulary"
    if _special_tokens(member) != _special_tokens(first):
        return "puts other special tokens around a text than the first"
    if (member.task, list(member.symbols)) != (first.task, list(first.symbols)):
        return "has another task than the first"
    takes_any_prefix = member.mode == "by_prefix" and not member.prefix
    if member.prefix.strip() != first.prefix.strip() and not takes_any_prefix:
        return f"takes the prefix {member.prefix!r:.50}, but would get {first.prefix!r:.50}"
    lacks_a_pair = member.language_pairs and set(first.language_pairs) - set(member.language_pairs)
    is_set_otherwise = any(
        chosen(member.tokenizer, side) not in (None, chosen(first.tokenizer, side))
        for side in SIDES
    )
    if lacks_a_pair or is_set_otherwise:
        return "does not translate all that the first does; name first the one that knows least"
    return None


def _special_tokens(text_model: TextModel) -> list[Any]:
    """Returns the tokens around each source and target, except those that name a language."""
    tokenizer = text_model.tokenizer
    names = {"source_start", "source_end", "target_start"} - set(starts(tokenizer).values())
    return [text_model.model.config.begin_id, *(list(getattr(tokenizer, x)) for x in sorted(names))]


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
