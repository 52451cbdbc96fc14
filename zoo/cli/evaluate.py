"""Score a model, or a file of outputs: BLEU, WER, accuracy, perplexity, or its task's own score."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from zoo import data
from zoo._core.errors import ZooError
from zoo._core.files import staging
from zoo.cli.guard import check_listed_files
from zoo.cli.options import add_model_options, load_model
from zoo.data.corpus import read_aligned
from zoo.data.lines import read_lines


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
    evaluator = _evaluator(load_model(arguments, progress=True), corpus, arguments)
    if corpus:  # Blank lines count, so that other tools can pair the files up.
        evaluator = evaluator._replace(lines=[pair.line for pair in corpus.pairs])
    given = arguments.hypotheses
    scores = evaluator.score_file(given) if given else evaluator.run(arguments.output)
    if arguments.json:
        print(json.dumps(scores))
        return
    if "confusion" in scores:
        from zoo.training.labelling import confusion_table

        print(confusion_table(scores))
    for name, value in scores.items():
        if not isinstance(value, dict):
            print(f"{name:<14} {value:.2f}" if isinstance(value, float) else f"{name:<14} {value}")


def _check_writable(output: Path) -> None:
    """Now, not after the model's work."""
    if output.is_dir():
        raise ZooError(f"{output} is a folder; give --output a file's name")
    with staging(output.parent):
        pass


def _evaluator(loaded: Any, corpus: data.Corpus | None, arguments: argparse.Namespace) -> Any:
    from zoo.training import evaluation, labelling, task_scores

    path, columns = arguments.data, arguments.columns and arguments.columns.split(",")
    if loaded.verb == "translate" and loaded.task is None:
        if loaded.stored.only_continues:
            return _perplexity(loaded, corpus, arguments)
        corpus = corpus or data.read_pairs(path, columns)
        return evaluation.translation_evaluator(loaded, corpus, arguments.tokenize)
    if corpus and not (loaded.verb == "translate" and loaded.task == "summarisation"):
        raise ZooError("this model needs --data, in the form that its recipe reads")
    if loaded.verb == "transcribe":
        clips = data.read_clips(path, columns)
        check_listed_files(arguments, clips)
        return evaluation.speech_evaluator(loaded, clips)
    if loaded.verb == "predict":
        read = data.read_tagged if loaded.stored.tags_words else data.read_classified
        return labelling.label_evaluator(loaded, read(path, columns))
    if loaded.verb != "translate":
        raise ZooError(f"{arguments.model} is of a kind that `zoo evaluate` has no score for")
    if loaded.task == "dialogue":
        _check_no_outputs(arguments)
    corpus = corpus or data.read_task(loaded.task, path, columns, loaded.stored.symbols)
    return task_scores.task_evaluator(loaded, corpus)


def _perplexity(loaded: Any, corpus: data.Corpus | None, arguments: argparse.Namespace) -> Any:
    from zoo.training import evaluate_perplexity
    from zoo.training.evaluation import Evaluator

    _check_no_outputs(arguments)
    path, columns = arguments.data, arguments.columns and arguments.columns.split(",")
    is_table = columns or re.search(r"\.(tsv|csv|jsonl|ndjson)(\.gz)?$", str(path), re.IGNORECASE)
    texts = corpus or (data.read_pairs(path, columns) if is_table else list(read_lines(path)))
    return Evaluator(lambda: ([], {}), lambda _: evaluate_perplexity(loaded, texts), ())


def _check_no_outputs(arguments: argparse.Namespace) -> None:
    if arguments.output or arguments.hypotheses:
        raise ZooError("this model is scored by perplexity, which has no outputs")
