"""Greedy search that checks several tokens of a draft in each step. Its output is greedy's."""

from collections.abc import Callable
from typing import Any, NamedTuple

from zoo.compute import Tensor, backend, ops
from zoo.decoding.parallel import count, slot_numbers
from zoo.decoding.search import Constraints, Hypotheses, Step, normalise, pick

# How many tokens a step reads: the last accepted one, then the draft's. The cache needs this much
# spare room, because a step writes them all before it knows which are right.
WINDOW = 8


class Drafter(NamedTuple):
    """`propose(state, tokens [batch, length], position [batch])` sees the first `position` tokens
    of each row, which are accepted. It returns `[batch, WINDOW]` guesses and its next state."""

    propose: Callable[[Any, Tensor, Tensor], tuple[Tensor, Any]]
    state: Any


def follow(draft: Tensor) -> Drafter:
    """Reads on through `draft`, which is `[batch, any length]` and ends in end tokens."""

    def propose(state: tuple[Tensor, Tensor], tokens: Tensor, position: Tensor) -> Any:
        cursor, before = state  # [batch, 1]: where the last guesses began, in the draft and output
        position = position[:, None]
        last = backend.gather_rows(tokens, ops.clip(position - 1, 0, ops.shape(tokens)[1] - 1))
        cursor = ops.where(position > 0, _rejoin(draft, last, cursor + position - before - 1), 0)
        places = ops.minimum(cursor + ops.arange(WINDOW, dtype="int32"), ops.shape(draft)[1] - 1)
        return backend.gather_rows(draft, places), (cursor, position)

    return Drafter(propose, (ops.zeros_like(draft[:, :1]),) * 2)


class _State(NamedTuple):
    position: Tensor  # [batch]: rows advance unevenly
    tokens: Tensor  # [batch, length]
    last: Tensor  # [batch, 1]
    drafting: Any
    log_prob: Tensor  # [batch]
    ended: Tensor  # [batch]
    cache: Any


def verify_draft(
    step: Step,
    cache: Any,
    constraints: Constraints,
    draft: Drafter | Tensor,
    length_penalty: float = 1.0,
) -> Hypotheses:
    """A tensor is a draft to `follow`. Bad guesses cost only time."""
    drafter = draft if isinstance(draft, Drafter) else follow(draft)
    window = ops.arange(WINDOW, dtype="int32")

    def advance(state: _State) -> _State:
        guesses, drafting = drafter.propose(state.drafting, state.tokens, state.position)
        inputs = ops.concatenate([state.last, guesses[:, :-1]], axis=1)
        logits, cache = step(inputs, state.cache, state.position)

        # To the rules, each place in the window is a beam that has taken the guesses before it.
        places = state.position[:, None] + window
        supposed = _append(state.tokens, guesses, state.position[:, None], WINDOW)
        supposed = ops.repeat(supposed[:, None], WINDOW, axis=1)
        log_probs = constraints.apply(ops.log_softmax(logits), supposed, places)
        chosen = backend.argmax(log_probs)

        # Every choice up to the first that departs from the draft, or ends, read the right inputs.
        stops = ops.not_equal(chosen, guesses) | ops.equal(chosen, constraints.end_id)
        final = ops.min(ops.where(stops, window, WINDOW - 1), axis=1, keepdims=True)
        accepted = (window <= final) & ~state.ended[:, None]
        last = backend.gather_rows(chosen, final)
        position = state.position + count(accepted)
        ended = state.ended | ops.equal(last[:, 0], constraints.end_id)
        gained = ops.sum(ops.where(accepted, pick(log_probs, chosen), 0.0), axis=1)
        return _State(
            position=position,
            tokens=_append(state.tokens, chosen, state.position[:, None], count(accepted)[:, None]),
            last=last,
            drafting=drafting,
            log_prob=state.log_prob + gained,
            ended=ended | (position > constraints.limits),
            cache=cache,
        )

    tokens, first = constraints.start(1)
    start = ops.zeros_like(first[:, 0])
    log_prob = ops.cast(start, "float32")
    state = _State(start, tokens[:, 0], first, drafter.state, log_prob, start > 0, cache)
    state = backend.while_loop(lambda state: ~ops.all(state.ended), advance, state)
    scores = normalise(state.log_prob, state.position, length_penalty)
    return constraints.hypotheses(state.tokens[:, None], scores[:, None])


def _append(tokens: Tensor, new: Tensor, start: Tensor, number: Tensor) -> Tensor:
    """`tokens[b, start : start + number] = new[b, :number]`."""
    offsets = slot_numbers(tokens) - start
    inside = (offsets >= 0) & (offsets < number)
    return ops.where(inside, backend.gather_rows(new, ops.clip(offsets, 0, WINDOW - 1)), tokens)


def _rejoin(draft: Tensor, last: Tensor, expected: Tensor) -> Tensor:
    """Where to read on: after the draft's nearest copy of `last`, or else after `expected`."""
    size = ops.shape(draft)[1]
    distances = ops.where(ops.equal(draft, last), ops.abs(slot_numbers(draft) - expected), size)
    nearest = backend.argmax(-distances)[:, None]
    return ops.where(ops.min(distances, axis=1, keepdims=True) < size, nearest, expected) + 1
