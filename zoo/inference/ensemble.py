"""An ensemble: several networks as one, whose distribution of the next token is the mean of theirs.

It has a step function like any other decoder, so every search, rule and engine runs it unchanged.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from zoo._core.ops import Tensor, ops
from zoo.decoding.methods.autoregressive import Autoregressive
from zoo.decoding.methods.base import Memory
from zoo.decoding.network import Network
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import Constraints, RowStep, Step


class Ensemble:
    """Stands in for a `Network` in a search. Its `members` are autoregressive, and share their
    token ids. The first member's config sets the limits."""

    def __init__(self, members: Sequence[Network]) -> None:
        self.config = members[0].config
        self.decoder = _EnsembleDecoder([member.decoder for member in members])
        self._members = members

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._members,)

    def encoder(self, source: Tensor) -> Memory:
        """Returns a `Memory` whose `states` are a list, with each member's own."""
        memories = [member.encoder(source) for member in self._members]
        return Memory([memory.states for memory in memories], memories[0].mask)


class _EnsembleDecoder(Autoregressive):
    """Its KV cache is a list of its members' caches, which a search reorders together."""

    def __init__(self, decoders: Sequence[Autoregressive]) -> None:
        self.config = decoders[0].config
        self._decoders = decoders

    def start(self, memory: Memory, paths: int, length: Tensor) -> tuple[RowStep, Any]:
        started = [decoder.start(own, paths, length) for decoder, own in self._members(memory)]

        def for_rows(rows: Tensor | None) -> Step:
            steps = [own_step.for_rows(rows) for own_step, _ in started]

            def step(tokens: Tensor, caches: Any, index: Tensor) -> tuple[Tensor, Any]:
                results = [
                    own_step(tokens, cache, index)
                    for own_step, cache in zip(steps, caches, strict=True)
                ]
                return _mixed([logits for logits, _ in results]), [cache for _, cache in results]

            return step

        return RowStep(for_rows), [cache for _, cache in started]

    def logits(self, memory: Memory, target: Tensor) -> Tensor:
        return _mixed([decoder.logits(own, target) for decoder, own in self._members(memory)])

    def constraints(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest
    ) -> Constraints:
        first, own = next(self._members(memory))
        return first.constraints(own, options, request)

    def _members(self, memory: Memory) -> Iterator[tuple[Autoregressive, Memory]]:
        for decoder, states in zip(self._decoders, memory.states, strict=True):
            yield decoder, Memory(states, memory.mask)


def _mixed(logits: Sequence[Tensor]) -> Tensor:
    """Returns logits whose softmax is the mean of the softmaxes of the members' `logits`."""
    return ops.logsumexp(ops.stack([ops.log_softmax(own) for own in logits]), axis=0)
