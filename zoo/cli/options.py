"""The flags that several verbs share."""

import argparse
from collections.abc import Sequence
from typing import Any

import zoo
from zoo.errors import ZooError
from zoo.pretrained.catalogue import DEFAULT_TRANSLATOR

_GROUPS: dict[str, dict[str, tuple[type, str]]] = {
    "search": {
        "beam_size": (int, "1 is greedy search"),
        "length_penalty": (float, "a score is the log-probability over the length to this power"),
        "temperature": (float, "sample, at this temperature"),
        "top_k": (int, "sample from this many likeliest tokens"),
        "top_p": (float, "sample from the likeliest tokens that have this much probability"),
        "seed": (int, "make sampling repeatable"),
        "min_length": (int, "the fewest tokens in an output"),
        "max_length": (int, "the most tokens in an output"),
        "no_repeat_ngram": (int, "never repeat a run of this many tokens"),
    },
    "text": {
        "prefix": (str, "text to put before each input, such as a T5 task"),
        "draft": (str, "a parallel model that drafts for --model, whose greedy output you get"),
        "rerank": (str, "an autoregressive model that picks among a parallel one's lengths"),
    },
    "parallel": {
        "iterations": (int, "passes of mask-predict"),
        "length_beam": (int, "lengths to try"),
        "length_scale": (float, "multiply the predicted length"),
        "length": (int, "write exactly this many tokens"),
    },
    "speech": {
        "language": (str, "Whisper: a code such as fr (default: detect it)"),
        "task": (str, "Whisper: transcribe, or translate into English"),
        "ctc_weight": (float, "the CTC head's say in the search: 0 is none, 1 is all"),
    },
    "running": {
        "engine": (str, "auto, xla, graph (no compiling to wait for), or litert (int8 weights)"),
        "batch_size": (int, "how many inputs to decode at once"),
    },
}


def add_model_options(
    parser: argparse.ArgumentParser, groups: Sequence[str], default: str = DEFAULT_TRANSLATOR
) -> None:
    parser.add_argument(
        "--model",
        default=default,
        help="a bundled name, a model folder or a Hugging Face id (default: %(default)s)",
    )
    for title in groups:
        group = parser.add_argument_group(f"{title} options")
        for name, (kind, about) in _GROUPS[title].items():
            metavar = {int: "N", float: "X"}.get(kind)
            group.add_argument(f"--{name}", type=kind, help=about, metavar=metavar)


def load_model(arguments: argparse.Namespace, source: str | None = None, **more: Any) -> Any:
    """The model that the flags name, with their options. `source` is the input it must take."""
    options = {name: getattr(arguments, name, None) for group in _GROUPS.values() for name in group}
    loaded = zoo.load(arguments.model, **options, **more)
    takes = loaded.source
    if source not in (None, takes):
        verb = "transcribe" if takes == "audio" else "translate"
        raise ZooError(f"{arguments.model} takes {takes}; use it with `zoo {verb}`")
    return loaded
