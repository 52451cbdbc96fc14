"""What a family must say about its checkpoints, and how their weights become ours."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.pretrained.folder import Arrays, Folder
from zoo.pretrained.weight_files import LazyArray

# The layers of fairseq, whose names most encoder-decoders on the Hub have kept.
FAIRSEQ_NAMES = (
    ("blocks", "layers"),
    ("positions.table", "embed_positions.weight"),
    ("self_attention", "self_attn"),
    ("cross_attention", "encoder_attn"),
    ("attn_norm", "attn_layer_norm"),
    ("final_norm", "layer_norm"),
    ("feed_forward_norm", "final_layer_norm"),
    ("feed_forward.inner", "fc1"),
    ("feed_forward.outer", "fc2"),
    (r"\.(?=query|key|value)(.)\w+", r".\1_proj"),
    (r"\.output\.", ".out_proj."),
    ("(kernel|gamma)$", "weight"),
    ("beta$", "bias"),
)
_ACTIVATIONS = {"gelu_new": "gelu_tanh", "swish": "silu"} | {x: x for x in ("gelu", "relu", "silu")}
# A tied table is saved under any or all of these names.
_TIED = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


class Family(NamedTuple):
    """Raise `UnsupportedError` for a variant that the blocks cannot express.

    Attributes:
        config: their `config.json` as the fields of a `ModelConfig`.
        parts: reads all that a `TextModel` or a `SpeechModel` holds besides the model.
        names: regular substitutions that, in turn, make each of our weights' names into theirs.
        tidy: changes their arrays in place, where a new name is not enough.
        restore: `parts` for one of our folders, from what it stores under the family's name.
        kind: the key of its models' kind in `zoo.kinds.MODULES`.
    """

    config: Callable[[Folder, Fields], dict[str, Any]]
    parts: Callable[[Folder, Fields], dict[str, Any]]
    names: Sequence[tuple[str, str]]
    tidy: Callable[[Arrays], None] = lambda arrays: None
    restore: Callable[[Folder, Fields], dict[str, Any]] | None = None
    kind: str = "text"

    def their_name(self, name: str) -> str:
        for ours, theirs in self.names:
            name = re.sub(ours, theirs, name)
        return name

    def read_weights(self, folder: Folder, tied: bool, shared: bool) -> tuple[Arrays, bool]:
        """Their arrays, each once; and whether the output table is indeed tied. Unless `shared`,
        the encoder has a table of its own."""
        arrays = {
            re.sub(r"^(model|transformer)\.", "", name): x for name, x in folder.weights().items()
        }
        table, output = map(self.their_name, ("embedding.table", "embedding.output_table"))
        for name in (*(x for x in _TIED if shared or "encoder" not in x), *[output] * tied):
            is_copy = name in arrays and name != table
            if is_copy and np.array_equal(arrays.setdefault(table, arrays[name]), arrays[name]):
                del arrays[name]
        self.tidy(arrays)
        return arrays, tied and output not in arrays

    def renamed(self, arrays: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
        """Each array under our name and in our layout. None may be missing or unused."""
        names = {ours: self.their_name(ours) for ours in shapes}
        wanted = set(names.values())
        for problem, odd in (("missing", wanted - set(arrays)), ("unused", set(arrays) - wanted)):
            if odd:
                raise UnsupportedError(f"{len(odd)} weights are {problem}, such as {min(odd)}")
        return {
            ours: LazyArray(
                shapes[ours], functools.partial(_in_our_layout, ours, arrays[x], shapes[ours])
            )
            for ours, x in names.items()
        }


def card(name: str, what: str) -> str:
    terms = "That checkpoint's page gives its training data and its terms."
    return f"# {name}\n\n{what}, read from a Hugging Face checkpoint.\n{terms}\n"


def activation(theirs: str) -> str:
    if theirs not in _ACTIVATIONS:
        raise UnsupportedError(f"its activation is {theirs!r}")
    return _ACTIVATIONS[theirs]


def alike(theirs: Fields, name: str) -> int:
    """A size that their config gives for each stack, and ours for both."""
    if theirs.need(f"encoder_{name}") != theirs.need(f"decoder_{name}"):
        raise UnsupportedError(f"encoder_{name} and decoder_{name} differ")
    return theirs.need(f"encoder_{name}")


def _in_our_layout(name: str, theirs: Any, shape: tuple[int, ...]) -> np.ndarray:
    """PyTorch's kernels run the other way, and it flattens the heads."""
    array = np.asarray(theirs)
    array, sizes = array.T if name.endswith("kernel") else array, np.cumprod(shape)
    is_flattened = 0 < array.ndim < len(shape) and array.size == sizes[-1] and len(array) in sizes
    return array.reshape(shape) if is_flattened else array
