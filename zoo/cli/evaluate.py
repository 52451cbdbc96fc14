"""Score a model, or a file of outputs: BLEU, WER, accuracy, perplexity, or its task's own score."""

import argparse
import json
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import staging
from zoo.cli.guard import check_listed_files
from zoo.cli.options import add_model_options, load_model
from zoo.data.corpus import read_aligned
from zoo.kinds.base import EvaluationData


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, metavar="FILE", help="an input on each line")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="its translation")
    parser.add_argument(
        "--data", metavar="FILE", help="or data in the form that the model's recipe reads"
    )
    parser.add_argument("--columns", metavar="SOURCE,TARGET", help="their names in --data")
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--output", type=Path, metavar="FILE", help="keep the outputs, one a line")
    files.add_argument(
        "--hypotheses",
        type=Path,
        metavar="FILE",
        help="score these outputs, one a line; --model then only says what kind they are",
    )
    parser.add_argument(
        "--tokenize",
        choices=["13a", "none", "intl", "char", "zh"],
        help="sacreBLEU's tokenizer; none suits text that is already tokenised "
        "(default: 13a; zh or char for a script without spaces)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(
        parser, ["search", "text", "terminology", "parallel", "speech", "voice", "running"]
    )


def run(arguments: argparse.Namespace) -> None:
    source = arguments.source or (arguments.reference and arguments.hypotheses)
    if (bool(source), bool(arguments.reference)) != (not arguments.data,) * 2:
        raise ZooError("give --source and --reference, or --hypotheses and --reference, or --data")
    corpus = None if arguments.data else read_aligned(source, arguments.reference)
    if arguments.output:
        _check_writable(arguments.output)
    loaded = load_model(arguments, progress=True)
    columns = arguments.columns.split(",") if arguments.columns else None
    kind = loaded.stored.kind
    examples = kind.read_examples(loaded, EvaluationData(arguments.data, columns, corpus))
    evaluator = kind.evaluator(loaded, examples, arguments.tokenize)
    check_listed_files(arguments, evaluator.files)
    if not evaluator.lines and (arguments.output or arguments.hypotheses):
        raise ZooError("this model is scored by perplexity, which has no outputs")
    if corpus:  # Blank lines count, so that other tools can pair the files up.
        evaluator = evaluator._replace(lines=[pair.line for pair in corpus.pairs])
    given = arguments.hypotheses
    scores = evaluator.score_file(given) if given else evaluator.run(arguments.output)
    if arguments.json:
        print(json.dumps(scores))
        return
    if evaluator.table:
        print(evaluator.table(scores))
    for name, value in scores.items():
        if not isinstance(value, dict):
            print(f"{name:<14} {value:.2f}" if isinstance(value, float) else f"{name:<14} {value}")


def _check_writable(output: Path) -> None:
    """Now, not after the model's work."""
    if output.is_dir():
        raise ZooError(f"{output} is a folder; give --output a file's name")
    with staging(output.parent):
        pass
