"""Score a model, or a file of outputs: BLEU, WER, accuracy, perplexity, or its task's own score."""

import argparse
import json
from pathlib import Path

from zoo._core.errors import ZooError
from zoo.cli.guard import check_listed_files
from zoo.cli.options import add_model_options, check_writable, load_model, refuse_flags
from zoo.data.corpus import read_aligned
from zoo.kinds.base import EvaluationData
from zoo.pretrained.catalogue import BUNDLED_TRANSLATOR

# The keys of `TEXT_METRICS`, whose package imports Keras.
METRICS = ("bleu", "chrf", "ter", "exact_match", "cer", "wer")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", type=Path, metavar="FILE", help="the model's inputs, one on each line")
    about = "the correct outputs, one on each line; give several files for several references"
    add("--reference", type=Path, action="extend", nargs="+", metavar="FILE", help=about)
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
        "--metric",
        type=str.lower,
        choices=METRICS,
        action="extend",
        nargs="+",
        metavar="NAME",
        help=f"any of {', '.join(METRICS)} (default: bleu and chrf; for speech, wer and cer)",
    )
    add(
        "--baseline",
        type=Path,
        metavar="FILE",
        help="compare with these outputs, one a line, by a paired bootstrap test",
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
    if arguments.tokenize and arguments.metric and "bleu" not in arguments.metric:
        raise ZooError("--tokenize applies only to BLEU; add --metric bleu, or leave it out")
    corpus = None if arguments.data else read_aligned(source, arguments.reference[0])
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
    if not evaluator.lines:
        flags = ("output", "hypotheses", "baseline")
        refuse_flags(arguments, flags, "a model that is scored by perplexity, which has no outputs")
    references = baseline = None
    if corpus:  # Blank lines count, so that other tools can pair the files up.
        evaluator = evaluator._replace(lines=[pair.line for pair in corpus.pairs])
        if others := arguments.reference[1:]:
            references = [corpus.targets, *map(evaluator.read, others)]
    if arguments.baseline:
        baseline = evaluator.read(arguments.baseline)
    evaluator = evaluator.with_scoring(arguments.metric, references, baseline)
    if arguments.hypotheses:
        scores = evaluator.score(evaluator.read(arguments.hypotheses))
    else:
        scores = evaluator.run(arguments.output)
    if arguments.json:
        print(json.dumps(scores))
        return
    if evaluator.table:
        print(evaluator.table(scores))
    for name, value in scores.items():
        if not isinstance(value, dict):
            print(f"{name:<14} {value:.2f}" if isinstance(value, float) else f"{name:<14} {value}")
    if arguments.baseline:
        from zoo.training.significance import comparison_table

        print(f"\n{comparison_table(scores['comparison'])}")
