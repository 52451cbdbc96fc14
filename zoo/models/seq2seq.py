"""An encoder and a decoder as one `keras.Model`."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from zoo import layers
from zoo._core.backend import Shape, Tensor
from zoo._core.errors import ZooError
from zoo.config import Design, ModelConfig
from zoo.decoding.search import Hypotheses, Rule
from zoo.layers.base import register
from zoo.layers.blocks import Block
from zoo.models.autoregressive import AutoregressiveDecoder, LanguageModelDecoder, NoEncoder
from zoo.models.base import Model, find_block, is_builtin_block
from zoo.models.encoder import Encoder, TextFrontEnd
from zoo.models.front_ends import AudioFrontEnd, FeatureFrontEnd, WaveformFrontEnd
from zoo.models.generate import Generator
from zoo.models.losses import Objective, ctc_loss
from zoo.models.non_autoregressive import CTCDecoder, LengthPredictingDecoder, NoDecoder
from zoo.models.stack import Decoder
from zoo.models.weights import add_adapters, assign_weights, named_weights, plain_weights

_PARTS = {
    "encoder_block": layers.EncoderBlock,
    "decoder_block": Block,
    "front_end": FeatureFrontEnd,
}
DECODERS: dict[str, type[Decoder]] = {
    "autoregressive": AutoregressiveDecoder,
    "parallel": LengthPredictingDecoder,
    "ctc": CTCDecoder,
    "none": NoDecoder,
    "language_model": LanguageModelDecoder,
}


@register
class Seq2Seq(Model):
    """A Transformer from token ids, audio or any series of vectors to token ids.

    Its `inputs` are `{"source": ids, "target": ids}`, each `[batch, length]`, where a row is its
    tokens, `config.end_id`, then `config.pad_id`. It returns logits `[batch, length, vocabulary]`
    and adds its own loss, so `fit` needs no labels.

    An audio source is `(waveforms [batch, samples], lengths [batch])`, at 16 kHz; one of features
    is `(values [batch, steps, num_features], lengths [batch])`.
    Non-autoregressive training reveals fewer target tokens as `"progress"` rises: see `Model`.

    Args:
        config: the architecture.
        front_end: for `source="features"`, a subclass of `FeatureFrontEnd` to use in its place.
        encoder_block, decoder_block: subclasses of our blocks to use in their place. To be
            saved, they need `keras.saving.register_keras_serializable`.

    Example:
        >>> import numpy as np
        >>> from zoo import models
        >>> model = models.Seq2Seq(models.ModelConfig.from_size("tiny", vocabulary_size=40))
        >>> batch = {"source": np.array([[5, 6, 7, 2]]), "target": np.array([[8, 9, 2]])}
        >>> model.compile("adam", label_smoothing=0.1)
        >>> history = model.fit(batch, epochs=10, verbose=0)
        >>> found = model.generate(batch["source"], beam_size=2)
        >>> best = found.tokens[0, 0, : found.lengths[0, 0]]
    """

    def __init__(
        self,
        config: ModelConfig,
        *,
        encoder_block: type[layers.EncoderBlock] = layers.EncoderBlock,
        decoder_block: type[Block] = layers.DecoderBlock,
        front_end: type[FeatureFrontEnd] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(config, **kwargs)
        if config.is_language_model and decoder_block is layers.DecoderBlock:
            decoder_block = layers.DecoderOnlyBlock
        base = layers.DecoderOnlyBlock if config.is_language_model else layers.DecoderBlock
        if not issubclass(decoder_block, base):
            raise ZooError(f"this model's decoder_block must be a subclass of {base.__name__}")
        dtype = self.dtype_policy
        self._blocks = (encoder_block, decoder_block)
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
        reader: keras.layers.Layer
        if config.source == "features":
            reader = (front_end or FeatureFrontEnd)(config, dtype=dtype)
        elif front_end:
            raise ZooError('a front end of your own needs a config with source="features"')
        elif config.source == "audio":
            kind = WaveformFrontEnd if config.convolutions else AudioFrontEnd
            reader = kind(config, dtype=dtype)
        elif size := config.source_vocabulary_size:
            self.source_embedding = layers.TokenEmbedding(
                size, config.hidden_dim, config.scale_embedding, dtype=dtype
            )
            self.source_embedding.build()
            reader = TextFrontEnd(self.source_embedding, config.pad_id, dtype=dtype)
        else:
            reader = TextFrontEnd(self.embedding, config.pad_id, dtype=dtype)
        self.encoder: Any = (
            NoEncoder(reader, config.hidden_dim, dtype=dtype, name="encoder")
            if config.is_language_model
            else Encoder(config, reader, encoder_block, dtype=dtype, name="encoder")
        )
        self.decoder: Any = DECODERS[config.decoder](
            config, self.embedding, decoder_block, dtype=dtype, name="decoder"
        )
        if config.ctc_head:
            self.ctc_head = keras.layers.Dense(config.vocabulary_size, dtype="float32")
            self.ctc_head.build((None, None, config.hidden_dim))
        self.build()
        self._generator = Generator(self)

    def build(self, input_shape: Shape | None = None) -> None:
        if self.embedding.built:
            return
        for part in (self.embedding, self.encoder, self.decoder):
            part.build()
        blocks = (*self.encoder.blocks[:1], *self.decoder.blocks[:1])
        has_features = self.config.source == "features"
        if has_features or not all(is_builtin_block(type(block)) for block in blocks):
            # A user's layers may create their weights only when first called.
            source = ids = ops.full((1, 2), self.config.end_id, "int32")
            if self.config.source == "audio":
                source = (ops.zeros((1, 800)), ops.full((1,), 800, "int32"))
            elif has_features:
                steps = min(self.config.max_length, 64)
                source = ops.zeros((1, steps, self.config.num_features)), ops.full((1,), steps)
            self.decoder.score(self.encoder(source), ids, 1.0)

    def generate(
        self, source: Any, *, prefix: Any = None, rules: Sequence[Rule] = (), **options: Any
    ) -> Hypotheses:
        """Searches for each row's best outputs. It compiles once for each set of options and rules.

        Args:
            source: a batch, as for a call.
            prefix: `[batch, n]` tokens that each output must start with, padded with -1.
            rules: logit filters from `zoo.decoding`, or your own.
            **options: the fields of `DecodingOptions`. By default it searches greedily.

        Returns:
            NumPy arrays, of which `tokens[row, 0, : lengths[row, 0]]` is a row's best output.
        """
        return self._generator(source, prefix, tuple(rules), options)

    def with_config(self, **changes: Any) -> Self:
        """Returns a model with the same weights, and these `changes` to its config.

        A larger `vocabulary_size` gives each new token a random row that is like the old ones.
        """
        if all(getattr(self.config, name) == value for name, value in changes.items()):
            return self
        architecture = self.architecture()
        architecture["config"] |= changes
        changed = self.from_config(architecture)
        arrays = dict(plain_weights(self))
        added = changed.config.vocabulary_size - self.config.vocabulary_size
        random = np.random.default_rng(0)
        for name, table in arrays.items():
            if added > 0 and name.startswith(("embedding.", "ctc_head.")):
                has_token_columns = name == "ctc_head.kernel"
                old = table.T if has_token_columns else table
                new = random.normal(old.mean(0), old.std(0), (added, *old.shape[1:]))
                rows = np.concatenate([old, new], dtype=table.dtype)
                arrays[name] = rows.T if has_token_columns else rows
        assign_weights(changed, arrays)
        return changed

    def enable_lora(self, rank: int, tables: bool = False) -> None:
        """Freezes the weights, and adds adapters to each attention's queries and values.

        Args:
            rank: the rank of each adapter's update.
            tables: keep the embedding tables trainable, as new tokens need.
        """
        add_adapters(self, rank)
        for name, weight in named_weights(self).items():
            if tables and name.startswith(("embedding.", "ctc_head.")):
                weight.trainable = True

    def _predicted(self, target: Tensor) -> tuple[Tensor, Tensor]:
        if not self.decoder.has_slot_per_token:
            raise ZooError(f"{self.decoder.description} has no logits for each token to measure")
        return ops.maximum(target, 0), self.decoder.scored(target)

    def _id_limits(self) -> dict[str, int]:
        config = self.config
        if config.source != "text":
            return {"target": config.vocabulary_size}
        source_size = config.source_vocabulary_size or config.vocabulary_size
        return {"source": source_size, "target": config.vocabulary_size}

    def _num_classes(self) -> int:
        if not self.decoder.has_slot_per_token:
            raise ZooError(
                f"{self.decoder.description} learns by CTC, and has no token loss to replace; "
                "leave `loss` out"
            )
        return self.config.vocabulary_size

    def _loss(self, objective: Objective, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.encoder(source)
        loss, logits = self.decoder.loss(memory, target, objective)
        if self.config.ctc_head:
            log_probs = ops.log_softmax(self.ctc_head(memory.states))
            labels = self.decoder.without_end(target)
            ctc_head_loss = ctc_loss(
                log_probs, memory.mask, labels, self.config.pad_id, objective.weights
            )
            loss += objective.ctc_weight * (ctc_head_loss - loss)
        return loss, logits

    def architecture(self) -> dict[str, Any]:
        kinds: list[type] = [*self._blocks]
        if self.config.source == "features":
            kinds.append(type(self.encoder.front_end))
        return Design(self.config, *map(keras.saving.get_registered_name, kinds)).architecture()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        model_config = ModelConfig.from_stored(config["config"])
        blocks = {x: find_block(config[x], base) for x, base in _PARTS.items() if x in config}
        arguments: dict[str, Any] = config | blocks | {"config": model_config}
        return cls(**arguments)
