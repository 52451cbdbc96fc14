"""The decoder that writes from left to right."""

from typing import Any

from keras import ops, tree

from zoo._core import backend
from zoo._core.backend import Tensor
from zoo.decoding.methods.autoregressive import LeftToRight
from zoo.decoding.methods.base import Memory
from zoo.decoding.search import RowStep, Step
from zoo.layers.multi_head_attention import KeyValue
from zoo.models.decoder import Decoder
from zoo.models.losses import Objective


class AutoregressiveDecoder(LeftToRight, Decoder):
    def call(
        self,
        tokens: Tensor,
        memory: Memory,
        cache: list[KeyValue] | None = None,
        cache_index: Tensor | None = None,
        memory_cache: list[KeyValue] | None = None,
        training: bool | None = None,
    ) -> Any:
        """The states after `tokens`; with a cache, `(states, new_cache)`.

        Attention needs no padding mask: padding comes last, where the causal mask hides it. One is
        made only for a feed-forward that takes it.
        """
        if cache is None or memory_cache is None:
            states, bias = self.enter(self.embedding(tokens))
            masks = {"memory_mask": memory.mask}
            if self.feed_forward_takes_mask:
                masks["padding_mask"] = self.real_inputs(tokens, memory)
            for block in self.blocks:
                states = block(states, memory.states, attention_bias=bias, **masks)
            return self.leave(states)

        keys = ops.shape(cache[0][0])[2]
        if backend.shapes_can_change(tokens) and ops.ndim(ops.convert_to_tensor(cache_index)) == 0:
            keys = ops.maximum(keys, cache_index + ops.shape(tokens)[1])
        states, bias = self.enter(self.embedding(tokens), cache_index, keys)
        new_cache = []
        for block, own, projected in zip(self.blocks, cache, memory_cache, strict=True):
            states, own = block(
                states,
                memory.states,
                memory_mask=memory.mask,
                attention_bias=bias,
                cache=own,
                cache_index=cache_index,
                memory_cache=projected,
            )
            new_cache.append(own)
        return self.leave(states), new_cache

    def read(self, tokens: Tensor, memory: Memory) -> Tensor:
        return self(tokens, memory)

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        logits = self.logits(memory, target)
        return objective.token_loss(logits, target, self.scored(target)), logits

    def start(self, memory: Memory, paths: int, length: Tensor) -> tuple[RowStep, list[KeyValue]]:
        whole = memory, self.project(memory)
        to_logits = self.embedding.output_projection()

        def for_rows(rows: Tensor | None) -> Step:
            memory, projected = whole
            if rows is not None:
                memory, projected = tree.map_structure(lambda x: backend.take_rows(x, rows), whole)

            def step(tokens: Tensor, cache: list[KeyValue], index: Tensor) -> tuple[Tensor, Any]:
                states, cache = self(
                    tokens, memory, cache, cache_index=index, memory_cache=projected
                )
                return to_logits(states), cache

            return step

        rows = ops.shape(memory.states)[0] * paths
        cache = [block.self_attention.empty_cache(rows, length) for block in self.blocks]
        return RowStep(for_rows), cache
