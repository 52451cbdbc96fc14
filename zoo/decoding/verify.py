"""Speculative decoding: verifies several draft tokens in each step, with greedy search's output."""

from collections.abc import Callable
from typing import Any, NamedTuple

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.mask_predict import count, slot_numbers
from zoo.decoding.search import Constraints, Step, normalise, pick

# The most tokens that a step reads: the last accepted token, then the draft's. The KV cache needs
# this many spare slots, because a step writes them all before it knows which are right.
WINDOW = 8
_LONGEST_MATCH = 4
_DECAY = 0.75  # of the moving average of accepted guesses, at each pass
_FAIR, _GOOD = 0.4, 0.65  # the averages at which a step reads half of the window, and all of it


class Drafter(NamedTuple):
    """A source of draft tokens. `propose(state, tokens [batch, length], position [batch])` sees
    each row's `position` accepted tokens, and returns `[batch, WINDOW]` guesses and a new state."""

    propose: Callable[[Any, Tensor, Tensor], tuple[Tensor, Any]]
    state: Any


class Verified(NamedTuple):
    """The fields of `Hypotheses`, and the number of decoder `passes` `[batch]` for each row."""

    tokens: Tensor
    lengths: Tensor
    scores: Tensor
    at_limit: Tensor
    passes: Tensor


def follow(draft: Tensor) -> Drafter:
    """Returns a drafter that proposes what follows the longest match of the last accepted tokens in
    `draft` `[batch, any length]`. A tie goes to the match nearest to the previous proposal."""
    size = ops.shape(draft)[1]
    earlier = ops.pad(draft, [[0, 0], [_LONGEST_MATCH, 0]], constant_values=-1)

    def propose(shift: Tensor, tokens: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        position = position[:, None]  # `shift` is the last proposal's offset from its position.
        matches = draft >= 0
        merit = -ops.abs(slot_numbers(draft) - position - shift)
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
    hit_rate: Tensor  # [batch]: the moving average of accepted guesses, capped at 1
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
    """Runs greedy search, checking the guesses of `draft`: a drafter, or tokens to `follow`. While
    guesses keep missing, a step reads one token, which still tests the first guess."""
    drafter = draft if isinstance(draft, Drafter) else follow(draft)

    def check(state: _State, width: Tensor | int) -> _State:
        guesses, drafting = drafter.propose(state.drafting, state.tokens, state.position)
        window = ops.arange(width, dtype="int32")
        start = state.position[:, None]
        guesses = guesses[:, :width]
        inputs = ops.concatenate([state.last, guesses[:, :-1]], axis=1)
        logits, cache = step(inputs, state.cache, state.position)

        # The rules see each window position as a beam that has accepted the guesses before it.
        supposed = _append(state.tokens, guesses, start, width)[:, None] + 0 * window[:, None]
        log_probs = constraints.apply(ops.log_softmax(logits), supposed, start + window)
        chosen = backend.argmax(log_probs)

        # Choices are valid up to and including the first that differs from the draft or ends.
        right = ops.equal(chosen, guesses)
        stops = ~right | ops.equal(chosen, constraints.end_id)
        final = ops.min(ops.where(stops, window, width - 1), axis=1, keepdims=True)
        accepted = (window <= final) & ~state.ended[:, None]
        last = backend.gather_rows(chosen, final)
        position = state.position + count(accepted)
        ended = state.ended | ops.equal(last[:, 0], constraints.end_id)
        gained = ops.sum(ops.where(accepted, pick(log_probs, chosen), 0.0), axis=1)
        hits = ops.cast(count(right & accepted), "float32")
        return _State(
            position=position,
            tokens=_append(state.tokens, chosen, start, count(accepted)[:, None]),
            last=last,
            drafting=drafting,
            hit_rate=ops.minimum(_DECAY * state.hit_rate + (1 - _DECAY) * hits, 1.0),
            passes=state.passes + ops.cast(~state.ended, "int32"),
            log_prob=state.log_prob + gained,
            ended=ended | (position > constraints.limits),
            cache=cache,
        )

    def advance(state: _State) -> _State:
        hit_rate = ops.max(ops.where(state.ended, 0.0, state.hit_rate))
        if backend.shapes_can_change(constraints.limits):
            width = ops.where(hit_rate < _FAIR, 1, ops.where(hit_rate < _GOOD, WINDOW // 2, WINDOW))
            return check(state, width)
        return ops.cond(hit_rate < _FAIR, lambda: check(state, 1), lambda: check(state, WINDOW))

    tokens, first = constraints.start(1)
    zeros = ops.zeros_like(first[:, 0])
    log_prob = ops.cast(zeros, "float32")
    state = _State(
        position=zeros,
        tokens=tokens[:, 0],
        last=first,
        drafting=drafter.state,
        hit_rate=log_prob + _FAIR + 0.1,
        passes=zeros,
        log_prob=log_prob,
        ended=zeros > 0,
        cache=cache,
    )
    state = backend.while_loop(lambda state: ~ops.all(state.ended), advance, state)
    scores = normalise(state.log_prob, state.position, length_penalty)
    return Verified(*constraints.hypotheses(state.tokens[:, None], scores[:, None]), state.passes)


def _append(tokens: Tensor, new: Tensor, start: Tensor, number: Tensor) -> Tensor:
    """Returns `tokens` with `tokens[b, start : start + number] = new[b, :number]`."""
    offsets = slot_numbers(tokens) - start
    inside = (offsets >= 0) & (offsets < number)
    places = ops.clip(offsets, 0, ops.shape(new)[1] - 1)
    return ops.where(inside, backend.gather_rows(new, places), tokens)
