"""What every decoder offers, so that no caller needs to ask which kind it has."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.ops import Tensor, ops
from zoo.config import ModelConfig
from zoo.decoding.mask_predict import count, slot_numbers
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import PLAIN, DecodeRequest
from zoo.decoding.search import (
    Hypotheses,
    label_log_probs,
    normalise,
)


class Memory(NamedTuple):
    """What a decoder knows of the source."""

    states: Tensor  # [batch, length, hidden_dim]
    mask: Tensor  # [batch, length], False at padding

    @property
    def lengths(self) -> Tensor:
        return ops.sum(ops.cast(self.mask, "int32"), axis=1)

    @property
    def total(self) -> Tensor:
        """The sum of each row's real states, in float32."""
        return ops.sum(ops.where(self.mask[..., None], ops.cast(self.states, "float32"), 0.0), 1)

    @property
    def mean(self) -> Tensor:
        return self.total / ops.cast(ops.maximum(self.lengths, 1), "float32")[:, None]


class DecodingMethod:
    """A target is its tokens, the end token, then padding: each decoder shifts or masks it itself.

    Keras's layers and LiteRT's graphs each supply the network: `embedding`, and the methods that
    no kind defines.

    Attributes:
        options: the fields of `DecodingOptions` that it honours.
        takes: the parts of a `DecodeRequest` that it honours.
    """

    config: ModelConfig
    embedding: Any
    causal: ClassVar[bool]
    description: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    takes: ClassVar[tuple[str, ...]] = ()
    beam_option: ClassVar[str] = "beam_size"  # the one that must grow for `n_best`
    has_slot_per_token: ClassVar[bool] = True  # in its logits, as against CTC's blanks
    # `fits(source, target)`, in a decoder that cannot write just any target for a source.
    fits: Any = None
    misfit: ClassVar[str] = "a target too long for the canvas (see --upsample)"

    @classmethod
    def suited(cls, config: ModelConfig, length_gap: int) -> ModelConfig:
        """The config for targets up to `length_gap` tokens longer or shorter than their sources."""
        return config

    def default_options(self) -> DecodingOptions:
        """How a newly trained model should decode."""
        return DecodingOptions()

    def presets(self, given: DecodingOptions) -> dict[str, DecodingOptions]:
        """A quick and a thorough form of these options, by name."""
        return {"one_pass": given}

    def generate(
        self, memory: Memory, options: DecodingOptions, request: DecodeRequest = PLAIN
    ) -> Hypotheses:
        raise NotImplementedError

    def logits(self, memory: Memory, target: Tensor) -> Tensor:
        """`[batch, slots, vocabulary]`, from the one pass in which it scores `target`."""
        raise NotImplementedError

    def writes(self, memory: Memory, target: Tensor) -> Tensor:
        """Marks the slot of `logits` that writes each of the target's tokens."""
        return self.scored(target)

    def scored(self, target: Tensor) -> Tensor:
        """Marks the tokens that `score` counts."""
        return ops.not_equal(self.without_end(target), self.config.pad_id)

    def score(
        self, memory: Memory, target: Tensor, length_penalty: float, prompted: int = 0
    ) -> Tensor:
        """Each target's log-probability over its length to the power `length_penalty`. Its first
        `prompted` tokens are given, so they do not count."""
        real = self.scored(target) & (slot_numbers(target) >= prompted)
        total = self._log_prob(memory, target, real)
        return normalise(total, ops.maximum(count(real), 1), length_penalty)

    def _log_prob(self, memory: Memory, target: Tensor, real: Tensor) -> Tensor:
        log_probs = label_log_probs(ops.log_softmax(self.logits(memory, target)), target)
        return ops.sum(ops.where(real, log_probs, 0.0), axis=1)

    def check(self, options: DecodingOptions) -> None:
        """Raises `ZooError` for options that this decoder cannot honour."""
        if foreign := [name for name in options.changed() if name not in (*self.options, "seed")]:
            # Asking for `n_best` also sets a beam that nobody asked for.
            name = "n_best" if "n_best" in foreign else foreign[0]
            takes = ", ".join(self.options) or "no decoding options"
            raise ZooError(f"{name} does not apply to {self.description}, which takes {takes}")
        most = self.config.max_length - 1
        for name in ("min_length", "max_length", "length"):
            if (getattr(options, name) or 0) > most:
                raise ZooError(f"{name} can be at most {most} for this model")

    def without_end(self, target: Tensor) -> Tensor:
        """The target for a canvas or for CTC, which have its length from elsewhere."""
        return ops.where(ops.equal(target, self.config.end_id), self.config.pad_id, target)

    def project(self, memory: Memory) -> Any:
        """Each block's keys and values for `memory`, made once for all the passes to come."""
        raise NotImplementedError

    def cross_attention(self, run: Callable[[], Any]) -> list[Tensor]:
        """Each block's weights `[rows, heads, slots, source]`, in the one pass that `run` makes."""
        raise NotImplementedError

    def by_kind(
        self, attention: dict[str, list[Tensor]], memory: Memory
    ) -> dict[str, list[Tensor]]:
        """What `capture` caught of one pass, as `"encoder"`, `"decoder"` and `"cross"`."""
        return attention
