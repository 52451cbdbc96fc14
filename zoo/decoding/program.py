"""Programs, which are the tensor functions that engines run, and the keys that identify them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from zoo.decoding.options import DecodingOptions

# Named values for one input or one output. A program gets and returns a batch of each.
Row: TypeAlias = dict[str, Any]
ANY_LENGTH = -1  # the `prompt_length` of a plain graph that takes prompts of two or more tokens


class Input(NamedTuple):
    """Describes one row of a program's input. A leading None in `shape` is a padded width.

    Attributes:
        shortest, longest: the widths that the program can take.
        unit: an engine that compiles each shape pads to this times a power of two.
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
    """A `function` of a batch, which reads the current `variables` at each call and searches
    `paths` hypotheses for each row."""

    function: Callable[[Row], Row]
    inputs: Mapping[str, Input]
    variables: Sequence[Any] = ()
    paths: int = 1


@dataclass(frozen=True)
class Search:
    """The key of a search program, which returns the fields of `Hypotheses`.

    Attributes:
        prefixed: the program takes each row's forced `prefix`. One that samples also takes `noise`.
        detailed: it also returns details of the best hypothesis's tokens.
        detecting: it also returns the language of each stretch of the audio.
        drafted: it takes each row's `draft`, and returns the number of decoder `passes`.
        watched: it streams the first row's tokens to `Programs.watcher` as they are chosen.
        banning: it takes each row's `banned` tokens, padded with -1.
        prompt_length: the number of prompt tokens. The default is the processor's prompt's.
        tempered: it samples at the batch's first `temperature`, in place of the options'.
        limited: it takes each row's `max_length`, or 0 for the options' limit. XLA cannot run it.
    """

    options: DecodingOptions
    prefixed: bool = False
    detailed: bool = False
    prompt_length: int | None = None
    banning: bool = False
    detecting: bool = False
    drafted: bool = False
    watched: bool = False
    tempered: bool = False
    limited: bool = False


@dataclass(frozen=True)
class Score:
    """The key of a program that returns each `target`'s `scores` and scored `lengths`."""

    length_penalty: float


@dataclass(frozen=True)
class Attend:
    """The key of a program that returns each `target`'s cross-`attention` `[layers, slots,
    source]`, averaged over heads, and `writes`, a mask of the slots that emit its tokens."""


@dataclass(frozen=True)
class Labels:
    """The key of a program that returns `log_probs` `[slots, labels]`, to classify or tag."""


@dataclass(frozen=True)
class Detect:
    """The key of a program that returns a detector's `slots`, most confident first, with `scores`,
    `labels` and `boxes` (left, top, right and bottom, as fractions of the picture)."""


# A `ProgramKey` is hashable and identifies a program without building it, so caches use it.
ProgramKey: TypeAlias = Search | Score | Attend | Labels | Detect
