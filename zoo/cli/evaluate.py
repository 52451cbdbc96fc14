"""Score a model, or a file of outputs: BLEU, WER, accuracy, perplexity, or its task's own score."""

import argparse
import json
from pathlib import Path

from zoo._core.errors import ZooError
from zoo.cli.guard import check_listed_files
from zoo.cli.options import add_model_options, check_writable, load_model
from zoo.data.corpus import read_aligned
from zoo.kinds.base import EvaluationData
from zoo.pretrained.catalogue import BUNDLED_TRANSLATOR


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", type=Path, metavar="FILE", help="the model's inputs, one on each line")
    add("--reference", type=Path, metavar="FILE", help="the correct outputs, one on each line")
    add("--data", metavar="FILE", help="inputs and references in the training recipe's format")
    add("--columns", metavar="SOURCE,TARGET", help="the names of the columns to read from --data")
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--output", type=Path, metavar="FILE", help="save the outputs, one a line")
    files.add_argument(
        "--hypotheses",
        type=Path,
        metavar="FILE",
        help="score these outputs, one a line, without decoding; --model only selects the metrics",
    )
    add(
        "--tokenize",
        choices=["13a", "none", "intl", "char", "zh"],
        help="sacreBLEU's tokenizer; none suits text that is already tokenised "
        "(default: 13a; zh or char for a script without spaces)",
    )
    add("--json", action="store_true", help="print the scores as one JSON object")
    add_model_options(
        parser, ["search", "text", "terminology", "parallel", "speech", "voice", "running"]
    )


def run(arguments: argparse.Namespace) -> None:
    source = arguments.source or (arguments.reference and arguments.hypotheses)
    has_source, has_reference = bool(source), bool(arguments.reference)
    if has_source != has_reference or has_source == bool(arguments.data):
        raise ZooError("give --source and --reference, or --hypotheses and --reference, or --data")
    corpus = None if arguments.data else read_aligned(source, arguments.reference)
    if arguments.output:
        check_writable(arguments.output)
    if arguments.hypotheses and arguments.model is None:
        # Nothing is decoded, and every translator has the same metrics in every language.
        arguments.model = BUNDLED_TRANSLATOR
        arguments.prefix = arguments.source_language = arguments.target_language = None
    loaded = load_model(arguments, progress=True)
    columns = arguments.columns.split(",") if arguments.columns else None
    kind = loaded.stored.kind
    examples = kind.read_examples(loaded, EvaluationData(arguments.data, columns, corpus))
    evaluator = kind.evaluator(loaded, examples, arguments.tokenize)
    check_listed_files(arguments, evaluator.files)
    if not evaluator.lines and (arguments.output or arguments.hypotheses):
        flag = "--output" if arguments.output else "--hypotheses"
        raise ZooError(f"this model is scored by perplexity, which has no outputs; omit {flag}")
    if corpus:  # Blank lines count, so that other tools can pair the files up.
        evaluator = evaluator._replace(lines=[pair.line for pair in corpus.pairs])
    hypotheses = arguments.hypotheses
    scores = evaluator.score_file(hypotheses) if hypotheses else evaluator.run(arguments.output)
    if arguments.json:
        print(json.dumps(scores))
        return
    if evaluator.table:
        print(evaluator.table(scores))
    for name, value in scores.items():
        if not isinstance(value, dict):
            print(f"{name:<14} {value:.2f}" if isinstance(value, float) else f"{name:<14} {value}")
