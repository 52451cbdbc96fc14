"""All that a caller may add to a search, besides its options. The parts combine freely."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from zoo._core.ops import Tensor, ops
from zoo.decoding.search import Hypotheses, RowRule, RowStep, Rule, Step
from zoo.decoding.verify import Drafter

# scorer(step, cache, paths) -> a step whose logits hold a second opinion, and its cache.
Scorer: TypeAlias = Callable[[Step, Any, int], tuple[Step, Any]]


@dataclass(frozen=True)
class DecodeRequest:
    """Each decoder lists the parts that it takes.

    Attributes:
        prompt: `[batch, n]`, read in place of the begin token. It is neither scored nor returned.
        prefix: `[batch, n]` tokens that the output must start with, padded with -1.
        rules: applied in order, after those that the options ask for.
        scorers: each adds a second opinion, such as a CTC head's, to every step.
        drafter: proposes tokens, which greedy search then checks several at a time.
        reranker: gives each of a parallel decoder's hypotheses a score to rank it by.
        noise: what `sample` draws from.
        bias: `[batch, vocabulary]`, added to every log-probability. Every decoder takes it.
        source: `[batch, n]` tokens, whose repeats a parallel decoder does not merge.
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

    def plus(self, rules: Any = (), scorers: Any = (), **parts: Any) -> "DecodeRequest":
        """Rules and scorers follow those already here; any other part replaces its like."""
        return replace(
            self, rules=(*self.rules, *rules), scorers=(*self.scorers, *scorers), **parts
        )

    @property
    def lead(self) -> int:
        """How many tokens the cache holds before the search's first step."""
        return 0 if self.prompt is None else self.prompt.shape[1] - 1

    def seeing_prompt(self, rule: Rule) -> Rule | RowRule:
        """The rule, to which the prompt counts as the output's first tokens."""

        def after(log_probs: Tensor, tokens: Tensor, index: Tensor, prompt: Tensor, _: Any) -> Any:
            prompts = prompt[:, None] + ops.zeros_like(tokens[..., :1])  # one for each beam
            return rule(log_probs, ops.concatenate([prompts, tokens], 2), index + self.lead + 1)

        return rule if self.prompt is None else RowRule(after, self.prompt)

    def prepare(self, step: RowStep, cache: Any, paths: int) -> tuple[Step, Any]:
        """A step and a cache that have read the prompt's lead, and that consult the scorers."""
        ready: Any = step
        if self.prompt is not None and self.lead:
            # Not a constant 0, from which a trace would conclude that the cache has a fixed size.
            start = self.prompt[0, 0] * 0
            _, cache = step(ops.repeat(self.prompt[:, :-1], paths, axis=0), cache, start)
            ready = RowStep(lambda rows: _later(step.for_rows(rows), self.lead))
        for scorer in self.scorers:
            ready, cache = scorer(ready, cache, paths)
        return ready, cache


def _later(step: Step, positions: int) -> Step:
    return lambda tokens, cache, index: step(tokens, cache, index + positions)


PLAIN = DecodeRequest()
