"""Translate text, or generate from it: one line out for each line in."""

import argparse
import json
import re

from zoo.cli.options import add_model_options, add_text_input, load_model, read_text_input
from zoo.pipelines.translator import warn_of_cuts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_text_input(parser)
    parser.add_argument("--target_prefix", metavar="TEXT", help="force how each output starts")
    parser.add_argument("--json", action="store_true", help="print JSON objects, with scores")
    parser.add_argument("--n_best", type=int, metavar="N", help="list this many outputs, as JSON")
    add_model_options(parser, ["search", "text", "parallel", "running"])


def run(arguments: argparse.Namespace) -> None:
    lines, streaming = read_text_input(arguments)
    translator = load_model(arguments, "translate", n_best=arguments.n_best)
    for found in warn_of_cuts(translator.stream(lines, arguments.target_prefix, **streaming)):
        record = found[0]._asdict()
        if arguments.n_best:
            record["n_best"] = [translation._asdict() for translation in found]
        as_json = arguments.json or (arguments.n_best or 1) > 1
        line = re.sub(r"\s*[\r\n]\s*", " ", found[0].text)  # Line N must answer line N.
        print(json.dumps(record, ensure_ascii=False) if as_json else line)
