"""Decoding options. This module imports no Keras, so that the command line starts quickly."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import bounded, check_fields, check_names, one_of
from zoo.config import MAX_BEAMS

# The log-probability of a token that may not be chosen. Finite, so that sums give no NaN.
IMPOSSIBLE = -1e9
_SAMPLING = ("temperature", "top_k", "top_p")


@dataclass(frozen=True, kw_only=True)
class DecodingOptions:
    """How to search. Lengths count tokens, without the end token.

    Each field is also a keyword of `zoo.load`, of a call of what it returns, and of
    `Seq2Seq.generate`.

    Attributes:
        beam_size: 1 is greedy search.
        n_best: how many outputs to return for each input: the best beams, or that many samples.
        length_penalty: a score is the log-probability divided by the length to this power.
        temperature, top_k, top_p: giving any of them turns sampling on.
        seed: makes sampling repeatable.
        min_length: the fewest tokens in an output.
        max_length: the most tokens; by default `max_length_ratio` times the source's, plus 16.
        no_repeat_ngram: forbid any run of this many tokens to occur twice; 0 allows all.
        early_stopping: end a beam search once `beam_size` outputs are finished, however poor.
        beam_variant: `"transformers"` finishes and scores beams as that library does; see
            `beam_search`. Published text models have it.
        renormalise: give the probability of forbidden tokens, such as padding, to the others.
        stop_ids: tokens that end an output as the model's end token does.

    For a non-autoregressive (parallel) model:
        iterations: the passes of mask-predict.
        length_beam: how many lengths to try.
        length_scale: multiplies the predicted length.
        length: fixes the length.
        keep_repeats: do not merge equal neighbouring tokens.
        length_margin: while repeats are merged, add this share of spare slots to the length.
        repeatable: the ids of tokens that are never merged, since the training targets repeat them.

    For a speech model with a CTC head:
        ctc_weight: the CTC head's weight in the search; 0 is the decoder alone, 1 the head alone.

    Example:
        >>> import zoo
        >>> options = zoo.decoding.DecodingOptions(beam_size=2, no_repeat_ngram=3)
        >>> options.changed()
        {'beam_size': 2, 'no_repeat_ngram': 3}
        >>> zoo.load("multi30k-en-de")("A dog runs.", beam_size=2, no_repeat_ngram=3)
        'Ein Hund rennt.'
    """

    beam_size: int = bounded(1, 1, MAX_BEAMS)
    n_best: int = bounded(1, 1, MAX_BEAMS)
    length_penalty: float = bounded(1.0, 0, 4)
    temperature: float | None = bounded(None, 0.001, 100)
    top_k: int | None = bounded(None, 1)
    top_p: float | None = bounded(None, 0.001, 1)
    seed: int | None = bounded(None, 0)
    min_length: int = bounded(0, 0)
    max_length: int | None = bounded(None, 1)
    max_length_ratio: float = bounded(2.0, 0, 1000)
    no_repeat_ngram: int = bounded(0, 0, 32)
    early_stopping: bool = False
    beam_variant: str = one_of("zoo", "transformers")
    renormalise: bool = False
    stop_ids: Any = ()
    iterations: int = bounded(1, 1, 256)
    length_beam: int = bounded(1, 1, MAX_BEAMS)
    length_scale: float = bounded(1.0, 0.1, 10)
    length: int | None = bounded(None, 1)
    keep_repeats: bool = False
    length_margin: float = bounded(0.0, 0, 1)
    repeatable: Any = ()
    ctc_weight: float = bounded(0.0, 0, 1)

    def __post_init__(self) -> None:
        check_fields(self)
        for name in ("stop_ids", "repeatable"):
            ids = getattr(self, name)
            if not (isinstance(ids, list | tuple) and all(isinstance(x, int) for x in ids)):
                raise ZooError(f"{name} must be a list of token ids")
            object.__setattr__(self, name, tuple(ids))  # Options are cache keys.
        if self.samples and self.beam_size > 1:
            raise ZooError("choose either beam_size or sampling (temperature, top_k, top_p)")
        if not self.samples and self.n_best > max(self.beam_size, self.length_beam):
            raise ZooError(f"n_best={self.n_best} needs a beam of at least {self.n_best}")
        if self.length and (self.length_beam > 1 or self.length_scale != 1):
            raise ZooError(
                "a fixed length leaves nothing to predict; drop length_beam and length_scale"
            )
        if self.max_length is not None and self.min_length > self.max_length:
            raise ZooError(f"min_length={self.min_length} exceeds max_length={self.max_length}")

    @property
    def samples(self) -> bool:
        return any(getattr(self, name) is not None for name in _SAMPLING)

    @property
    def paths(self) -> int:
        """How many outputs a search follows for each input."""
        return max(self.beam_size, self.length_beam, self.n_best)

    @property
    def stretch(self) -> float:
        """The factor by which `length_margin` lengthens a parallel decoder's canvas."""
        return 1.0 if self.keep_repeats else 1 + self.length_margin

    def override(self, beam: str = "beam_size", /, **changes: Any) -> "DecodingOptions":
        """Returns these options with `changes`, resetting any setting that a change conflicts with.

        `beam` names the option that grows to make room for `n_best`.
        """
        check_names(DecodingOptions, changes)
        changes = {name: value for name, value in changes.items() if value is not None}
        resets: dict[str, Any] = {}
        if any(name in changes for name in _SAMPLING):
            resets = {"beam_size": 1}
        elif "beam_size" in changes:
            resets = dict.fromkeys(_SAMPLING)
        elif "length" in changes:
            resets = {"length_beam": 1, "length_scale": 1.0}
        elif isinstance(changes.get("n_best"), int) and not self.samples:
            resets = {beam: min(max(getattr(self, beam), changes["n_best"]), MAX_BEAMS)}
        shortest, longest = (changes.get(name) for name in ("min_length", "max_length"))
        if isinstance(longest, int) and longest <= self.min_length:
            resets["min_length"] = 0
        if isinstance(shortest, int) and shortest > (self.max_length or shortest):
            resets["max_length"] = None
        return dataclasses.replace(self, **(resets | changes))

    def changed(self) -> dict[str, Any]:
        """Returns the options that differ from their defaults."""
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if getattr(self, f.name) != f.default}
