"""What the decoders' Keras layers share."""

from collections.abc import Callable
from typing import Any

from zoo import layers
from zoo.backend import Tensor
from zoo.decoders.base import Decoding, Memory
from zoo.decoders.config import ModelConfig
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

    def project(self, memory: Memory) -> list[KeyValue]:
        return [block.cross_attention.project(memory.states) for block in self.blocks]

    def cross_attention(self, run: Callable[[], Any]) -> list[Tensor]:
        return capture(self, run)["cross"]
