"""Translate text, or generate from it: one line out for each line in."""

import argparse
import itertools
import json
import sys
from collections.abc import Iterator

from zoo.cli.options import add_model_options, load_model
from zoo.data.lines import read_lines
from zoo.errors import ZooError
from zoo.inference.texts import warn_of_cuts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT", help="inputs; else --input is read")
    parser.add_argument("--input", metavar="FILE", help="an input on each line (default: -, stdin)")
    parser.add_argument("--target_prefix", metavar="TEXT", help="force how each output starts")
    parser.add_argument("--json", action="store_true", help="print JSON objects, with scores")
    parser.add_argument("--n_best", type=int, metavar="N", help="list this many outputs, as JSON")
    add_model_options(parser, ["search", "text", "parallel", "running"])


def run(arguments: argparse.Namespace) -> None:
    if arguments.text and arguments.input:
        raise ZooError("give either TEXT or --input, not both")
    source = arguments.input or "-"
    typed = not arguments.text and source == "-" and sys.stdin.isatty()
    lines = iter(arguments.text) if arguments.text else _checked(source)
    translator = load_model(arguments, "text", n_best=arguments.n_best)
    if typed:
        print("Type a line to translate; Ctrl-D ends.", file=sys.stderr)
    results = translator.stream(
        lines, arguments.target_prefix, chunk_size=1 if typed else None, progress=not typed
    )
    for found in warn_of_cuts(results):
        record = found[0]._asdict()
        if arguments.n_best:
            record["n_best"] = [translation._asdict() for translation in found]
        as_json = arguments.json or (arguments.n_best or 1) > 1
        print(json.dumps(record, ensure_ascii=False) if as_json else found[0].text)


def _checked(source: str) -> Iterator[str]:
    """The lines, after a look at the first: a missing file should not wait for the model."""
    lines = read_lines(source)
    if source == "-":
        return lines
    return itertools.chain(list(itertools.islice(lines, 1)), lines)
