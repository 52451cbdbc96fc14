"""The description of a family of published checkpoints, and how its weights map to ours."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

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
# The heads of a PyTorch model, whose names lack the prefix of the rest.
_HEADS = ("lm_head", "proj_out", "final_logits_bias", "class_labels_classifier", "bbox_predictor")

Files: TypeAlias = dict[str, Any]  # By name: bytes, or a value to write as JSON.


class Writer(NamedTuple):
    """How a stored model becomes one of a family's checkpoints again.

    Attributes:
        architecture: the name of the model's class in transformers.
        claims: whether a stored model looks like one of the family. It may be loose, since the
            exporter reads the result back, and refuses it if the architecture has changed.
        write: given the stored model and its arrays under their names, undoes `Family.tidy` in
            place, and returns the other files. It may raise `UnsupportedError`.
        prefix: starts the name of each weight, other than those of the heads.
    """

    architecture: str
    claims: Callable[[Any], bool]
    write: Callable[[Any, Arrays], Files]
    prefix: str = "model."

    def prefixed(self, arrays: Arrays) -> Arrays:
        return {
            name if name.startswith(_HEADS) else self.prefix + name: array
            for name, array in arrays.items()
        }


class Family(NamedTuple):
    """A family's readers raise `UnsupportedError` for a variant that our blocks cannot express.

    Attributes:
        config: turns the checkpoint's `config.json` into the fields of a `ModelConfig`.
        parts: reads the arguments of the stored model, other than the network.
        names: regex substitutions that, applied in order, turn our weights' names into theirs.
        tidy: changes the checkpoint's arrays in place, where renaming is not enough.
        restore: replaces `parts` for one of our folders, given its section named after the family.
        kind: the key of its models' kind in `zoo.kinds.MODULES`.
        writer: exports its models to transformers.
        trusts_tying: whether a config that ties the output table overrules a different stored one.
            Otherwise the weights decide, since transformers 5 calls every T5 tied.
    """

    config: Callable[[Folder, Fields], dict[str, Any]]
    parts: Callable[[Folder, Fields], dict[str, Any]]
    names: Sequence[tuple[str, str]]
    tidy: Callable[[Arrays], None] = lambda arrays: None
    restore: Callable[[Folder, Fields], dict[str, Any]] | None = None
    kind: str = "text"
    writer: Writer | None = None
    trusts_tying: bool = False

    def their_name(self, name: str) -> str:
        for pattern, replacement in self.names:
            name = re.sub(pattern, replacement, name)
        return name

    def read_weights(self, folder: Folder, tied: bool, shared: bool) -> tuple[Arrays, bool]:
        """Returns the arrays without copies of tied tables, and whether the output table is really
        tied. Unless `shared`, the encoder has an embedding table of its own."""
        weights = folder.weights()
        arrays = {re.sub(r"^(model|transformer)\.", "", name): x for name, x in weights.items()}
        table, output = map(self.their_name, ("embedding.table", "embedding.output_table"))
        aliases = [name for name in _TIED if shared or "encoder" not in name]
        if tied:
            aliases.append(output)
        for name in aliases:
            is_alias = name in arrays and name != table
            if is_alias and np.array_equal(arrays.setdefault(table, arrays[name]), arrays[name]):
                del arrays[name]
        if tied and self.trusts_tying:
            arrays.pop(output, None)
        self.tidy(arrays)
        return arrays, tied and output not in arrays

    def renamed(self, arrays: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
        """Returns the arrays under our names and in our layout. None may be missing or unused."""
        names = {ours: self.their_name(ours) for ours in shapes}
        wanted = set(names.values())
        for problem, odd in (("missing", wanted - set(arrays)), ("unused", set(arrays) - wanted)):
            if odd:
                raise UnsupportedError(f"{len(odd)} weights are {problem}, such as {min(odd)}")
        renamed = {}
        for ours, shape in shapes.items():
            read = functools.partial(_in_our_layout, ours, arrays[names[ours]], shape)
            renamed[ours] = LazyArray(shape, read)
        return renamed

    def their_arrays(self, arrays: Arrays) -> Arrays:
        """Returns our arrays under their names and in their layout: the inverse of `renamed`."""
        return {self.their_name(name): _in_their_layout(name, x) for name, x in arrays.items()}


def card(name: str, what: str) -> str:
    terms = "That checkpoint's page gives its training data and its terms."
    return f"# {name}\n\n{what}, read from a Hugging Face checkpoint.\n{terms}\n"


def activation(name: str) -> str:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"its activation is {name!r}")
    return _ACTIVATIONS[name]


def their_activation(name: str) -> str:
    return {"gelu_tanh": "gelu_new"}.get(name, name)


def shared_size(hf_config: Fields, name: str) -> int:
    """Reads a size that the encoder and the decoder must share, since our config has only one."""
    if hf_config.need(f"encoder_{name}") != hf_config.need(f"decoder_{name}"):
        raise UnsupportedError(f"encoder_{name} and decoder_{name} differ")
    return hf_config.need(f"encoder_{name}")


def _in_their_layout(name: str, array: np.ndarray) -> np.ndarray:
    if name.endswith(("query.kernel", "key.kernel", "value.kernel")):
        array = array.reshape(len(array), -1)  # from [hidden_dim, heads, head_dim]
    elif name.endswith("output.kernel"):
        array = array.reshape(-1, array.shape[-1])  # from [heads, head_dim, hidden_dim]
    elif name.endswith(".bias"):
        array = array.ravel()
    return array.T if name.endswith("kernel") else array


def _in_our_layout(name: str, stored: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Transposes a PyTorch kernel, and restores the axis of heads that PyTorch flattens."""
    array = np.asarray(stored).T if name.endswith("kernel") else np.asarray(stored)
    sizes = np.cumprod(shape)
    is_flattened = 0 < array.ndim < len(shape) and array.size == sizes[-1] and len(array) in sizes
    return array.reshape(shape) if is_flattened else array
