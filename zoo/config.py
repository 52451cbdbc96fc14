"""The architectures of our models, as plain values. A model family is one choice of them."""

from dataclasses import MISSING, asdict, dataclass
from typing import Any, ClassVar, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.positions import SINUSOIDS
from zoo._core.spectrogram import HOP, SAMPLE_RATE
from zoo._core.validation import bounded, check_fields, check_names, one_of

MAX_BEAMS = 64
_PAPER = {"num_encoder_layers": 6, "num_decoder_layers": 6, "norm_first": False}
SIZES: dict[str, dict[str, Any]] = {
    "tiny": {"hidden_dim": 128, "intermediate_dim": 256, "dropout": 0.2},
    "small": {"hidden_dim": 256, "intermediate_dim": 512, "dropout": 0.3},
    "base": {"hidden_dim": 512, "intermediate_dim": 2048, "num_heads": 8, **_PAPER},
    "big": {
        "hidden_dim": 1024,
        "intermediate_dim": 4096,
        "num_heads": 16,
        "dropout": 0.3,
        **_PAPER,
    },
}

_ENCODER_BLOCK, _DECODER_BLOCK = "zoo>EncoderBlock", "zoo>DecoderBlock"
_BLOCK_OPTIONS = (
    "num_heads",
    "intermediate_dim",
    "head_dim",
    "score",
    "activation",
    "gated",
    "use_bias",
    "dropout",
    "attention_dropout",
    "norm",
    "norm_first",
    "norm_epsilon",
)


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Everything needed to build a `Seq2Seq`.

    Attributes:
        vocabulary_size, hidden_dim: the shape of the embedding table.
        num_encoder_layers, num_decoder_layers: how many blocks.
        num_heads, head_dim, intermediate_dim, score, activation, gated, use_bias, norm, norm_first,
            norm_epsilon, dropout, attention_dropout: passed to each block.
        scale_embedding, tie_output, scale_output, output_bias: passed to `TokenEmbedding`.
        relative_buckets, relative_max_distance: passed to `RelativePositionBias`.
        begin_id, end_id: the decoder's first input token, and the token that ends a text.
        max_length: the most tokens in a source or a target, with its end token.
        pad_id: fills a batch's shorter rows. It never occurs in real text, but may be `end_id`,
            or -1 if no token can be spared.
        source: `"text"`, `"audio"`, or `"features"`: up to `max_length` steps of `num_features`.
        max_seconds: the longest audio that the encoder takes at once.
        num_mels, audio_norm: passed to `LogMel`. `spec_augment` adds that layer.
        first_stride: the stride of the first of two convolutions; the second's is 2.
        pad_audio: extend every clip to `max_seconds` with silence, which the model then hears.
        ctc_head: also predict the target from the encoder's states alone.
        decoder: `"autoregressive"`; the non-autoregressive `"parallel"` (which predicts a length),
            `"ctc"` or `"none"` (CTC on the encoder's states); or the decoder-only
            `"language_model"`, whose source is a prompt: it has no end token, and shares
            `max_length` with the target.
        num_key_value_heads, rotary_wavelength: passed to a language model's blocks. The second is
            for `positions="rotary"`.
        length_predictor: how a parallel decoder finds its length and its slots' inputs. `"counts"`
            uses `IntegrateAndFire`. `"classifier"` classifies the pooled encoder states, and gives
            each slot an equal share of the source.
        length_range: how far from the source's length a parallel decoder's output can be. For a
            source that is not text, an output has fewer than twice this many tokens.
        upsample: a CTC decoder's slots for each source token.
        embedding_norm: normalise each stack's input, once it has its positions.
        source_vocabulary_size: gives the source a table of its own.
        convolutions: the (channels, kernel, stride) of each layer that makes features of the
            samples, in place of a spectrogram. `convolution_norm` is `"layer"` for each of them, or
            `"group"` for the first alone, over time. Each has a bias if `convolution_bias`.
        positions: the position encoding. `"convolution"` follows those layers, with kernel size
            `position_kernel` and `position_groups` groups.
        sinusoids, first_position: the `layout` of `SinusoidalPositionEncoding`, and its start.

    Example:
        >>> from zoo import models
        >>> config = models.ModelConfig.from_size("base", vocabulary_size=8000, dropout=0.3)
        >>> config.hidden_dim, config.num_heads
        (512, 8)
    """

    vocabulary_size: int = bounded(MISSING, 2, 2**20)
    source_vocabulary_size: int | None = bounded(None, 2, 2**20)
    max_length: int = bounded(256, 2, 4096)
    pad_id: int = bounded(0, -1)
    begin_id: int = bounded(1, 0)
    end_id: int = bounded(2, 0)

    decoder: str = one_of("autoregressive", "parallel", "ctc", "none", "language_model")
    length_predictor: str = one_of("counts", "classifier")
    length_range: int = bounded(32, MAX_BEAMS // 2, 4096)
    upsample: int = bounded(2, 1, 8)

    source: str = one_of("text", "audio", "features")
    num_features: int = bounded(1, 1, 2**16)
    max_seconds: int = bounded(30, 1, 120)
    num_mels: int = bounded(80, 1, 128)
    audio_norm: str = one_of("clip", "fixed")
    first_stride: int = bounded(2, 1, 4)
    pad_audio: bool = False
    spec_augment: bool = False
    ctc_head: bool = False
    convolutions: Any = ()
    convolution_norm: str = one_of("group", "layer")
    convolution_bias: bool = False

    num_encoder_layers: int = bounded(4, 0, 128)
    num_decoder_layers: int = bounded(4, 0, 128)
    hidden_dim: int = bounded(128, 1, 2**15)
    intermediate_dim: int = bounded(256, 1, 2**17)
    num_heads: int = bounded(4, 1, 256)
    num_key_value_heads: int | None = bounded(None, 1, 256)
    head_dim: int | None = bounded(None, 1, 1024)
    score: str = one_of("scaled_dot", "dot", "general", "additive")
    activation: str = one_of("relu", "gelu", "gelu_tanh", "silu")
    gated: bool = False
    use_bias: bool = True
    norm: str = one_of("layer", "rms")
    norm_first: bool = True
    norm_epsilon: float = bounded(1e-5, 0, 1)
    dropout: float = bounded(0.1, 0, 0.99)
    attention_dropout: float = bounded(0.0, 0, 0.99)

    positions: str = one_of("sinusoid", "learned", "relative", "convolution", "rotary")
    rotary_wavelength: float = bounded(10_000.0, 1)
    sinusoids: str = one_of(*SINUSOIDS)
    first_position: int = bounded(0, 0, 16)
    position_kernel: int = bounded(128, 1, 1024)
    position_groups: int = bounded(16, 1, 1024)
    relative_buckets: int = bounded(32, 4, 1024)
    relative_max_distance: int = bounded(128, 2, 2**16)
    embedding_norm: bool = False
    scale_embedding: bool = True
    tie_output: bool = True
    scale_output: bool = False
    output_bias: bool = False

    def __post_init__(self) -> None:
        check_fields(self)
        if max(self.pad_id, self.begin_id, self.end_id) >= self.vocabulary_size:
            raise ZooError("pad_id, begin_id and end_id must be less than vocabulary_size")
        if self.decoder == "ctc" and self.positions == "learned":
            raise ZooError("a CTC canvas outgrows a table of positions; use sinusoid or relative")
        if self.first_position and self.positions != "sinusoid":
            raise ZooError("first_position applies only to sinusoid positions")
        if self.decoder == "ctc" and self.source == "audio":
            raise ZooError('for CTC on audio, use ctc_head=True in place of decoder="ctc"')
        if not _are_convolutions(self.convolutions):
            raise ZooError("convolutions must list each layer's channels, kernel and stride")
        object.__setattr__(self, "convolutions", tuple(map(tuple, self.convolutions)))
        if bool(self.convolutions) != (self.positions == "convolution"):
            raise ZooError('convolutions and positions="convolution" go together')
        if self.convolutions and (self.pad_audio or self.spec_augment):
            raise ZooError("pad_audio and spec_augment apply only to a model of spectrograms")
        if self.is_encoder_only != (self.num_decoder_layers == 0):
            raise ZooError('num_decoder_layers is 0 for decoder="none", and for no other')
        if self.head_dim is None and self.hidden_dim % self.num_heads:
            raise ZooError(f"{self.num_heads} heads do not divide hidden_dim={self.hidden_dim}")
        if self.pad_id < 0 and (self.ctc_head or self.decoder in ("ctc", "none")):
            raise ZooError("CTC's blank is pad_id, so that must be a token")
        self._check_language_model()

    def _check_language_model(self) -> None:
        if self.is_language_model != (self.num_encoder_layers == 0):
            raise ZooError('num_encoder_layers is 0 for decoder="language_model", and for no other')
        if not self.is_language_model and (self.positions == "rotary" or self.num_key_value_heads):
            raise ZooError("rotary positions and num_key_value_heads are for a language model")
        has_extras = self.source != "text" or self.source_vocabulary_size or self.ctc_head
        if self.is_language_model and (has_extras or self.positions == "relative"):
            raise ZooError("a language model has one vocabulary, no CTC head and no relative bias")
        if self.num_heads % (self.num_key_value_heads or 1):
            raise ZooError(f"num_key_value_heads does not divide {self.num_heads} heads")

    @classmethod
    def from_size(cls, size: str, **fields: Any) -> "ModelConfig":
        """Returns the config of a named `size`, with any `fields` changed. The sizes are `"tiny"`,
        `"small"`, and `"base"` and `"big"` from Vaswani et al. 2017."""
        if size not in SIZES:
            raise ZooError(f"size must be one of {', '.join(SIZES)}, not {size!r}")
        return cls(**(SIZES[size] | fields))

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> "ModelConfig":
        """Returns the config that a model was saved with, from its `fields` in any release."""
        check_names(cls, fields)
        if fields.get("decoder") == "parallel":
            # A parallel model that names no predictor was saved when there was only this one.
            fields = {"length_predictor": "classifier"} | fields
        return cls(**fields)

    @property
    def max_samples(self) -> int:
        return self.max_seconds * SAMPLE_RATE

    def frames(self, samples: int) -> int:
        """Returns the number of encoder states for a clip of this many `samples`."""
        for _, size, stride in self.convolutions:
            samples = max((samples - size) // stride + 1, 0)
        return samples if self.convolutions else -(-samples // (HOP * self.first_stride * 2))

    @property
    def is_encoder_only(self) -> bool:
        """Whether the model has no decoder, and runs CTC directly on the encoder's states."""
        return self.decoder == "none"

    @property
    def is_language_model(self) -> bool:
        """Whether the model is decoder-only."""
        return self.decoder == "language_model"

    @property
    def counts_tokens(self) -> bool:
        """Whether the decoder predicts how many tokens each source position yields."""
        return self.decoder == "parallel" and self.length_predictor == "counts"

    @property
    def merges_repeats(self) -> bool:
        """Whether decoding merges equal adjacent tokens, unless `keep_repeats` is set."""
        return self.decoder == "parallel"

    def block_options(self) -> dict[str, Any]:
        """The arguments for each encoder and decoder block."""
        options = {name: getattr(self, name) for name in _BLOCK_OPTIONS}
        if self.is_language_model:
            options["num_key_value_heads"] = self.num_key_value_heads
            options["rotary"] = self.rotary_wavelength if self.positions == "rotary" else None
        return options


def _are_convolutions(layers: Any) -> bool:
    return isinstance(layers, list | tuple) and all(
        isinstance(layer, list | tuple)
        and len(layer) == 3
        and all(isinstance(x, int) and 0 < x <= 4096 for x in layer)
        for layer in layers
    )


class Design(NamedTuple):
    """A `Seq2Seq`'s config, and the registered names of its blocks."""

    config: ModelConfig
    encoder_block: str = _ENCODER_BLOCK
    decoder_block: str = _DECODER_BLOCK
    front_end: str | None = None

    @property
    def convolutional(self) -> bool:
        return self.encoder_block == "zoo>ConvolutionalEncoderBlock"

    @property
    def converts(self) -> bool:
        """Whether the model converts to LiteRT. The converter cannot read a user's own block."""
        return (
            (self.convolutional or self.encoder_block == _ENCODER_BLOCK)
            and self.decoder_block in (_DECODER_BLOCK, "zoo>DecoderOnlyBlock")
            and self.config.score in ("scaled_dot", "dot")
            and not self.front_end
        )

    def architecture(self) -> dict[str, Any]:
        given = {name: value for name, value in self._asdict().items() if value}
        return given | {"config": asdict(self.config)}


@dataclass(frozen=True, kw_only=True)
class LabellerConfig:
    """Everything needed to build a `Classifier` or a `Tagger`.

    A KerasHub backbone uses only `num_labels`, `vocabulary_size`, `max_length` and `dropout`.

    Attributes:
        num_labels, vocabulary_size: how many outputs, and how many ids.
        hidden_dim, intermediate_dim, num_heads: the sizes of a block.
        max_length: the most positions that the encoder takes at once.
        input: `"embedding"` learns a vector for each id; `"one_hot"` gives the first layer a
            vector as wide as the vocabulary.
        context: what a word sees: `"none"`; a `"window"` of that many words around it; or that
            window and then the whole text, through `num_layers` blocks of self-`"attention"`.
        feature_dropout, word_dropout: in training, the share of single ids, and of whole words,
            that are replaced.

    Example:
        See `zoo.models.Tagger`.
    """

    pad_id: ClassVar[int] = 0
    unknown_id: ClassVar[int] = 1
    source: ClassVar[str] = "text"

    num_labels: int = bounded(MISSING, 2, 2**16)
    vocabulary_size: int = bounded(MISSING, 3, 2**20)
    max_length: int = bounded(256, 3, 4096)

    input: str = one_of("embedding", "one_hot")
    context: str = one_of("attention", "window", "none")
    window: int = bounded(3, 1, 63)
    num_layers: int = bounded(2, 1, 128)
    hidden_dim: int = bounded(128, 1, 2**15)
    intermediate_dim: int = bounded(256, 1, 2**17)
    num_heads: int = bounded(4, 1, 256)
    dropout: float = bounded(0.2, 0, 0.99)
    feature_dropout: float = bounded(0.2, 0, 0.99)
    word_dropout: float = bounded(0.15, 0, 0.99)

    def __post_init__(self) -> None:
        check_fields(self)
        if self.window % 2 == 0:
            raise ZooError(f"window must be odd, to have a middle word, not {self.window}")

    @classmethod
    def from_size(cls, size: str, **fields: Any) -> "LabellerConfig":
        """Returns the widths and half the depth of a `ModelConfig` `size`, plus any `fields`."""
        base = ModelConfig.from_size(size, vocabulary_size=3)
        sizes = {x: getattr(base, x) for x in ("hidden_dim", "intermediate_dim", "num_heads")}
        sizes["num_layers"] = base.num_encoder_layers // 2
        return cls(**(sizes | fields))


@dataclass(frozen=True, kw_only=True)
class DetectorConfig:
    """Everything needed to build a `SetPredictor`.

    Attributes:
        num_labels: the kinds of object, without "no object".
        num_slots: the most objects in a picture.
        stem_dim, stages: the ResNet's first width, and each stage's (blocks, width).
        short_side, long_side: an image is resized to `short_side`, or less to fit `long_side`.
        mean, deviation: normalise the red, green and blue values, on a scale of 0 to 1.
        num_encoder_layers, num_decoder_layers: how many blocks.
        hidden_dim, intermediate_dim, num_heads, activation: passed to each block.

    Example:
        See `zoo.models.SetPredictor`.
    """

    num_labels: int = bounded(MISSING, 1, 2**16)
    num_slots: int = bounded(100, 1, 4096)
    stem_dim: int = bounded(64, 1, 4096)
    stages: Any = ((3, 256), (4, 512), (6, 1024), (3, 2048))
    short_side: int = bounded(800, 1, 2048)
    long_side: int = bounded(1333, 1, 2048)
    mean: Any = (0.485, 0.456, 0.406)
    deviation: Any = (0.229, 0.224, 0.225)
    num_encoder_layers: int = bounded(6, 1, 128)
    num_decoder_layers: int = bounded(6, 1, 128)
    hidden_dim: int = bounded(256, 4, 2**15)
    intermediate_dim: int = bounded(2048, 1, 2**17)
    num_heads: int = bounded(8, 1, 256)
    activation: str = one_of("relu", "gelu", "gelu_tanh", "silu")

    def __post_init__(self) -> None:
        check_fields(self)
        try:
            stages = tuple((int(blocks), int(width)) for blocks, width in self.stages)
            mean, deviation = (tuple(map(float, x)) for x in (self.mean, self.deviation))
        except (TypeError, ValueError):
            stages = mean = deviation = ()
        in_range = all(0 < blocks <= 64 and 4 <= width <= 8192 for blocks, width in stages)
        if not (in_range and 0 < len(stages) <= 8 and len(mean) == len(deviation) == 3):
            raise ZooError("stages must list blocks and widths, and mean and deviation 3 numbers")
        if self.hidden_dim % 4 or self.hidden_dim % self.num_heads:
            raise ZooError("hidden_dim must be a multiple of 4 and of num_heads")
        vars(self).update(stages=stages, mean=mean, deviation=deviation)
