"""The tensors and callbacks that a caller may add to a search, in any combination."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from zoo._core.ops import Tensor, ops
from zoo.decoding.search import Hypotheses, RowRule, RowStep, Rule, Step
from zoo.decoding.verify import Drafter

# scorer(step, cache, paths) -> a step that mixes another model's scores in, and its cache.
Scorer: TypeAlias = Callable[[Step, Any, int], tuple[Step, Any]]


@dataclass(frozen=True)
class DecodeRequest:
    """Optional inputs of a search. `DecodingMethod.takes` lists those that a decoder supports.

    Attributes:
        prompt: `[batch, n]`, read in place of the begin token. It is neither scored nor returned.
        prefix: `[batch, n]` tokens that the output must start with, padded with -1.
        rules: applied in order, after those that the options ask for.
        scorers: each mixes other scores, such as a CTC head's, into every step.
        drafter: proposes tokens, which greedy search then checks several at a time.
        reranker: scores a non-autoregressive decoder's hypotheses, to rank them.
        noise: the uniform random numbers for `sample`.
        bias: `[batch, vocabulary]`, added to every log-probability. Every decoder takes it.
        source: `[batch, n]` tokens, whose repeats a non-autoregressive decoder does not merge.
        temperature: a scalar, which replaces the options' temperature in sampling.
        max_length: `[batch]`, which replaces the options' length limit where it is above 0.
    """

    prompt: Tensor | None = None
    prefix: Tensor | None = None
    rules: tuple[Rule | RowRule, ...] = ()
    scorers: tuple[Scorer, ...] = ()
    drafter: Drafter | None = None
    reranker: Callable[[Hypotheses], Tensor] | None = None
    noise: Tensor | None = None
    bias: Tensor | None = None
    source: Tensor | None = None
    temperature: Tensor | None = None
    max_length: Tensor | None = None

    def plus(
        self, rules: Sequence[Rule | RowRule] = (), scorers: Sequence[Scorer] = (), **parts: Any
    ) -> "DecodeRequest":
        """Returns a copy with `rules` and `scorers` appended, and any other `parts` replaced."""
        return replace(
            self, rules=(*self.rules, *rules), scorers=(*self.scorers, *scorers), **parts
        )

    @property
    def lead(self) -> Any:
        """How many prompt tokens the KV cache holds before the search's first step. It is a
        tensor if the prompt's length is unknown in the trace."""
        return 0 if self.prompt is None else ops.shape(self.prompt)[1] - 1

    def seeing_prompt(self, rule: Rule) -> Rule | RowRule:
        """Wraps `rule` so that it sees the prompt as the first tokens of the output."""

        def after(log_probs: Tensor, tokens: Tensor, index: Tensor, prompt: Tensor, _: Any) -> Any:
            prompts = prompt[:, None] + ops.zeros_like(tokens[..., :1])  # one for each beam
            return rule(log_probs, ops.concatenate([prompts, tokens], 2), index + self.lead + 1)

        return rule if self.prompt is None else RowRule(after, self.prompt)

    def prepare(self, step: RowStep, cache: Any, paths: int) -> tuple[Step, Any]:
        """Prefills the KV cache with all but the prompt's last token, and applies the scorers."""
        ready: Any = step
        if self.prompt is not None and self.prompt.shape[1] != 1:
            # Not a constant 0, from which a trace would conclude that the cache has a fixed size.
            start = self.prompt[0, 0] * 0
            _, cache = step(ops.repeat(self.prompt[:, :-1], paths, axis=0), cache, start)
            ready = RowStep(lambda rows: _offset(step.for_rows(rows), self.lead))
        for scorer in self.scorers:
            ready, cache = scorer(ready, cache, paths)
        return ready, cache


def _offset(step: Step, positions: int) -> Step:
    return lambda tokens, cache, index: step(tokens, cache, index + positions)


PLAIN = DecodeRequest()
