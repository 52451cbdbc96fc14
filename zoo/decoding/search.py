"""What the autoregressive searches share: the step function, the constraints and the result."""

from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.options import IMPOSSIBLE

# step(tokens [rows, n], cache, index) -> (logits [rows, n, vocabulary], cache). A batch's beams are
# neighbouring rows. Every tensor in the KV cache has the rows on axis 0.
Step: TypeAlias = Callable[[Tensor, Any, Tensor], tuple[Tensor, Any]]

# rule(log_probs [batch, beams, vocabulary], tokens [batch, beams, length], index) -> log_probs.
# `index` counts the tokens chosen so far. It is a scalar, or `[batch, beams]`.
Rule: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]

# A rule that also gets a tensor with the batch on axis 0, and `Constraints.limits`.
Grammar: TypeAlias = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


class RowRule(NamedTuple):
    """A rule with data for each row, such as its source. A search drops finished rows' data."""

    rule: Grammar
    data: Tensor


class RowStep(NamedTuple):
    """A step function that can run on a subset of the batch, so finished rows can be dropped."""

    for_rows: Callable[[Tensor | None], Step]  # None selects every row.

    def __call__(self, tokens: Tensor, cache: Any, index: Tensor) -> tuple[Tensor, Any]:
        return self.for_rows(None)(tokens, cache, index)


class Hypotheses(NamedTuple):
    """The outputs for each input, best first.

    Attributes:
        tokens: `[batch, n, length]`; tokens past a hypothesis's length are meaningless.
        lengths: `[batch, n]`, without the end token.
        scores: `[batch, n]`.
        at_limit: `[batch, n]`, True where the length limit cut the hypothesis off.

    Example:
        See `zoo.decoding.beam_search`.
    """

    tokens: Tensor
    lengths: Tensor
    scores: Tensor
    at_limit: Tensor


@dataclass(frozen=True)
class Constraints:
    """Which sequences a search may return.

    Attributes:
        begin_id: the decoder's first input token; or `[batch]`, one for each row.
        limits: `[batch]`, the most tokens before the end token. Each row has its own, so that its
            result depends on neither its padding nor the other rows.
        length: the size of the output and of the KV cache, which exceeds every limit.
        prefix: `[batch, n]` tokens that the output must start with, padded with -1.
        grammar, source: the rule and the data of a `RowRule` that is applied after `rules`.
        end_id: the token that ends an output.
        rules: logits processors, such as `suppress`, which are applied in order.

    Example:
        >>> import numpy as np
        >>> from keras import ops
        >>> from zoo import decoding
        >>> def step(tokens, cache, index):  # This model always prefers the highest id.
        ...     return ops.zeros_like(tokens[..., None], "float32") + ops.arange(5.0), cache
        >>> rules = [decoding.suppress([4])]
        >>> constraints = decoding.Constraints(
        ...     begin_id=1, end_id=0, limits=ops.array([2]), length=3, rules=rules
        ... )
        >>> np.array(decoding.greedy_search(step, (), constraints).tokens).tolist()
        [[[3, 3, 0]]]
    """

    begin_id: Tensor
    end_id: int
    limits: Tensor
    length: Tensor
    prefix: Tensor | None = None
    rules: Sequence[Rule | RowRule] = ()
    grammar: InitVar[Grammar | None] = None
    source: InitVar[Tensor | None] = None

    def __post_init__(self, grammar: Grammar | None, source: Tensor | None) -> None:
        if grammar is not None:
            object.__setattr__(self, "rules", [*self.rules, RowRule(grammar, source)])

    def start(self, beams: int) -> tuple[Tensor, Tensor]:
        """Returns an empty output `[batch, beams, length]` and the first input `[batch, beams]`."""
        shape = (ops.shape(self.limits)[0], beams)
        tokens = ops.full((*shape, self.length), self.end_id, "int32")
        return tokens, ops.zeros(shape, "int32") + ops.reshape(self.begin_id, (-1, 1))

    def for_rows(self, rows: Tensor) -> "Constraints":
        """Returns the constraints for only these `rows` of the batch."""

        def take(values: Tensor | None) -> Tensor:
            return None if values is None else backend.take_rows(values, rows)

        rules = [RowRule(x.rule, take(x.data)) if isinstance(x, RowRule) else x for x in self.rules]
        return replace(self, limits=take(self.limits), prefix=take(self.prefix), rules=rules)

    def apply(self, log_probs: Tensor, tokens: Tensor, index: Tensor) -> Tensor:
        """Applies the rules, the prefix and the limits to `log_probs`, given the first `index`
        `tokens`. Allowed tokens are not renormalised, so scores remain the model's."""
        allowed = log_probs
        for rule in self.rules:
            if isinstance(rule, RowRule):
                allowed = rule.rule(allowed, tokens, index, rule.data, self.limits)
            else:
                allowed = rule(allowed, tokens, index)
        forced = -1
        if self.prefix is not None:
            places = ops.arange(ops.shape(self.prefix)[1], dtype="int32")
            here = ops.equal(places, index[..., None])
            forced = ops.max(ops.where(here, self.prefix[:, None], -1), axis=-1)
        forced = ops.where(index >= self.limits[:, None], self.end_id, forced)[..., None]

        def only_forced() -> Tensor:
            vocabulary = ops.arange(log_probs.shape[-1], dtype="int32")
            return ops.where(ops.equal(vocabulary, forced), log_probs, IMPOSSIBLE)

        return where_any(forced >= 0, only_forced, allowed)

    def hypotheses(self, tokens: Tensor, scores: Tensor) -> Hypotheses:
        """Returns the result for `tokens` `[batch, n, length]` and their `scores` `[batch, n]`."""
        lengths = self.lengths(tokens)
        return Hypotheses(tokens, lengths, scores, lengths >= self.limits[:, None])

    def lengths(self, tokens: Tensor) -> Tensor:
        """Counts the `tokens` other than the end token, with which searches pad their output."""
        return ops.sum(ops.cast(ops.not_equal(tokens, self.end_id), "int32"), axis=-1)


def where_any(rows: Tensor, changed: Callable[[], Tensor], values: Tensor) -> Tensor:
    """Returns `where(rows, changed(), values)`. XLA fuses such a pass over the vocabulary. The
    other engines do not, so there the pass is skipped when no row needs it."""

    def mixed() -> Tensor:
        return ops.where(rows, changed(), values)

    if backend.is_compiling_with_xla():
        return mixed()
    return ops.cond(ops.any(rows), changed if tuple(rows.shape) == (1,) else mixed, lambda: values)


def next_log_probs(step: Step, last: Tensor, cache: Any, index: Tensor) -> tuple[Tensor, Any]:
    """Runs a step on `last` `[batch, beams]`. Returns log-probabilities and the new KV cache."""
    logits, cache = step(ops.reshape(last, (-1, 1)), cache, index)
    return ops.log_softmax(ops.reshape(logits, (-1, last.shape[1], logits.shape[-1]))), cache


def write_token(tokens: Tensor, chosen: Tensor, index: Tensor) -> Tensor:
    """Returns `tokens` with `tokens[..., index] = chosen`, using no op that needs XLA."""
    here = ops.equal(ops.arange(ops.shape(tokens)[-1], dtype="int32"), index)
    return ops.where(here, chosen[..., None], tokens)


def normalise(log_prob: Tensor, num_tokens: Tensor, length_penalty: float) -> Tensor:
    """Returns a sequence's score: `log_prob / num_tokens ** length_penalty`."""
    return log_prob / ops.power(ops.cast(num_tokens, "float32"), length_penalty)


def pick(values: Tensor, choice: Tensor) -> Tensor:
    """Returns `values[b, n, choice[b, n]]`."""
    flat = ops.reshape(values, (-1, values.shape[-1]))
    return ops.reshape(backend.gather_rows(flat, ops.reshape(choice, (-1, 1))), ops.shape(choice))


def label_log_probs(log_probs: Tensor, labels: Tensor) -> Tensor:
    """Returns `log_probs[..., labels]` as a masked sum: XLA fuses it, with no scatter gradient."""
    is_label = ops.equal(ops.arange(log_probs.shape[-1], dtype="int32"), labels[..., None])
    return ops.sum(ops.where(is_label, log_probs, 0.0), axis=-1)
