"""An encoder and a decoder as one `keras.Model`."""

import dataclasses
from typing import Any, Self

import keras
from keras import ops

from zoo import layers
from zoo.backend import Tensor
from zoo.decoders.config import ModelConfig
from zoo.layers.base import register
from zoo.models.audio_front_end import AudioFrontEnd
from zoo.models.autoregressive import AutoregressiveDecoder
from zoo.models.base import Model, find_block, is_ours
from zoo.models.ctc_decoder import CTCDecoder, NoDecoder
from zoo.models.decoder import Decoder
from zoo.models.encoder import Encoder, TextFrontEnd
from zoo.models.losses import Objective, ctc_loss
from zoo.models.parallel import ParallelDecoder
from zoo.models.waveform_front_end import WaveformFrontEnd
from zoo.validation import check_names

_BLOCKS = {"encoder_block": layers.EncoderBlock, "decoder_block": layers.DecoderBlock}
DECODERS: dict[str, type[Decoder]] = {
    "autoregressive": AutoregressiveDecoder,
    "parallel": ParallelDecoder,
    "ctc": CTCDecoder,
    "none": NoDecoder,
}


@register
class Seq2Seq(Model):
    """A Transformer from token ids or audio to token ids.

    It is called on `{"source": ids, "target": ids}`, each `[batch, length]`, where a row is its
    tokens, `config.end_id`, then `config.pad_id`. It returns logits `[batch, length, vocabulary]`
    and adds its own loss, so `fit` needs no labels:

        model = Seq2Seq(ModelConfig.from_size("tiny", vocabulary_size=8000))
        model.compile("adam", label_smoothing=0.1)
        model.fit({"source": source, "target": target})

    An audio source is `(waveforms [batch, samples], lengths [batch])`, at 16 kHz.
    A parallel decoder glances less as `"progress"` rises: see `Model`.

    Args:
        encoder_block, decoder_block: subclasses of our blocks to use in their place. To be
            saved, they need `keras.saving.register_keras_serializable`.
    """

    def __init__(
        self,
        config: ModelConfig,
        *,
        encoder_block: type[layers.EncoderBlock] = layers.EncoderBlock,
        decoder_block: type[layers.DecoderBlock] = layers.DecoderBlock,
        **kwargs: Any,
    ) -> None:
        super().__init__(config, **kwargs)
        dtype, self._decoder_block = self.dtype_policy, decoder_block
        self.embedding = layers.TokenEmbedding(
            config.vocabulary_size,
            config.hidden_dim,
            scale=config.scale_embedding,
            tie_output=config.tie_output,
            scale_output=config.scale_output,
            output_bias=config.output_bias,
            dtype=dtype,
            name="embedding",
        )
        front_end: keras.layers.Layer
        if config.source == "audio":
            kind = WaveformFrontEnd if config.convolutions else AudioFrontEnd
            front_end = kind(config, dtype=dtype)
        elif size := config.source_vocabulary_size:
            self.source_embedding = layers.TokenEmbedding(
                size, config.hidden_dim, config.scale_embedding, dtype=dtype
            )
            self.source_embedding.build()
            front_end = TextFrontEnd(self.source_embedding, config.pad_id, dtype=dtype)
        else:
            front_end = TextFrontEnd(self.embedding, config.pad_id, dtype=dtype)
        self.encoder = Encoder(config, front_end, encoder_block, dtype=dtype, name="encoder")
        self.decoder: Any = DECODERS[config.decoder](
            config, self.embedding, decoder_block, dtype=dtype, name="decoder"
        )
        if config.ctc_head:
            self.ctc_head = keras.layers.Dense(config.vocabulary_size, dtype="float32")
            self.ctc_head.build((None, None, config.hidden_dim))
        self.build()

    def build(self, input_shape: Any = None) -> None:
        if self.embedding.built:
            return
        for part in (self.embedding, self.encoder, self.decoder):
            part.build()
        blocks = (self.encoder.blocks[0], *self.decoder.blocks[:1])
        if not all(is_ours(type(block)) for block in blocks):
            source = ids = ops.full((1, 2), self.config.end_id, "int32")
            if self.config.source == "audio":
                source = (ops.zeros((1, 800)), ops.full((1,), 800, "int32"))
            self.decoder.score(self.encoder(source), ids, 1.0)

    def _loss(self, objective: Objective, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.encoder(source)
        loss, logits = self.decoder.loss(memory, target, objective)
        if self.config.ctc_head:
            log_probs = ops.log_softmax(self.ctc_head(memory.states))
            labels = self.decoder.without_end(target)
            aligned = ctc_loss(log_probs, memory.mask, labels, self.config.pad_id)
            loss += objective.ctc_weight * (aligned - loss)
        return loss, logits

    def architecture(self) -> dict[str, Any]:
        return {
            "config": dataclasses.asdict(self.config),
            "encoder_block": keras.saving.get_registered_name(type(self.encoder.blocks[0])),
            "decoder_block": keras.saving.get_registered_name(self._decoder_block),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        check_names(ModelConfig, config["config"])
        blocks = {role: find_block(config[role], base) for role, base in _BLOCKS.items()}
        arguments: dict[str, Any] = config | blocks | {"config": ModelConfig(**config["config"])}
        return cls(**arguments)
