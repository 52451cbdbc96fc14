"""The loop of an autoregressive search. It drops finished rows if the engine allows that."""

from collections.abc import Callable
from typing import Any, TypeVar

from zoo._core.ops import Tensor, backend, ops, tree
from zoo.decoding.mask_predict import count
from zoo.decoding.search import Constraints, RowStep, Step

# A named tuple of `position`, then tensors with the batch on axis 0, then `cache`.
State = TypeVar("State", bound=Any)


def run_search(
    step: Step,
    constraints: Constraints,
    state: State,
    advance: Callable[[Step, Constraints, State], State],
    unfinished: Callable[[Constraints, State], Tensor],
) -> State:
    """Calls `advance` until no row is `unfinished`. `advance` must not change a finished row."""

    def run(step: Step, constraints: Constraints, state: State, remaining: Tensor) -> State:
        return backend.while_loop(
            lambda state: count(unfinished(constraints, state)) > remaining,
            lambda state: advance(step, constraints, state),
            state,
        )

    if not (isinstance(step, RowStep) and backend.shapes_can_change(constraints.limits)):
        return run(step, constraints, state, 0)

    def stage(carried: tuple[Tensor, State, Any]) -> tuple[Tensor, State, Any]:
        rows, state, results = carried
        narrowed = constraints.for_rows(rows)
        size = ops.shape(rows)[0]
        # Dropping rows copies the encoder's states and the KV cache, so wait for an eighth to end.
        state = run(step.for_rows(rows), narrowed, state, size * 7 // 8)
        results = tree.map_structure(lambda x, y: _put(x, rows, y), results, state[1:-1])
        kept = backend.true_indices(unfinished(narrowed, state))
        return backend.take_rows(rows, kept), _take(state, kept, size), results

    rows = ops.arange(ops.shape(constraints.limits)[0], dtype="int32")
    *_, results = backend.while_loop(
        lambda carried: ops.shape(carried[0])[0] > 0, stage, (rows, state, state[1:-1])
    )
    return type(state)(state.position, *results, None)


def _take(state: State, kept: Tensor, size: Tensor) -> State:
    """Returns the state, including its KV cache, for the `kept` inputs out of `size`."""

    def take(values: Tensor) -> Tensor:
        paths = ops.shape(values)[0] // size  # A cache has several rows for each input.
        rows = kept[:, None] * paths + ops.arange(paths, dtype="int32")
        return backend.take_rows(values, ops.reshape(rows, (-1,)))

    return type(state)(state.position, *tree.map_structure(take, state[1:]))


def _put(whole: Tensor, rows: Tensor, part: Tensor) -> Tensor:
    """Returns `whole` with `whole[rows] = part`. It uses a gather, which LiteRT supports."""
    size = ops.shape(whole)[0]
    indices = ops.arange(size, dtype="int32")
    replacements = size + ops.arange(ops.shape(rows)[0], dtype="int32")
    sources = ops.max(
        ops.where(ops.equal(indices[:, None], rows), replacements, indices[:, None]), axis=1
    )
    return backend.take_rows(ops.concatenate([whole, part]), sources)
