"""Run a classifier or a tagger: print each input line's label, or word/TAG for each word."""

import argparse
import json
from collections.abc import Iterator

from zoo.cli.options import (
    add_model_options,
    add_text_input,
    answer_lines,
    load_model,
    read_text_input,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_text_input(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with probabilities")
    add_model_options(parser, ["running"])


def run(arguments: argparse.Namespace) -> None:
    groups = read_text_input(arguments)
    predictor = load_model(arguments, "predict")

    def answer(lines: list[str], _: int) -> Iterator[str]:
        for words, labels, probabilities in predictor.stream(lines, progress=len(lines) > 1):
            rows = probabilities.round(6).tolist()
            if predictor.stored.tags_words:
                line = " ".join(f"{word}/{tag}" for word, tag in zip(words, labels, strict=True))
                record = {"words": words, "tags": labels, "probabilities": list(map(max, rows))}
            else:
                line = "".join(labels)
                by_label = dict(zip(predictor.labels, rows[0], strict=True)) if rows else {}
                record = {"label": line, "probabilities": by_label}
            yield json.dumps(record, ensure_ascii=False) if arguments.json else line

    answer_lines(groups, answer, arguments.json)
