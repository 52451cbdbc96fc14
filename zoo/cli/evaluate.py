"""Score a model's translations against references, with BLEU and chrF."""

import argparse
import json
from pathlib import Path

import zoo
from zoo.cli.options import add_model_options, model_options
from zoo.data.pairs import read_pairs, read_parallel
from zoo.errors import ZooError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, metavar="FILE", help="an input on each line")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="its translation")
    parser.add_argument("--data", metavar="FILE", help="or both in one TSV, CSV or JSONL file")
    parser.add_argument("--columns", metavar="SOURCE,TARGET", help="their names in --data")
    parser.add_argument(
        "--tokenize",
        choices=["13a", "none", "intl", "char", "zh"],
        default="13a",
        help="sacreBLEU's tokenizer; none suits text that is already tokenised (default: 13a)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.data and not (arguments.source or arguments.reference):
        corpus = read_pairs(arguments.data, arguments.columns and arguments.columns.split(","))
    elif arguments.source and arguments.reference and not arguments.data:
        corpus = read_parallel(arguments.source, arguments.reference)
    else:
        raise ZooError("give either --source and --reference, or --data")
    translator = zoo.load(arguments.model, progress=True, **model_options(arguments))

    from zoo.training.evaluation import evaluate

    scores = evaluate(translator, corpus, arguments.tokenize)
    if arguments.json:
        print(json.dumps(scores))
        return
    for name, value in scores.items():
        print(f"{name:<10} {value:.2f}" if isinstance(value, float) else f"{name:<10} {value}")
