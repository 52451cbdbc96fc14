"""A function of tensors with all that an engine must know of it, and the names of such programs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from zoo.decoding.options import DecodingOptions

# Named values for one input or one output. A program gets and returns a batch of each.
Row: TypeAlias = dict[str, Any]


class Input(NamedTuple):
    """One row of a program's input. A `shape` that starts with None is padded to a batch's width.

    Attributes:
        shortest, longest: the widths that the program can take.
        unit: where few shapes are wanted, a width is this times a power of two.
        usual: rows that are wider than this go in smaller batches.
    """

    shape: tuple[int | None, ...]
    dtype: str = "int32"
    padding: int = 0
    shortest: int = 1
    longest: int = 2**31
    unit: int = 16
    usual: int = 64


class Program(NamedTuple):
    """`function` reads `variables` as they are at each call, and follows `paths` outputs a row."""

    function: Callable[[Row], Row]
    inputs: Mapping[str, Input]
    variables: Sequence[Any] = ()
    paths: int = 1


@dataclass(frozen=True)
class Search:
    """Gives the fields of `Hypotheses`. Takes a `prefix` if `prefixed`, and `noise` to sample.

    Attributes:
        detailed: also give what the model knows of its best hypothesis's tokens.
        detecting: also give the language of each stretch of the audio.
        drafted: takes each row's `draft`, and gives the `passes` that it took.
        watched: tells the programs' `watcher` of the first row's tokens, as they are chosen.
        banning: takes each row's `banned` tokens, padded with -1.
        prompt_length: by default that of the processor's own prompt.
    """

    options: DecodingOptions
    prefixed: bool = False
    detailed: bool = False
    prompt_length: int | None = None
    banning: bool = False
    detecting: bool = False
    drafted: bool = False
    watched: bool = False


@dataclass(frozen=True)
class Score:
    """Gives the `scores` of each `target`, and the `lengths` that they are over."""

    length_penalty: float


@dataclass(frozen=True)
class Attend:
    """Gives the `attention` `[layers, slots, source]` with which each `target` is written, as a
    mean over the heads; and marks the slots that `writes` its tokens."""


@dataclass(frozen=True)
class Labels:
    """Gives a classifier's or a tagger's `log_probs` `[slots, labels]`."""


@dataclass(frozen=True)
class Detect:
    """Gives a detector's `slots`, surest first, with their `scores`, `labels` and `boxes`: left,
    top, right and bottom, as shares of the picture."""


# A name settles a model's program without building it, so it is the key of every cache.
ProgramKey: TypeAlias = Search | Score | Attend | Labels | Detect
