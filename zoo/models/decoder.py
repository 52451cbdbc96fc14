"""What the decoders' Keras layers share."""

from collections.abc import Callable
from typing import Any

from keras import ops

from zoo import layers
from zoo._core.backend import Tensor
from zoo.config import ModelConfig
from zoo.decoding.methods.base import Decoding, Memory
from zoo.layers.blocks import Block
from zoo.layers.capture import capture
from zoo.layers.multi_head_attention import KeyValue
from zoo.models.losses import Objective
from zoo.models.stack import Stack


class Decoder(Decoding, Stack):
    """A subclass is also one kind of `Decoding`, and adds its loss."""

    def __init__(
        self,
        config: ModelConfig,
        embedding: layers.TokenEmbedding,
        block: type[Block],
        **kwargs: Any,
    ) -> None:
        super().__init__(
            config, block, config.num_decoder_layers, self.causal, config.max_length, **kwargs
        )
        self.embedding = embedding

    def loss(self, memory: Memory, target: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        """The loss, and the logits that it came from."""
        raise NotImplementedError

    @property
    def feed_forward_takes_mask(self) -> bool:
        return any(block.feed_forward_takes_mask for block in self.blocks)

    def real_inputs(self, tokens: Tensor, memory: Memory) -> Tensor:
        """The padding mask of a target that is shifted right: the slots that predict a token."""
        is_text = ops.not_equal(self.without_end(tokens), self.config.pad_id)
        slots = ops.arange(ops.shape(tokens)[1], dtype="int32")
        # The first slot counts whatever its id, since T5 begins with the padding token.
        last = ops.max(ops.where(is_text, slots, 0), axis=1, keepdims=True)
        return (slots <= last) & ops.any(memory.mask, axis=1, keepdims=True)

    def project(self, memory: Memory) -> list[KeyValue]:
        return [block.cross_attention.project(memory.states) for block in self.blocks]

    def cross_attention(self, run: Callable[[], Any]) -> list[Tensor]:
        return capture(self, run)["cross"]
