"""Source ids to output ids as one function of tensors: a model alone, or with a helper."""

from dataclasses import dataclass

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.data import tasks
from zoo.decoding import grammars
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import Grammar, Hypotheses, RowRule
from zoo.decoding.verify import follow
from zoo.errors import ZooError
from zoo.models import Seq2Seq
from zoo.pretrained.stored import TextModel

_SHARED_FIELDS = ("vocabulary_size", "pad_id", "end_id")


@dataclass(frozen=True)
class Generator:
    """A model, and the helper that it decodes with, if any.

    Attributes:
        draft: a parallel model whose output `model` checks, many tokens at a step.
        reranker: an autoregressive model that chooses among the lengths that `model` tried.
        grammar: the form that the model's task holds its output to.
    """

    model: Seq2Seq
    draft: Seq2Seq | None = None
    reranker: Seq2Seq | None = None
    grammar: Grammar | None = None

    @classmethod
    def of(cls, main: TextModel, draft: TextModel | None, rerank: TextModel | None) -> "Generator":
        """Raises `ZooError` unless the models can work together."""
        kind = main.model.config.decoder
        if draft and (kind != "autoregressive" or draft.model.decoder.causal):
            raise ZooError("draft must be a parallel or CTC model, and model an autoregressive one")
        if rerank and (kind != "parallel" or not rerank.model.decoder.causal):
            raise ZooError("rerank must be an autoregressive model, and model a parallel one")
        for role, helper in (("draft", draft), ("rerank", rerank)):
            if helper is None:
                continue
            ours, theirs = main.model.config, helper.model.config
            same_ids = all(getattr(ours, x) == getattr(theirs, x) for x in _SHARED_FIELDS)
            if not same_ids or helper.tokenizer.proto != main.tokenizer.proto:
                raise ZooError(
                    f"the {role} model has another vocabulary; a --teacher shares its own"
                )
            if theirs.positions == "learned" and theirs.max_length < ours.max_length:
                raise ZooError(f"the {role} model must take {ours.max_length} tokens too")
        helpers = (None if helper is None else helper.model for helper in (draft, rerank))
        return cls(main.model, next(helpers), next(helpers), _grammar(main))

    @property
    def variables(self) -> list[keras.Variable]:
        models = (self.model, self.draft, self.reranker)
        return [variable for model in models if model is not None for variable in model.variables]

    def check(self, options: DecodingOptions) -> None:
        self.model.decoder.check(options)
        if self.draft is not None and (options.beam_size > 1 or options.samples):
            raise ZooError("a draft speeds up greedy search only; drop the beam or the sampling")
        if self.grammar is not None and (options.min_length or options.no_repeat_ngram):
            raise ZooError("min_length and no_repeat_ngram do not apply to trees or label sets")
        if self.reranker is not None and options.length_beam == 1:
            raise ZooError("rerank chooses among several lengths; give a length_beam above 1")

    def generate(self, options: DecodingOptions, inputs: dict[str, Tensor]) -> Hypotheses:
        """`inputs` has `source`, and whatever else the decoder's `generate` should get."""
        source = inputs["source"]
        request = DecodeRequest(prefix=inputs.get("prefix"), noise=inputs.get("noise"))
        if self.draft is not None:
            drafted = self.draft.decoder.generate(self.draft.encoder(source), DecodingOptions())
            request = request.plus(drafter=follow(self._as_target(drafted)[:, 0]))
        if self.grammar is not None:
            request = request.plus(rules=[RowRule(self.grammar, source)])
        if (reranker := self.reranker) is not None:
            memory = reranker.encoder(source)

            def rescore(found: Hypotheses) -> Tensor:
                targets = self._as_target(found)
                flat = ops.reshape(targets, (-1, ops.shape(targets)[-1]))
                scores = reranker.decoder.score(memory, flat, length_penalty=1.0)
                return ops.reshape(scores, ops.shape(found.scores))

            request = request.plus(reranker=rescore)
        return self.model.decoder.generate(self.model.encoder(source), options, request)

    def score(self, options: DecodingOptions, inputs: dict[str, Tensor]) -> Tensor:
        memory = self.model.encoder(inputs["source"])
        return self.model.decoder.score(memory, inputs["target"], options.length_penalty)

    def _as_target(self, found: Hypotheses) -> Tensor:
        """Each hypothesis, then the end token, then padding."""
        config = self.model.config
        tokens = ops.pad(found.tokens, [[0, 0], [0, 0], [0, 1]])
        past_end = ops.arange(ops.shape(tokens)[-1], dtype="int32") - found.lengths[..., None]
        filler = ops.where(past_end > 0, config.pad_id, config.end_id)
        return ops.where(past_end < 0, tokens, filler)


def _grammar(text_model: TextModel) -> Grammar | None:
    tokenizer, config = text_model.tokenizer, text_model.model.config
    ids = list(map(tokenizer.id_of, tasks.symbol_pieces(text_model.task, text_model.symbols)))
    if text_model.task == "multi_label":
        return grammars.label_set(ids, config.end_id)
    if text_model.task == "parsing":
        word_starts = [i for i in range(tokenizer.size) if tokenizer.piece(i).startswith("▁")]
        return grammars.tree(ids, tokenizer.id_of(")"), word_starts, config.pad_id)
    return None
