"""An encoder and a decoder as one `keras.Model`."""

import dataclasses
from typing import Any, Self

import keras
from keras import ops, tree

from zoo import distribution, layers
from zoo.backend import Tensor
from zoo.errors import ZooError
from zoo.layers.base import register
from zoo.models import ctc
from zoo.models.audio_front_end import AudioFrontEnd
from zoo.models.autoregressive import AutoregressiveDecoder
from zoo.models.config import ModelConfig
from zoo.models.ctc_decoder import CTCDecoder
from zoo.models.encoder import Encoder, TextFrontEnd
from zoo.models.losses import Objective
from zoo.models.parallel import ParallelDecoder
from zoo.validation import check_names

_BLOCKS = {"encoder_block": layers.EncoderBlock, "decoder_block": layers.DecoderBlock}
_DECODERS = {
    "autoregressive": AutoregressiveDecoder,
    "parallel": ParallelDecoder,
    "ctc": CTCDecoder,
}


class UnknownBlockError(ZooError):
    """A saved model names a block that the running program has not registered."""


@register
class Seq2Seq(keras.Model):
    """A Transformer from token ids or audio to token ids.

    It is called on `{"source": ids, "target": ids}`, each `[batch, length]`, where a row is its
    tokens, `config.end_id`, then `config.pad_id`. It returns logits `[batch, length, vocabulary]`
    and adds its own loss, so `fit` needs no labels:

        model = Seq2Seq(ModelConfig.from_size("tiny", vocabulary_size=8000))
        model.compile("adam", label_smoothing=0.1)
        model.fit({"source": source, "target": target})

    An audio source is `(waveforms [batch, samples], lengths [batch])`, at 16 kHz.
    A third input, `"progress"` (`[batch]`, from 0 to 1 over a run), makes a parallel decoder
    glance less as it learns. A fourth, `"weight"` (`[batch]`), scales the loss by its mean.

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
        super().__init__(autocast=False, **kwargs)  # A waveform must keep its precision.
        self.config = config
        self.objective = Objective()
        dtype = self.dtype_policy
        self.embedding = layers.TokenEmbedding(
            config.vocabulary_size,
            config.hidden_dim,
            scale=config.scale_embedding,
            tie_output=config.tie_output,
            scale_output=config.scale_output,
            dtype=dtype,
            name="embedding",
        )
        front_end: keras.layers.Layer
        if config.source == "audio":
            front_end = AudioFrontEnd(config, dtype=dtype)
        else:
            front_end = TextFrontEnd(self.embedding, config.pad_id, dtype=dtype)
        self.encoder = Encoder(config, front_end, encoder_block, dtype=dtype, name="encoder")
        self.decoder: Any = _DECODERS[config.decoder](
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
        blocks = (self.encoder.blocks[0], self.decoder.blocks[0])
        if not all(type(block).__module__.startswith("zoo.") for block in blocks):
            # A user's subclass may hold layers that make their weights only when first called.
            source = ids = ops.full((1, 2), self.config.end_id, "int32")
            if self.config.source == "audio":
                source = (ops.zeros((1, 800)), ops.full((1,), 800, "int32"))
            self.decoder.score(self.encoder(source), ids, 1.0)

    def compile(
        self,
        *args: Any,
        label_smoothing: float = 0.0,
        r_drop: float = 0.0,
        ctc_weight: float = 0.3,
        **kwargs: Any,
    ) -> None:
        """As in Keras, with settings for the model's own loss.

        Args:
            label_smoothing: the share of each label's probability to spread over the vocabulary.
            r_drop: run each batch twice, with different dropout, and add this weight times the
                two predictions' symmetric KL divergence.
            ctc_weight: the share of the loss that comes from the CTC head, if there is one.
        """
        self.objective = Objective(label_smoothing, r_drop, ctc_weight)
        super().compile(*args, **kwargs)

    def call(self, inputs: dict[str, Tensor], training: bool | None = None) -> Tensor:
        source, target = inputs["source"], ops.cast(inputs["target"], "int32")
        batch_size = ops.shape(target)[0]
        progress = _mean_of(inputs, "progress", 0.0)
        objective = dataclasses.replace(self.objective, training=bool(training), progress=progress)
        if objective.paired:
            source, target = tree.map_structure(lambda x: ops.concatenate([x, x]), (source, target))
        loss, logits = distribution.compiled_in_replica(self._loss, objective)(source, target)
        self.add_loss(loss * _mean_of(inputs, "weight", 1.0))
        return logits[:batch_size]

    def _loss(self, objective: Objective, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.encoder(source)
        loss, logits = self.decoder.loss(memory, target, objective)
        if self.config.ctc_head:
            log_probs = ops.log_softmax(self.ctc_head(memory.states))
            labels = self.decoder.without_end(target)
            aligned = ctc.loss(log_probs, memory.mask, labels, self.config.pad_id)
            loss += objective.ctc_weight * (aligned - loss)
        return loss, logits

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self) | self.architecture()

    def architecture(self) -> dict[str, Any]:
        """What `from_config` needs, as JSON values."""
        return {
            "config": dataclasses.asdict(self.config),
            "encoder_block": keras.saving.get_registered_name(type(self.encoder.blocks[0])),
            "decoder_block": keras.saving.get_registered_name(type(self.decoder.blocks[0])),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        check_names(ModelConfig, config["config"])
        blocks = {role: _find_block(config[role], base) for role, base in _BLOCKS.items()}
        arguments: dict[str, Any] = config | blocks | {"config": ModelConfig(**config["config"])}
        return cls(**arguments)

    def get_compile_config(self) -> dict[str, Any]:
        loss = {
            name: getattr(self.objective, name)
            for name in ("label_smoothing", "r_drop", "ctc_weight")
        }
        return super().get_compile_config() | loss if self.compiled else {}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this step for any model with a `compile` of its own.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)


def _mean_of(inputs: dict[str, Tensor], name: str, default: float) -> Tensor:
    return ops.mean(ops.cast(inputs[name], "float32")) if name in inputs else default


def _find_block(name: str, base: type) -> type:
    """Looks only among classes that the running program has registered: it imports nothing."""
    block = keras.saving.get_registered_object(name)
    if not (isinstance(block, type) and issubclass(block, base)):
        raise UnknownBlockError(
            f"the model uses the block {name!r}: decorate that class with "
            "@keras.saving.register_keras_serializable() and import it before loading"
        )
    return block
