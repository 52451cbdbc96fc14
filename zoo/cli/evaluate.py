"""Score a model against references: BLEU, WER, accuracy, or its task's own score."""

import argparse
import json
from pathlib import Path
from typing import Any

from zoo.cli.options import add_model_options, load_model
from zoo.data.pairs import read_aligned
from zoo.errors import ZooError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, metavar="FILE", help="an input on each line")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="its translation")
    parser.add_argument(
        "--data", metavar="FILE", help="or data in the form that the model's recipe reads"
    )
    parser.add_argument("--columns", metavar="SOURCE,TARGET", help="their names in --data")
    parser.add_argument(
        "--tokenize",
        choices=["13a", "none", "intl", "char", "zh"],
        default="13a",
        help="sacreBLEU's tokenizer; none suits text that is already tokenised (default: 13a)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(
        parser, ["search", "text", "terminology", "parallel", "speech", "voice", "running"]
    )


def run(arguments: argparse.Namespace) -> None:
    if (bool(arguments.source), bool(arguments.reference)) != (not arguments.data,) * 2:
        raise ZooError("give either --source and --reference, or --data")
    corpus = None if arguments.data else read_aligned(arguments.source, arguments.reference)
    loaded = load_model(arguments, progress=True)
    columns = arguments.columns and arguments.columns.split(",")

    from zoo import data, training
    from zoo.training.labelling import confusion_table

    scores: dict[str, Any]
    if loaded.verb == "translate" and loaded.task is None:
        corpus = corpus or data.read_pairs(arguments.data, columns)
        scores = training.evaluate(loaded, corpus, arguments.tokenize)
    elif corpus and not (loaded.verb == "translate" and loaded.task == "summarisation"):
        raise ZooError("this model needs --data, in the form that its recipe reads")
    elif loaded.verb == "transcribe":
        scores = training.evaluate_speech(loaded, data.read_clips(arguments.data, columns))
    elif loaded.verb == "predict":
        read = data.read_tagged if loaded.label_model.tags_words else data.read_classified
        scores = training.evaluate_labels(loaded, read(arguments.data, columns))
    else:
        symbols = loaded.stored.symbols
        corpus = corpus or data.read_task(loaded.task, arguments.data, columns, symbols)
        scores = training.evaluate_task(loaded, corpus)
    if arguments.json:
        print(json.dumps(scores))
        return
    if "confusion" in scores:
        print(confusion_table(scores))
    for name, value in scores.items():
        if not isinstance(value, dict):
            print(f"{name:<14} {value:.2f}" if isinstance(value, float) else f"{name:<14} {value}")
