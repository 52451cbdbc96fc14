"""Score a model against references: BLEU and chrF for text, WER and CER for speech."""

import argparse
import json
from pathlib import Path

from zoo.cli.options import add_model_options, load_model
from zoo.data.manifests import read_clips
from zoo.data.pairs import read_pairs, read_parallel
from zoo.errors import ZooError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, metavar="FILE", help="an input on each line")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="its translation")
    parser.add_argument(
        "--data", metavar="FILE", help="or a table of both; for speech, a manifest or folder"
    )
    parser.add_argument("--columns", metavar="SOURCE,TARGET", help="their names in --data")
    parser.add_argument(
        "--tokenize",
        choices=["13a", "none", "intl", "char", "zh"],
        default="13a",
        help="sacreBLEU's tokenizer; none suits text that is already tokenised (default: 13a)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(parser, ["search", "text", "parallel", "speech", "running"])


def run(arguments: argparse.Namespace) -> None:
    if (bool(arguments.source), bool(arguments.reference)) != (not arguments.data,) * 2:
        raise ZooError("give either --source and --reference, or --data")
    corpus = None if arguments.data else read_parallel(arguments.source, arguments.reference)
    loaded = load_model(arguments, progress=True)
    columns = arguments.columns and arguments.columns.split(",")

    from zoo.training import evaluate, evaluate_speech

    if loaded.source == "text":
        scores = evaluate(loaded, corpus or read_pairs(arguments.data, columns), arguments.tokenize)
    elif arguments.data:
        scores = evaluate_speech(loaded, read_clips(arguments.data, columns))
    else:
        raise ZooError("a speech model needs --data: a manifest or a LibriSpeech folder")
    if arguments.json:
        print(json.dumps(scores))
        return
    for name, value in scores.items():
        print(f"{name:<14} {value:.2f}" if isinstance(value, float) else f"{name:<14} {value}")
