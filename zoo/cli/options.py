"""The flags that several verbs share."""

import argparse
from typing import Any

from zoo.pretrained.catalogue import DEFAULT_TRANSLATOR

_DECODING = {
    "prefix": (str, "text to put before each input, such as a T5 task"),
    "beam_size": (int, "1 is greedy search"),
    "length_penalty": (float, "a score is the log-probability over the length to this power"),
    "temperature": (float, "sample, at this temperature"),
    "top_k": (int, "sample from this many likeliest tokens"),
    "top_p": (float, "sample from the likeliest tokens that have this much probability"),
    "seed": (int, "make sampling repeatable"),
    "min_length": (int, "the fewest tokens in an output"),
    "max_length": (int, "the most tokens in an output"),
    "no_repeat_ngram": (int, "never repeat a run of this many tokens"),
    "draft": (str, "a parallel model that drafts for --model, whose greedy output you get"),
    "iterations": (int, "parallel models: passes of mask-predict"),
    "length_beam": (int, "parallel models: lengths to try"),
    "rerank": (str, "parallel models: an autoregressive model that picks among those lengths"),
    "length_scale": (float, "parallel models: multiply the predicted length"),
    "length": (int, "parallel models: write exactly this many tokens"),
}
_RUNNING = {
    "engine": (str, "xla, graph (no compiling to wait for), or auto: xla for large jobs"),
    "batch_size": (int, "inputs to decode at once (default: 32)"),
}


def add_model_options(parser: argparse.ArgumentParser, running: bool = True) -> None:
    parser.add_argument(
        "--model",
        default=DEFAULT_TRANSLATOR,
        help="a bundled name, a model folder or a Hugging Face id (default: %(default)s)",
    )
    group = parser.add_argument_group("decoding (the model has defaults of its own)")
    for name, (kind, about) in (_DECODING | (_RUNNING if running else {})).items():
        metavar = {int: "N", float: "X"}.get(kind)
        group.add_argument(f"--{name}", type=kind, help=about, metavar=metavar)


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `zoo.load`."""
    return {name: getattr(arguments, name, None) for name in _DECODING | _RUNNING}
