"""The interface of every decoder, so that no caller needs to ask which kind it has."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, ops
from zoo.config import ModelConfig
from zoo.decoding.mask_predict import count, slot_numbers
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import PLAIN, DecodeRequest
from zoo.decoding.search import Hypotheses, label_log_probs, normalise


class Memory(NamedTuple):
    """The encoder's output, to which the decoder attends."""

    states: Tensor  # [batch, length, hidden_dim]
    mask: Tensor  # [batch, length], False at padding

    @property
    def lengths(self) -> Tensor:
        return ops.sum(ops.cast(self.mask, "int32"), axis=1)

    @property
    def total(self) -> Tensor:
        """The sum of each row's unpadded states, in float32."""
        return ops.sum(ops.where(self.mask[..., None], ops.cast(self.states, "float32"), 0.0), 1)

    @property
    def mean(self) -> Tensor:
        return self.total / ops.cast(ops.maximum(self.lengths, 1), "float32")[:, None]


class DecodingMethod:
    """How one kind of decoder generates and scores targets, whichever engine runs it.

    A target is its tokens, the end token, then padding. Each method shifts or masks it as needed. A
    Keras or LiteRT subclass supplies the network: `embedding`, and the passes left abstract here.

    Attributes:
        options: the fields of `DecodingOptions` that the method supports.
        takes: the fields of `DecodeRequest` that the method supports.
    """

    config: ModelConfig
    embedding: Any
    causal: ClassVar[bool]
    description: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    takes: ClassVar[tuple[str, ...]] = ()
    beam_option: ClassVar[str] = "beam_size"  # the option that must be at least `n_best`
    has_slot_per_token: ClassVar[bool] = True  # False for CTC, whose logits include blanks
    # `fits(source, target)` says if the decoder can emit a target; `misfit` is the reason if not.
    fits: Any = None
    misfit: ClassVar[str] = "a target too long for the canvas (see --upsample)"

    @classmethod
    def adapt_config(cls, config: ModelConfig, length_gap: int) -> ModelConfig:
        """Adapts `config` to targets whose length is within `length_gap` of their source's."""
        return config

    def default_options(self) -> DecodingOptions:
        """Returns the options with which a newly trained model decodes."""
        return DecodingOptions()

    def presets(self, given: DecodingOptions) -> dict[str, DecodingOptions]:
        """Returns a fast and a thorough variant of the `given` options, by name."""
        return {"one_pass": given}

    def generate(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest = PLAIN
    ) -> Hypotheses:
        raise NotImplementedError

    def logits(self, memory: Memory, target: Tensor) -> Tensor:
        """Returns the logits `[batch, slots, vocabulary]` of the pass that scores `target`."""
        raise NotImplementedError

    def writes(self, memory: Memory, target: Tensor) -> Tensor:
        """Marks the slots of `logits` that emit the target's tokens."""
        return self.scored(target)

    def scored(self, target: Tensor) -> Tensor:
        """Marks the tokens that `score` counts."""
        return ops.not_equal(self.without_end(target), self.config.pad_id)

    def score(
        self, memory: Memory, target: Tensor, length_penalty: float, prompted: int = 0
    ) -> Tensor:
        """Returns each target's log-probability divided by its length to the power
        `length_penalty`. The first `prompted` tokens are a prompt, and do not count."""
        real = self.scored(target) & (slot_numbers(target) >= prompted)
        total = self._log_prob(memory, target, real)
        return normalise(total, ops.maximum(count(real), 1), length_penalty)

    def _log_prob(self, memory: Memory, target: Tensor, real: Tensor) -> Tensor:
        log_probs = label_log_probs(ops.log_softmax(self.logits(memory, target)), target)
        return ops.sum(ops.where(real, log_probs, 0.0), axis=1)

    def check(self, options: DecodingOptions) -> None:
        """Raises `ZooError` for options that this decoder cannot honour."""
        if unsupported := [
            name for name in options.changed() if name not in (*self.options, "seed")
        ]:
            # Setting `n_best` also widens the beam, so name the option that the user gave.
            name = "n_best" if "n_best" in unsupported else unsupported[0]
            takes = ", ".join(self.options) or "no decoding options"
            raise ZooError(f"{name} does not apply to {self.description}, which takes {takes}")
        most = self.config.max_length - 1
        for name in ("min_length", "max_length", "length"):
            if (getattr(options, name) or 0) > most:
                raise ZooError(f"{name} can be at most {most} for this model")

    def without_end(self, target: Tensor) -> Tensor:
        """Replaces the end token by padding, since non-autoregressive decoders do not emit it."""
        return ops.where(ops.equal(target, self.config.end_id), self.config.pad_id, target)

    def project(self, memory: Memory) -> Any:
        """Returns the cross-attention KV cache: each block's keys and values for `memory`."""
        raise NotImplementedError

    def cross_attention(self, run: Callable[[], Any]) -> list[Tensor]:
        """Calls `run` for one pass, and returns each block's `[rows, heads, slots, source]`."""
        raise NotImplementedError

    def split_attention(
        self, attention: dict[str, list[Tensor]], memory: Memory
    ) -> dict[str, list[Tensor]]:
        """Groups one pass's attention weights as `"encoder"`, `"decoder"` and `"cross"`."""
        return attention
