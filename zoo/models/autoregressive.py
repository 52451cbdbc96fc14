"""The networks of the autoregressive decoders: with an encoder, or as a language model."""

from typing import Any

import keras
from keras import ops, tree

from zoo._core import backend
from zoo._core.backend import Shape, Tensor
from zoo.decoding.methods.autoregressive import Autoregressive
from zoo.decoding.methods.base import Memory
from zoo.decoding.methods.language_model import LanguageModel, _Source
from zoo.decoding.search import RowStep, Step
from zoo.layers.multi_head_attention import KeyValue
from zoo.models.losses import Objective
from zoo.models.stack import Decoder


class AutoregressiveDecoder(Autoregressive, Decoder):
    def call(
        self,
        tokens: Tensor,
        memory: Memory,
        cache: list[KeyValue] | None = None,
        cache_index: Tensor | None = None,
        memory_cache: list[KeyValue] | None = None,
        training: bool | None = None,
    ) -> Any:
        """Returns the states for `tokens`, or with a KV cache `(states, new_cache)`.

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
        for block, layer_cache, projected in zip(self.blocks, cache, memory_cache, strict=True):
            states, layer_cache = block(
                states,
                memory.states,
                memory_mask=memory.mask,
                attention_bias=bias,
                cache=layer_cache,
                cache_index=cache_index,
                memory_cache=projected,
            )
            new_cache.append(layer_cache)
        return self.leave(states), new_cache

    def read(self, tokens: Tensor, memory: Memory) -> Tensor:
        return self(tokens, memory)

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        logits = self.logits(memory, target)
        return objective.token_loss(logits, target, self.scored(target)), logits

    def start(self, memory: Memory, paths: int, length: Tensor) -> tuple[RowStep, list[KeyValue]]:
        all_rows = memory, self.project(memory)
        to_logits = self.embedding.output_projection()

        def for_rows(rows: Tensor | None) -> Step:
            memory, projected = all_rows
            if rows is not None:
                memory, projected = tree.map_structure(
                    lambda x: backend.take_rows(x, rows), all_rows
                )

            def step(tokens: Tensor, cache: list[KeyValue], index: Tensor) -> tuple[Tensor, Any]:
                states, cache = self(
                    tokens, memory, cache, cache_index=index, memory_cache=projected
                )
                return to_logits(states), cache

            return step

        rows = ops.shape(memory.states)[0] * paths
        cache = [block.self_attention.empty_cache(rows, length) for block in self.blocks]
        return RowStep(for_rows), cache


class NoEncoder(keras.layers.Layer):
    """A language model's stand-in for an encoder, which passes the embedded prompt through."""

    blocks = ()

    def __init__(self, front_end: keras.layers.Layer, width: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.front_end = front_end
        self.input_dim = width

    def build(self, input_shape: Shape | None = None) -> None:
        self.front_end.build(input_shape)

    def call(self, source: Tensor) -> Memory:
        return Memory(*self.front_end(source))

    def from_front_end(self, states: Tensor, mask: Tensor) -> Memory:
        return Memory(states, mask)


class LanguageModelDecoder(LanguageModel, Decoder):
    def call(
        self,
        states: Tensor,
        first: Tensor,
        cache: list[KeyValue] | None = None,
        slot: Tensor = 0,
        training: bool | None = None,
        padding_mask: Tensor | None = None,
    ) -> tuple[Tensor, Any]:
        keys = ops.shape(states)[1]
        if cache is not None:
            room = ops.shape(cache[0][0])[2]
            grows = backend.shapes_can_change(states) and ops.ndim(ops.convert_to_tensor(slot)) == 0
            keys = ops.maximum(room, slot + keys) if grows else room
        # Prompts are padded on the left, up to the slot `first`, which has position 0.
        real = ops.arange(keys, dtype="int32") >= first[:, None]
        start = slot - first
        if padding_mask is not None:
            real &= padding_mask
        states, _ = self.enter(states, start)
        new_cache = []
        for number, block in enumerate(self.blocks):
            if cache is None:
                states = block(states, padding_mask=real, start=start)
            else:
                states, layer_cache = block(
                    states, padding_mask=real, start=start, cache=cache[number], cache_index=slot
                )
                new_cache.append(layer_cache)
        return self.leave(states), new_cache

    def read(self, tokens: Tensor, memory: Memory) -> Tensor:
        if not self.feed_forward_takes_mask:
            return super().read(tokens, memory)
        # The causal mask hides the target's padding from attention, but not from a feed-forward.
        source = _Source.of(memory)
        states = ops.concatenate([source.states, self.embedding(tokens)[:, 1:]], axis=1)
        real = [ops.ones_like(memory.mask), self.real_inputs(tokens, memory)[:, 1:]]
        states, _ = self(states, source.first, padding_mask=ops.concatenate(real, axis=1))
        return states[:, source.last_slot :]

    def read_with_cache(
        self, states: Tensor, first: Tensor, cache: Any, slot: Tensor
    ) -> tuple[Tensor, Any]:
        return self(states, first, cache, slot=slot)

    def empty_cache(self, rows: Tensor, length: Tensor) -> list[KeyValue]:
        return [block.self_attention.empty_cache(rows, length) for block in self.blocks]

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        logits = self.logits(memory, target)
        return objective.token_loss(logits, target, self.scored(target)), logits
