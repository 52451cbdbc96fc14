"""The flags that several verbs share."""

import argparse
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from zoo.data.lines import read_lines
from zoo.errors import ZooError
from zoo.loading import load_unchanging
from zoo.pipelines.subtitles import Layout
from zoo.store.catalogue import DEFAULT_TRANSLATOR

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
        "task": (str, "Whisper: transcribe, or translate into English; text: a text_to_text task"),
        "prompt": (str, "Whisper: names and terms to expect, spelt as they should be"),
        "ctc_weight": (float, "the CTC head's say in the search: 0 is none, 1 is all"),
    },
    "voice": {"no_vad": (bool, "decode all the sound, not only what is detected as speech")},
    "running": {
        "engine": (str, "auto, xla, graph (no compiling to wait for), or litert (int8 weights)"),
        "batch_size": (int, "how many inputs to decode at once"),
    },
}


def add_model_options(
    parser: argparse.ArgumentParser, groups: Sequence[str], default: str | None = DEFAULT_TRANSLATOR
) -> None:
    parser.add_argument(
        "--model",
        default=default,
        required=default is None,
        help="a bundled name, a model folder or a Hugging Face id"
        + " (default: %(default)s)" * bool(default),
    )
    for title in groups:
        group = parser.add_argument_group(f"{title} options")
        for name, (kind, about) in _GROUPS[title].items():
            metavar = {int: "N", float: "X"}.get(kind)
            form: dict[str, Any] = {"type": kind, "metavar": metavar}
            if kind is bool:
                form = {"action": "store_true", "default": None}
            group.add_argument(f"--{name}", help=about, **form)


def load_model(arguments: argparse.Namespace, verb: str | None = None, **more: Any) -> Any:
    """The model that the flags name, with their options. It must be one for `verb`, if given."""
    options = {name: getattr(arguments, name, None) for group in _GROUPS.values() for name in group}
    loaded = load_unchanging(arguments.model, **options, **more)
    if verb not in (None, loaded.verb):
        raise ZooError(
            f"{arguments.model} is not for `zoo {verb}`; use it with `zoo {loaded.verb}`"
        )
    return loaded


def add_layout_options(parser: argparse.ArgumentParser, *names: str) -> None:
    group = parser.add_argument_group("subtitle options")
    for name in names:
        default = getattr(Layout, name)
        group.add_argument(f"--{name}", type=type(default), metavar="N", help=f"default: {default}")


def given_layout(arguments: argparse.Namespace, applies: bool) -> Layout:
    limits = {k: x for k in vars(Layout()) if (x := getattr(arguments, k, None)) is not None}
    if limits and not applies:
        raise ZooError(f"--{min(limits)} applies only to subtitles, srt or vtt")
    return Layout(**limits)


def add_text_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT", help="inputs; else --input is read")
    parser.add_argument("--input", metavar="FILE", help="an input on each line (default: -, stdin)")


def read_text_input(arguments: argparse.Namespace) -> tuple[Iterator[str], dict[str, Any]]:
    """The lines, and the options with which to `stream` them."""
    if arguments.text and arguments.input:
        raise ZooError("give either TEXT or --input, not both")
    source = arguments.input or "-"
    lines = iter(arguments.text) if arguments.text else read_lines(source)
    if source != "-":
        # A look at the first line: a missing file should not wait for the model.
        lines = itertools.chain(list(itertools.islice(lines, 1)), lines)
    elif not arguments.text and sys.stdin.isatty():
        return _prompted(lines), {"chunk_size": 1}
    return lines, {"progress": True}


def _prompted(lines: Iterator[str]) -> Iterator[str]:
    print("Type a line; Ctrl-D ends.", file=sys.stderr)
    yield from lines
