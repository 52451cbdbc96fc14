"""DETR (Carion et al. 2020), as Hugging Face stores it, with timm's ResNet or with its own."""

import collections
import re
from typing import Any

import numpy as np

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.validation import Fields
from zoo.pretrained.families.base import (
    FAIRSEQ_NAMES,
    Family,
    Files,
    Writer,
    activation,
    card,
    shared_size,
)
from zoo.pretrained.families.fairseq import their_sizes
from zoo.pretrained.folder import Arrays, Folder

NAMES = (
    (r"^(encoder|decoder)\.", r"\1.blocks."),
    ("^final_norm", "decoder.layernorm"),
    ("^slots", "query_position_embeddings.weight"),
    ("label_head", "class_labels_classifier"),
    ("box_head", "bbox_predictor.layers"),
    ("front_end.projection", "input_projection"),
    *FAIRSEQ_NAMES,
)
# These turn either ResNet's names into ours, with `.conv` or `.norm` after each layer.
_RESNET = (
    (r"^backbone\.(conv_encoder\.)?model\.", "front_end."),
    (r"embedder\.embedder|(?<=^front_end\.)(?=conv1|bn1)", "stem."),
    (r"encoder\.stages\.(\d+)\.layers", r"stages.\1"),
    (r"layer(\d)\.", lambda x: f"stages.{int(x[1]) - 1}."),
    (r"stem\.+(conv|bn)1", r"stem.\1"),
    (r"(conv|bn)(\d)\.", lambda x: f"convolutions.{int(x[2]) - 1}.{x[1]}."),
    (r"\.layer\.", ".convolutions."),
    (r"downsample\.0", "shortcut.conv"),
    (r"downsample\.1", "shortcut.bn"),
    (r"\.+convolution\.", ".conv."),
    (r"\.+(normalization|bn)\.", ".norm."),
)
# These turn the names of our ResNet's layers into those of transformers' own.
_THEIR_RESNET = (
    ("^front_end", "backbone.conv_encoder.model"),
    ("stem", "embedder.embedder"),
    (r"stages\.(\d+)", r"encoder.stages.\1.layers"),
    ("convolutions", "layer"),
)
_NORM_EPSILON = 1e-5


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    backbone = hf_config.section("backbone_config")
    default = hf_config.get("backbone", "resnet50")
    kind = backbone.get("backbone", backbone.get("model_type", default))
    is_resnet = re.fullmatch("resnet(50|101|152)?", kind)
    if not is_resnet or backbone.get("downsample_in_bottleneck", False):
        raise UnsupportedError(f"its backbone is {kind!r}, not a plain ResNet of bottlenecks")
    is_dilated = hf_config.get("dilation", False)
    if is_dilated or hf_config.get("position_embedding_type", "sine") != "sine":
        raise UnsupportedError("it has a dilated backbone, or learned positions")
    processor = folder.fields("preprocessor_config.json", optional=True)
    size = processor.values.get("size", 800)  # Older files have a number, and a `max_size`.
    sizes = Fields(size if isinstance(size, dict) else {"shortest_edge": size}, processor.file)
    if "shortest_edge" not in sizes.values:
        raise UnsupportedError("it does not resize pictures by their shorter side")
    fields = {
        "num_labels": len(hf_config.need("id2label", dict[str, str])),
        "num_slots": hf_config.need("num_queries"),
        "short_side": sizes.need("shortest_edge"),
        "long_side": sizes.get("longest_edge", processor.get("max_size", 1333)),
        "num_encoder_layers": hf_config.need("encoder_layers"),
        "num_decoder_layers": hf_config.need("decoder_layers"),
        "hidden_dim": hf_config.need("d_model"),
        "intermediate_dim": shared_size(hf_config, "ffn_dim"),
        "num_heads": shared_size(hf_config, "attention_heads"),
        "activation": activation(hf_config.get("activation_function", "relu")),
    }
    for ours, name in (("mean", "image_mean"), ("deviation", "image_std")):
        if name in processor.values:
            fields[ours] = processor.need(name, list[float])
    return fields | _resnet_sizes(folder.weights())


def _resnet_sizes(arrays: Arrays) -> dict[str, Any]:
    """Reads the ResNet's sizes from its weights, since a timm backbone's config has only a name."""
    shapes = {_our_name(name.removeprefix("model.")): x.shape for name, x in arrays.items()}
    widths = collections.defaultdict(list)
    for name, shape in shapes.items():
        match = re.fullmatch(r"front_end\.stages\.(\d)\.\d+\.convolutions\.2\.conv\.weight", name)
        if match:
            widths[match[1]].append(shape[0])
    if not widths or "front_end.stem.conv.weight" not in shapes:
        raise UnsupportedError("its backbone is not a ResNet of bottlenecks")
    stages = [(len(widths[x]), widths[x][0]) for x in sorted(widths)]
    return {"stem_dim": shapes["front_end.stem.conv.weight"][0], "stages": stages}


def _our_name(name: str) -> str:
    if name.startswith("backbone."):
        for pattern, replacement in _RESNET:
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
    return name


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    names = hf_config.need("id2label", dict[str, str])
    if names.keys() != set(map(str, range(len(names)))):
        raise ZooError(f"id2label in {hf_config.file} does not count from 0")
    labels = tuple(names[str(number)] for number in range(len(names)))
    return {"labels": labels, "card": card("DETR", "An object detector by Carion et al. 2020")}


def _tidy(arrays: Arrays) -> None:
    """Folds each batch norm into its convolution, and lays kernels out as `renamed` expects."""
    resnet = {_our_name(x): arrays.pop(x) for x in list(arrays) if x.startswith("backbone.")}
    for layer in [x.removesuffix(".conv.weight") for x in resnet if x.endswith(".conv.weight")]:
        parts = [f"{layer}.norm.{x}" for x in ("weight", "bias", "running_mean", "running_var")]
        if not resnet.keys() >= set(parts):
            raise UnsupportedError(f"the batch norm of {layer} is missing")
        gain, shift, mean, variance = (np.asarray(resnet[x], "float32") for x in parts)
        gain = gain / np.sqrt(variance + _NORM_EPSILON)
        kernel = np.asarray(resnet[f"{layer}.conv.weight"], "float32") * gain[:, None, None, None]
        arrays[f"{layer}.weight"], arrays[f"{layer}.bias"] = kernel, shift - mean * gain
    for name in [name for name, x in arrays.items() if len(x.shape) == 4]:
        arrays[name] = np.swapaxes(np.asarray(arrays[name]), 2, 3)  # `.T` then gives our layout.


def _untidy(arrays: Arrays) -> None:
    """Gives each convolution of the ResNet a batch norm that only adds its bias."""
    for name in [name for name, x in arrays.items() if x.ndim == 4]:
        arrays[name] = np.swapaxes(arrays[name], 2, 3)
    for name in [x for x in arrays if x.startswith("front_end.") and x.endswith(".bias")]:
        layer = ours = name.removesuffix(".bias")
        for pattern, replacement in _THEIR_RESNET:
            layer = re.sub(pattern, replacement, layer)
        arrays[f"{layer}.convolution.weight"] = arrays.pop(f"{ours}.weight")
        bias = arrays[f"{layer}.normalization.bias"] = arrays.pop(name)
        for part, value in (("weight", 1), ("running_mean", 0), ("running_var", 1 - _NORM_EPSILON)):
            arrays[f"{layer}.normalization.{part}"] = np.full_like(bias, value)


def _write(stored: Any, arrays: Arrays) -> Files:
    _untidy(arrays)
    config = stored.model.config
    depths, widths = zip(*config.stages, strict=True)
    backbone = {
        "model_type": "resnet",
        "embedding_size": config.stem_dim,
        "depths": depths,
        "hidden_sizes": widths,
        "out_features": [f"stage{len(depths)}"],
    }
    fields = {
        "backbone_config": backbone,
        "num_queries": config.num_slots,
        "id2label": dict(enumerate(stored.labels)),
    }
    processor = {
        "image_processor_type": "DetrImageProcessor",
        "size": {"shortest_edge": config.short_side, "longest_edge": config.long_side},
        "image_mean": config.mean,
        "image_std": config.deviation,
    }
    return {"config.json": their_sizes(config) | fields, "preprocessor_config.json": processor}


_WRITER = Writer("DetrForObjectDetection", lambda stored: True, _write)
FAMILY = Family(_config, _parts, NAMES, _tidy, kind="detector", writer=_WRITER)
