"""The teacher-forced forward and gradient passes behind an explanation. Decoding uses none."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from zoo._core import backend
from zoo._core.backend import Tensor
from zoo.decoding.program import Row
from zoo.decoding.search import label_log_probs
from zoo.inference.pipeline import Pipeline
from zoo.layers.capture import capture

_POSITIONS_IN_A_BATCH = 2048


class Case(NamedTuple):
    """The tensors of one input and its output. Units are source tokens, or stretches of audio."""

    states: np.ndarray  # [positions, width], from the front end
    baseline: np.ndarray  # `states` with every unit removed
    unit_of: np.ndarray  # [positions]: the unit that each position belongs to
    removable: np.ndarray  # [units]: False for a prefix, the end token, and padding silence
    target: np.ndarray  # the ids that the decoder is teacher-forced with
    slots: np.ndarray  # [tokens]: the decoder position whose logits predict each token
    tokens: np.ndarray  # [tokens]

    def without(self, removed: np.ndarray) -> np.ndarray:
        """Returns the states, with the baseline in place of the units that `removed` marks."""
        return np.where(removed[self.unit_of, None], self.baseline, self.states)


class Passes:
    """Keeps one model's compiled functions."""

    def __init__(self, loaded: Pipeline) -> None:
        self.model = model = loaded.engine.programs.models[0]
        self._processor = loaded.stored.processor

        def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
            return backend.compile_function(function, model.variables, xla=False)

        self._front_end = compiled(lambda source: model.encoder.front_end(source))
        self.look = compiled(self._look)
        self._score = compiled(self._log_probs)
        self._differentiate = compiled(self._gradients)

    def source(self, row: Row) -> Any:
        """Returns the row as the encoder's input, in a batch of one."""
        specs = self._processor.inputs.items()
        return self._processor.source({x: np.array([row[x]], spec.dtype) for x, spec in specs})

    def states(self, row: Row) -> np.ndarray:
        """Returns the front end's output for the row, `[positions, width]`."""
        return self._front_end(self.source(row))[0][0]

    def log_probs(self, case: Case, variant: Callable[[int], np.ndarray], count: int) -> np.ndarray:
        """Returns `[count, tokens]` log-probabilities, with `variant(i)` as row i's states."""
        return np.concatenate(
            [self._score(self._inputs(case, variant, rows)) for rows in _batches(case, count)]
        )

    def gradients(
        self, case: Case, token: int, variant: Callable[[int], np.ndarray], count: int
    ) -> Iterator[tuple[float, np.ndarray]]:
        """Yields one token's log-probability and gradient `[positions, width]` for each variant."""
        one_token = case._replace(slots=case.slots[[token]], tokens=case.tokens[[token]])
        for rows in _batches(case, count):
            log_probs, gradients = self._differentiate(self._inputs(one_token, variant, rows))
            yield from zip(log_probs[:, 0].tolist(), gradients, strict=True)

    def _inputs(self, case: Case, variant: Callable[[int], np.ndarray], rows: range) -> Any:
        return {
            "states": np.stack([variant(row) for row in rows]).astype("float32"),
            "target": np.tile(case.target, (len(rows), 1)),
            "slots": case.slots.astype("int32"),
            "tokens": case.tokens,
        }

    def _memory(self, states: Tensor) -> Any:
        states = ops.reshape(states, (*ops.shape(states)[:2], self.model.encoder.input_dim))
        return self.model.encoder.from_front_end(states, ops.ones_like(states[..., 0], "bool"))

    def _look(self, states: Tensor, target: Tensor) -> tuple[dict[str, list[Tensor]], Tensor]:
        """Returns every block's attention, and a mask of the slots that predict target tokens."""
        decoder, memories = self.model.decoder, []

        def run() -> None:
            memories.append(self._memory(states))
            decoder.logits(memories[0], target)

        attention = capture(self.model, run)
        return decoder.split_attention(attention, memories[0]), decoder.writes(memories[0], target)

    def _logits(self, states: Tensor, target: Tensor) -> Tensor:
        return self.model.decoder.logits(self._memory(states), target)

    def _log_probs(self, inputs: dict[str, Tensor]) -> Tensor:
        logits = ops.take(self._logits(inputs["states"], inputs["target"]), inputs["slots"], axis=1)
        return label_log_probs(ops.log_softmax(logits), inputs["tokens"][None])

    def _gradients(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        return backend.with_gradient(
            lambda x: self._log_probs(inputs | {"states": x}), inputs["states"]
        )


def _batches(case: Case, count: int) -> list[range]:
    size = max(_POSITIONS_IN_A_BATCH // (len(case.states) + len(case.target)), 1)
    return [range(start, min(start + size, count)) for start in range(0, count, size)]
