"""Greedy search that checks several tokens of a draft in each step. Its output is greedy's."""

from collections.abc import Callable
from typing import Any, NamedTuple

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.mask_predict import count, slot_numbers
from zoo.decoding.search import Constraints, Step, normalise, pick

# The most tokens that a step reads: the last accepted one, then the draft's. The cache needs this
# much spare room, because a step writes them all before it knows which are right.
WINDOW = 8
_LONGEST_MATCH = 4
# How much of a drafter's record outlives each pass, and what earns half and all of the window.
_MEMORY, _FAIR, _GOOD = 0.75, 0.4, 0.65


class Drafter(NamedTuple):
    """`propose(state, tokens [batch, length], position [batch])` sees the first `position` tokens
    of each row, which are accepted. It returns `[batch, WINDOW]` guesses and its next state."""

    propose: Callable[[Any, Tensor, Tensor], tuple[Tensor, Any]]
    state: Any


class Verified(NamedTuple):
    """`Hypotheses`, and the `passes` `[batch]` that each took."""

    tokens: Tensor
    lengths: Tensor
    scores: Tensor
    at_limit: Tensor
    passes: Tensor


def follow(draft: Tensor) -> Drafter:
    """Proposes what comes in `draft` `[batch, any length]` after the longest match of the last few
    accepted tokens; of equal ones, the nearest to where it last read."""
    size = ops.shape(draft)[1]
    earlier = ops.pad(draft, [[0, 0], [_LONGEST_MATCH, 0]], constant_values=-1)

    def propose(shift: Tensor, tokens: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        position = position[:, None]  # `shift` is how far the draft ran ahead of it, last time.
        matches, merit = draft >= 0, -ops.abs(slot_numbers(draft) - position - shift)
        for back in range(1, _LONGEST_MATCH + 1):
            token = backend.gather_rows(
                tokens, ops.clip(position - back, 0, ops.shape(tokens)[1] - 1)
            )
            start = _LONGEST_MATCH - back
            matches &= ops.equal(
                earlier[:, start : start + size], ops.where(position < back, -1, token)
            )
            merit += ops.cast(matches, "int32") * (size + WINDOW)
        cursor = backend.argmax(merit)[:, None]
        places = ops.minimum(cursor + ops.arange(WINDOW, dtype="int32"), size - 1)
        return backend.gather_rows(draft, places), cursor - position

    return Drafter(propose, ops.zeros_like(draft[:, :1]))


class _State(NamedTuple):
    position: Tensor  # [batch]: rows advance unevenly
    tokens: Tensor  # [batch, length]
    last: Tensor  # [batch, 1]
    drafting: Any
    record: Tensor  # [batch]: of late, how often the first guess was right
    passes: Tensor  # [batch]
    log_prob: Tensor  # [batch]
    ended: Tensor  # [batch]
    cache: Any


def verify_draft(
    step: Step,
    cache: Any,
    constraints: Constraints,
    draft: Drafter | Tensor,
    length_penalty: float = 1.0,
) -> Verified:
    """A tensor is a draft to `follow`. While guesses keep missing, each step reads just one token,
    which still shows whether the first guess would have been right."""
    drafter = draft if isinstance(draft, Drafter) else follow(draft)

    def check(state: _State, width: Any) -> _State:
        guesses, drafting = drafter.propose(state.drafting, state.tokens, state.position)
        window, start, guesses = (
            ops.arange(width, dtype="int32"),
            state.position[:, None],
            guesses[:, :width],
        )
        inputs = ops.concatenate([state.last, guesses[:, :-1]], axis=1)
        logits, cache = step(inputs, state.cache, state.position)

        # To the rules, each place in the window is a beam that has taken the guesses before it.
        supposed = _append(state.tokens, guesses, start, width)[:, None] + 0 * window[:, None]
        log_probs = constraints.apply(ops.log_softmax(logits), supposed, start + window)
        chosen = backend.argmax(log_probs)

        # Every choice up to the first that departs from the draft, or ends, read the right inputs.
        right = ops.equal(chosen, guesses)
        stops = ~right | ops.equal(chosen, constraints.end_id)
        final = ops.min(ops.where(stops, window, width - 1), axis=1, keepdims=True)
        accepted = (window <= final) & ~state.ended[:, None]
        last, position = backend.gather_rows(chosen, final), state.position + count(accepted)
        ended = state.ended | ops.equal(last[:, 0], constraints.end_id)
        gained = ops.sum(ops.where(accepted, pick(log_probs, chosen), 0.0), axis=1)
        hits = ops.cast(count(right & accepted), "float32")
        return _State(
            position=position,
            tokens=_append(state.tokens, chosen, start, count(accepted)[:, None]),
            last=last,
            drafting=drafting,
            record=ops.minimum(_MEMORY * state.record + (1 - _MEMORY) * hits, 1.0),
            passes=state.passes + ops.cast(~state.ended, "int32"),
            log_prob=state.log_prob + gained,
            ended=ended | (position > constraints.limits),
            cache=cache,
        )

    def advance(state: _State) -> _State:
        record = ops.max(ops.where(state.ended, 0.0, state.record))
        if backend.shapes_can_change(constraints.limits):
            return check(
                state, ops.where(record < _FAIR, 1, ops.where(record < _GOOD, WINDOW // 2, WINDOW))
            )
        return ops.cond(record < _FAIR, lambda: check(state, 1), lambda: check(state, WINDOW))

    tokens, first = constraints.start(1)
    zeros = ops.zeros_like(first[:, 0])
    log_prob = ops.cast(zeros, "float32")
    state = _State(
        zeros,
        tokens[:, 0],
        first,
        drafter.state,
        log_prob + _FAIR + 0.1,
        zeros,
        log_prob,
        zeros > 0,
        cache,
    )
    state = backend.while_loop(lambda state: ~ops.all(state.ended), advance, state)
    scores = normalise(state.log_prob, state.position, length_penalty)
    return Verified(*constraints.hypotheses(state.tokens[:, None], scores[:, None]), state.passes)


def _append(tokens: Tensor, new: Tensor, start: Tensor, number: Tensor) -> Tensor:
    """`tokens[b, start : start + number] = new[b, :number]`."""
    offsets = slot_numbers(tokens) - start
    inside = (offsets >= 0) & (offsets < number)
    places = ops.clip(offsets, 0, ops.shape(new)[1] - 1)
    return ops.where(inside, backend.gather_rows(new, places), tokens)
