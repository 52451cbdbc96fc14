"""The flags that several verbs share, and the code that acts on them."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.files import staging
from zoo.data.lines import read_groups
from zoo.decoding.options import DecodingOptions
from zoo.inference.detector import DetectionOptions
from zoo.inference.subtitles import Layout

# Input lines in the groups in which they arrive. An unreadable line is replaced by its error.
LineGroups = Iterator[list[str | ZooError]]

_SWITCH = argparse.BooleanOptionalAction  # --NAME or --no-NAME overrides the model's default.
_GROUPS: dict[str, dict[str, tuple[type, str]]] = {
    "search": {
        "beam_size": (int, "keep this many hypotheses in beam search; 1 is greedy search"),
        "length_penalty": (float, "divide a log-probability by the output's length to this power"),
        "temperature": (float, "sample each token at this temperature; higher is more random"),
        "top_k": (int, "sample each token from the N likeliest"),
        "top_p": (float, "sample from the likeliest tokens whose probabilities add up to X"),
        "seed": (int, "seed the sampling, to make it repeatable"),
        "min_length": (int, "generate at least this many tokens"),
        "max_length": (int, "generate at most this many tokens (default: see --max_length_ratio)"),
        "max_length_ratio": (float, "without --max_length, allow X times the input's tokens + 16"),
        "early_stopping": (_SWITCH, "end a beam search once --beam_size outputs are finished"),
        "beam_variant": (str, "finish and score beams as `zoo` or as `transformers` does"),
        "renormalise": (_SWITCH, "give the probability of forbidden tokens to the others"),
        "no_repeat_ngram": (int, "never repeat an n-gram of this many tokens; 0 allows repeats"),
        "draft": (str, "speed up greedy search with drafts from this model, or from `source`"),
    },
    "text": {
        "prefix": (str, "put this text before each input, such as a T5 task"),
        "source_language": (str, "the input's language: en, fr, ..., or the model's own code"),
        "target_language": (str, "the output's language: de, fr, ..., or the model's own code"),
        "raw": (bool, "turn sentence splitting and markup protection off: change no text"),
        "prose": (bool, "turn sentence splitting and markup protection on"),
        "split": (str, "`none` turns only sentence splitting off; `sentences` equals --prose"),
        "ensemble": (list, "average this model's probabilities with --model's; may be repeated"),
        "rerank": (str, "rerank the --length_beam candidates with this autoregressive model"),
    },
    "terminology": {
        "glossary": (Path, "force the target term that this table gives for each source term"),
        "ban": (list, "keep this word or phrase out of every output; may be given many times"),
    },
    "parallel": {
        "iterations": (int, "run this many mask-predict passes of a non-autoregressive model"),
        "length_beam": (int, "decode this many candidate lengths, and keep the best output"),
        "length_scale": (float, "multiply the predicted output length by this factor"),
        "length": (int, "generate exactly this many tokens instead of predicting the length"),
        "keep_repeats": (_SWITCH, "keep equal neighbouring tokens instead of merging them"),
    },
    "speech": {
        "language": (str, "tell Whisper the spoken language, such as fr (default: detect it)"),
        "task": (str, "Whisper: `transcribe`, or `translate` to English; or a text_to_text task"),
        "prompt": (str, "give Whisper names and terms to expect, spelt as they should be"),
        "ctc_weight": (float, "weigh the CTC head's scores: 0 ignores them, 1 uses only them"),
    },
    "detection": {"threshold": (float, "report only objects with at least this score")},
    "voice": {"no_vad": (bool, "turn voice activity detection off, and decode all the audio")},
    "running": {
        "engine": (str, "run on auto (the fastest), litert, xla or graph"),
        "precision": (str, "use float32 weights (the default), or int8, which runs on LiteRT"),
        "batch_size": (int, "decode this many inputs at once"),
    },
}
_SHORT_FLAGS = {"source_language": ["--from"], "target_language": ["--to"]}
_LAYOUT_HELP = {
    "max_line_width": "put at most this many characters on a subtitle line",
    "max_lines": "put at most this many lines in a subtitle cue",
    "max_cue_seconds": "show a subtitle cue for at most this many seconds",
}


def add_model_options(
    parser: argparse.ArgumentParser, groups: Sequence[str], default: str | None = None
) -> None:
    """Adds `--model`, and the flags of these `groups`. Without a `default`, the languages choose
    the model if the verb takes them, and otherwise the user must."""
    about = "a name from `zoo list`, a model folder, a Hugging Face id or grpc://HOST:PORT/NAME"
    has_default = bool(default) or "text" in groups
    if default:
        about += " (default: %(default)s)"
    elif has_default:
        about += " (default: T5-small or Opus-MT, chosen by --from (en) and --to (de); downloads)"
    parser.add_argument("--model", default=default, required=not has_default, help=about)
    add_option_groups(parser, groups)


def add_option_groups(parser: argparse.ArgumentParser, groups: Sequence[str]) -> None:
    for title in groups:
        group = parser.add_argument_group(f"{title} options")
        for name, (kind, about) in _GROUPS[title].items():
            metavar = {int: "N", float: "X", Path: "FILE"}.get(kind)
            settings: dict[str, Any] = {"type": kind, "metavar": metavar}
            if kind is bool:
                settings = {"action": "store_true", "default": None}
            if kind is _SWITCH:
                settings = {"action": _SWITCH}
            if kind is list:
                settings = {"action": "append", "metavar": "WORD" if name == "ban" else "MODEL"}
            if name in _SHORT_FLAGS:
                settings["metavar"] = "LANGUAGE"
            flags = [f"--{name}", *_SHORT_FLAGS.get(name, [])]
            group.add_argument(*flags, help=about + _default(name), **settings)


def _default(name: str) -> str:
    if name in vars(DetectionOptions()):  # These include the fields of `RunOptions`.
        return f" (default: {getattr(DetectionOptions, name)})"
    if (default := vars(DecodingOptions()).get(name)) is not None:
        return f" (default: the model's own, or {default})"
    return ""


def load_model(arguments: argparse.Namespace, verb: str | None = None, **overrides: Any) -> Any:
    """Loads `--model` with the flags' options. Given a `verb`, refuses a model for another verb."""
    from zoo.loading import load_pipeline

    options = {name: getattr(arguments, name, None) for group in _GROUPS.values() for name in group}
    loaded = load_pipeline(arguments.model, options | overrides, will_use_weights=False)
    if verb not in (None, loaded.verb):
        how = "from Python" if loaded.verb == "describe" else f"with `zoo {loaded.verb}`"
        raise ZooError(f"{arguments.model} is not for `zoo {verb}`; use it {how}")
    return loaded


def add_layout_options(parser: argparse.ArgumentParser, *names: str) -> None:
    group = parser.add_argument_group("subtitle options")
    for name in names:
        default = getattr(Layout, name)
        about = f"{_LAYOUT_HELP[name]} (default: {default})"
        group.add_argument(f"--{name}", type=type(default), metavar="N", help=about)


def given_layout(arguments: argparse.Namespace, applies: bool) -> Layout:
    given = {name: getattr(arguments, name, None) for name in vars(Layout())}
    limits = {name: value for name, value in given.items() if value is not None}
    if limits and not applies:
        raise ZooError(f"--{min(limits)} applies only to subtitles")
    return Layout(**limits)


def check_writable(output: Path) -> None:
    """Raises `ZooError` for an unwritable output now, rather than after the slow decoding."""
    if output.is_dir():
        raise ZooError(f"{output} is a folder; give --output a file's name")
    with staging(output.parent):
        pass


def refuse_flags(arguments: argparse.Namespace, names: Sequence[str], mode: str) -> None:
    for name in names:
        if getattr(arguments, name):
            raise ZooError(f"--{name} does not apply to {mode}; leave it out")


def add_text_input(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", nargs="*", metavar="TEXT", help="the inputs; without any, --input is read")
    add("--input", metavar="FILE", help="read one input from each line (default: -, for stdin)")


def read_text_input(arguments: argparse.Namespace) -> LineGroups:
    """Returns the input lines in groups. Answer each group before waiting for the next one."""
    if arguments.text and arguments.input:
        raise ZooError("give either TEXT or --input, not both")
    if arguments.text:
        return iter([arguments.text])
    source = arguments.input or "-"
    groups = read_groups(source)
    if Path(source).is_fifo() or source == "-":
        return _prompted(groups) if sys.stdin.isatty() and source == "-" else groups
    # Read the first group now, so that a missing file is reported before the model loads.
    return itertools.chain(list(itertools.islice(groups, 1)), groups)


def _prompted(groups: LineGroups) -> LineGroups:
    print("Type a line; Ctrl-D ends.", file=sys.stderr)
    yield from groups


def answer_lines(
    groups: LineGroups, answer: Callable[[list[str], int], Iterable[str | ZooError]], as_json: bool
) -> None:
    """Prints `answer(lines, first_line_number)` for each group. Reports bad lines and continues."""
    number, failed = 1, False
    for group in groups:
        lines = ["" if isinstance(line, ZooError) else line for line in group]
        for line, output in zip(group, answer(lines, number), strict=True):
            for error in [item for item in (line, output) if isinstance(item, ZooError)]:
                print(f"error: {error}", file=sys.stderr)
                failed = True
                output = "null" if as_json else ""  # Output line N must match input line N.
            print(output)
        number += len(group)
    if failed:
        sys.exit(1)
