"""The loop of a left-to-right search, which sheds finished rows where the engine allows it."""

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
    """Advances until no row is `unfinished`. A further step must not change a finished row."""

    def run(step: Step, constraints: Constraints, state: State, leave: Tensor) -> State:
        return backend.while_loop(
            lambda state: count(unfinished(constraints, state)) > leave,
            lambda state: advance(step, constraints, state),
            state,
        )

    if not (isinstance(step, RowStep) and backend.shapes_can_change(constraints.limits)):
        return run(step, constraints, state, 0)

    def stage(carried: tuple[Tensor, State, Any]) -> tuple[Tensor, State, Any]:
        rows, state, results = carried
        own, size = constraints.for_rows(rows), ops.shape(rows)[0]
        # Shedding copies the memory and the cache, so it waits for an eighth of the rows.
        state = run(step.for_rows(rows), own, state, size * 7 // 8)
        results = tree.map_structure(lambda x, y: _put(x, rows, y), results, state[1:-1])
        kept = backend.true_indices(unfinished(own, state))
        return backend.take_rows(rows, kept), _take(state, kept, size), results

    rows = ops.arange(ops.shape(constraints.limits)[0], dtype="int32")
    *_, results = backend.while_loop(
        lambda carried: ops.shape(carried[0])[0] > 0, stage, (rows, state, state[1:-1])
    )
    return type(state)(state.position, *results, None)


def _take(state: State, kept: Tensor, size: Tensor) -> State:
    def take(values: Tensor) -> Tensor:
        paths = ops.shape(values)[0] // size  # A cache has several rows for each input.
        rows = kept[:, None] * paths + ops.arange(paths, dtype="int32")
        return backend.take_rows(values, ops.reshape(rows, (-1,)))

    return type(state)(state.position, *tree.map_structure(take, state[1:]))


def _put(whole: Tensor, rows: Tensor, part: Tensor) -> Tensor:
    """`whole[rows] = part`, as a gather, which LiteRT has."""
    size = ops.shape(whole)[0]
    own = ops.arange(size, dtype="int32")
    replacements = size + ops.arange(ops.shape(rows)[0], dtype="int32")
    sources = ops.max(ops.where(ops.equal(own[:, None], rows), replacements, own[:, None]), axis=1)
    return backend.take_rows(ops.concatenate([whole, part]), sources)
