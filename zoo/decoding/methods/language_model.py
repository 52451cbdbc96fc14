"""Decoding with a decoder-only language model, which continues its source."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.beam import reorder_kv_cache
from zoo.decoding.methods.autoregressive import Autoregressive
from zoo.decoding.methods.base import Memory
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import Constraints, RowStep, Step


class LanguageModel(Autoregressive):
    """A decoder-only model. Its `Memory` holds the source's embeddings, which start its sequence.

    Sources are left-padded, so that every row's output starts in the same slot. The source's last
    token takes the place of the begin token.
    """

    description = "a language model"
    takes = ("prefix", "rules", "scorers", "drafter")
    misfit = "too many tokens in the source and the target together"

    def fits(self, source: Sequence[int], target: Sequence[int]) -> bool:
        return len(source) + len(target) - 1 <= self.config.max_length

    def default_options(self) -> DecodingOptions:
        return DecodingOptions()

    def read_with_cache(
        self, states: Tensor, first: Tensor, cache: Any, slot: Tensor
    ) -> tuple[Tensor, Any]:
        """Runs the blocks on `states`, which start at `slot`. Returns the outputs and the updated
        KV cache, if `cache` is given. `first` `[batch]` is each row's first unpadded slot."""
        raise NotImplementedError

    def empty_cache(self, rows: Tensor, length: Tensor) -> Any:
        raise NotImplementedError

    def read(self, tokens: Tensor, memory: Memory) -> Tensor:
        source = _Source.of(memory)
        states = ops.concatenate([source.states, self.embedding(tokens)[:, 1:]], axis=1)
        return self.read_with_cache(states, source.first, None, 0)[0][:, source.last_slot :]

    def start(self, memory: Memory, paths: int, length: Tensor) -> tuple[RowStep, Any]:
        source = _Source.of(memory)
        to_logits = self.embedding.output_projection()
        batch_size, width = ops.shape(memory.mask)
        cache = self.empty_cache(batch_size, width + length)
        _, cache = self.read_with_cache(
            source.states, source.first, cache, 0
        )  # Prefill the KV cache.
        if paths > 1:
            copies = ops.repeat(ops.arange(batch_size, dtype="int32"), paths)
            cache = reorder_kv_cache(cache, copies)

        def for_rows(rows: Tensor | None) -> Step:
            kept = ops.arange(batch_size, dtype="int32") if rows is None else rows
            first, last = (
                backend.take_rows(x, ops.repeat(kept, paths))
                for x in (source.first, source.states[:, -1:])
            )

            def step(tokens: Tensor, cache: Any, index: Tensor) -> tuple[Tensor, Any]:
                places = ops.reshape(index, (-1, 1)) + ops.arange(
                    ops.shape(tokens)[1], dtype="int32"
                )
                states = ops.where(ops.equal(places, 0)[..., None], last, self.embedding(tokens))
                states, cache = self.read_with_cache(states, first, cache, index + source.last_slot)
                return to_logits(states), cache

            return step

        return RowStep(for_rows), cache

    def never_written(self) -> list[int]:
        return sorted({self.config.pad_id} - {self.config.end_id})

    def constraints(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest
    ) -> Constraints:
        usual = super().constraints(memory, options, request)
        room = self.config.max_length - memory.lengths
        return dataclasses.replace(usual, limits=ops.minimum(usual.limits, room))

    def split_attention(
        self, attention: dict[str, list[Tensor]], memory: Memory
    ) -> dict[str, list[Tensor]]:
        """Splits the self-attention into the parts that an encoder-decoder model would have."""
        whole, size = attention["decoder"], ops.shape(memory.mask)[1]
        margins = [[0, 0], [0, 0], [0, 0], [1, 0]]  # for the begin token, which is not an input
        return {
            "encoder": [x[:, :, :size, :size] for x in whole],
            "cross": [x[:, :, size - 1 :, :size] for x in whole],
            "decoder": [ops.pad(x[:, :, size - 1 :, size:], margins) for x in whole],
        }


class _Source(NamedTuple):
    states: Tensor  # [batch, width, hidden_dim], with the padding first
    first: Tensor  # [batch]
    last_slot: Tensor

    @classmethod
    def of(cls, memory: Memory) -> "_Source":
        width = ops.shape(memory.mask)[1]
        first = width - memory.lengths
        places = ops.maximum(ops.arange(width, dtype="int32") - first[:, None], 0)
        return cls(backend.gather_rows(memory.states, places), first, width - 1)
