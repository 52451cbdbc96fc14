"""The flags that several verbs share."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo.data.lines import read_groups
from zoo.decoding.options import DecodingOptions
from zoo.inference.detector import DetectionOptions
from zoo.inference.subtitles import Layout
from zoo.pretrained.catalogue import DEFAULT_TRANSLATOR

_SWITCH = argparse.BooleanOptionalAction  # --NAME or --no-NAME, for a default of the model's
_GROUPS: dict[str, dict[str, tuple[type, str]]] = {
    "search": {
        "beam_size": (int, "1 is greedy search"),
        "length_penalty": (float, "a score is the log-probability over the length to this power"),
        "temperature": (float, "sample, at this temperature"),
        "top_k": (int, "sample from this many likeliest tokens"),
        "top_p": (float, "sample from the likeliest tokens that have this much probability"),
        "seed": (int, "make sampling repeatable"),
        "min_length": (int, "the fewest tokens in an output"),
        "max_length": (int, "the most tokens in an output (default: by the input's length)"),
        "max_length_ratio": (float, "that default is this many times the input's tokens, plus 16"),
        "early_stopping": (_SWITCH, "end a beam search once beam_size outputs are finished"),
        "no_repeat_ngram": (int, "never repeat a run of this many tokens"),
        "draft": (str, "source, or a cheaper model: the greedy output, in fewer passes"),
    },
    "text": {
        "prefix": (str, "text to put before each input, such as a T5 task"),
        "source_language": (str, "a multilingual translator's code for it, such as eng_Latn"),
        "target_language": (str, "likewise"),
        "raw": (bool, "give the model each input whole, and change neither it nor the output"),
        "prose": (bool, "give the model one sentence at a time, and protect markup from it"),
        "split": (str, "none gives a prose model whole lines; sentences is the same as --prose"),
        "rerank": (str, "an autoregressive model that picks among a parallel one's lengths"),
    },
    "terminology": {
        "glossary": (Path, "a table of source terms, and the target terms to force for them"),
        "ban": (list, "a word or phrase that no output may hold; may be given many times"),
    },
    "parallel": {
        "iterations": (int, "passes of mask-predict"),
        "length_beam": (int, "lengths to try"),
        "length_scale": (float, "multiply the predicted length"),
        "length": (int, "write exactly this many tokens"),
        "keep_repeats": (_SWITCH, "do not merge equal neighbouring tokens"),
    },
    "speech": {
        "language": (str, "Whisper: a code such as fr (default: detect it)"),
        "task": (str, "Whisper: transcribe, or translate into English; text: a text_to_text task"),
        "prompt": (str, "Whisper: names and terms to expect, spelt as they should be"),
        "ctc_weight": (float, "the CTC head's say in the search: 0 is none, 1 is all"),
    },
    "detection": {"threshold": (float, "the least score of an object that counts")},
    "voice": {"no_vad": (bool, "decode all the sound, not only what is detected as speech")},
    "running": {
        "engine": (str, "auto (the fastest in float32), litert (int8 by default), xla or graph"),
        "precision": (str, "float32 (the default), or int8, which runs on LiteRT"),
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
            metavar = {int: "N", float: "X", Path: "FILE"}.get(kind)
            form: dict[str, Any] = {"type": kind, "metavar": metavar}
            if kind is bool:
                form = {"action": "store_true", "default": None}
            if kind is _SWITCH:
                form = {"action": _SWITCH}
            if kind is list:
                form = {"action": "append", "metavar": "WORD"}
            group.add_argument(f"--{name}", help=about + _default(name), **form)


def _default(name: str) -> str:
    if name in vars(DetectionOptions()):  # They include those of any run.
        return f" (default: {getattr(DetectionOptions, name)})"
    if (plain := vars(DecodingOptions()).get(name)) is not None:
        return f" (default: the model's own, or {plain})"
    return ""


def load_model(arguments: argparse.Namespace, verb: str | None = None, **more: Any) -> Any:
    """The model that the flags name, with their options. It must be one for `verb`, if given."""
    from zoo.loading import Loader

    options = {name: getattr(arguments, name, None) for group in _GROUPS.values() for name in group}
    loaded = Loader(arguments.model, **options | more).load(will_use_weights=False)
    if verb not in (None, loaded.verb):
        how = "from Python" if loaded.verb == "describe" else f"with `zoo {loaded.verb}`"
        raise ZooError(f"{arguments.model} is not for `zoo {verb}`; use it {how}")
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


def read_text_input(arguments: argparse.Namespace) -> Iterator[list[str | ZooError]]:
    """The lines in groups, each to be answered before the next is waited for."""
    if arguments.text and arguments.input:
        raise ZooError("give either TEXT or --input, not both")
    if arguments.text:
        return iter([arguments.text])
    groups = read_groups(source := arguments.input or "-")
    if Path(source).is_fifo() or source == "-":
        return _prompted(groups) if sys.stdin.isatty() and source == "-" else groups
    # A look at the first lines: a missing file should not wait for the model.
    return itertools.chain(list(itertools.islice(groups, 1)), groups)


def _prompted(groups: Iterator[Any]) -> Iterator[Any]:
    print("Type a line; Ctrl-D ends.", file=sys.stderr)
    yield from groups


def answer_lines(
    groups: Iterator[list[Any]],
    answer: Callable[[list[str], int], Iterable[str | ZooError]],
    as_json: bool,
) -> None:
    """Prints `answer(lines, first line's number)`. A bad line is named, and the rest go on."""
    number, failed = 1, False
    for group in groups:
        lines = ["" if isinstance(line, ZooError) else line for line in group]
        for line, output in zip(group, answer(lines, number), strict=True):
            for error in (x for x in (line, output) if isinstance(x, ZooError)):
                print(f"error: {error}", file=sys.stderr)
                output, failed = "null" if as_json else "", True  # Line N still answers line N.
            print(output)
        number += len(group)
    if failed:
        sys.exit(1)
