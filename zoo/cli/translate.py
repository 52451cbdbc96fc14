"""Translate lines of text or a whole document, or generate from a prompt."""

import argparse
import contextlib
import io
import itertools
import json
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo._core.errors import ZooError
from zoo.cli import chat
from zoo.cli.options import (
    LineGroups,
    add_layout_options,
    add_model_options,
    add_text_input,
    answer_lines,
    check_writable,
    given_layout,
    load_model,
    read_text_input,
    refuse_flags,
)
from zoo.inference import formats
from zoo.inference.formats.translating import write_file
from zoo.inference.text.wrapping import seems_wrapped

if TYPE_CHECKING:
    from zoo.inference.text.search import Translation

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_text_input(parser)
    add = parser.add_argument
    add(
        "--format",
        choices=list(formats.FORMATS),
        help="the input's (default: by its name, or lines)",
    )
    add("--output", type=Path, metavar="FILE", help="write the result here, once it is complete")
    add("--target_prefix", metavar="TEXT", help="force each output to start with this text")
    add("--draft_file", metavar="FILE", help="speed up greedy search with a likely output per line")
    add("--json", action="store_true", help="print each output as a JSON object, with its score")
    add("--n_best", type=int, metavar="N", help="print the N best outputs for each input, as JSON")
    add("--chat", action="store_true", help="chat with a language model: each line is your turn")
    add("--system", metavar="TEXT", help="start a --chat with this system message")
    add_layout_options(parser, "max_line_width", "max_lines")
    add_model_options(parser, ["search", "text", "terminology", "parallel", "running"])


def run(arguments: argparse.Namespace) -> None:
    if arguments.system and not arguments.chat:
        raise ZooError("--system applies only to --chat")
    if arguments.chat:
        refuse_flags(arguments, ("format", "output"), "--chat")
        chat.run(arguments, read_text_input(arguments))
        return
    file_format = formats.format_of(arguments.input or "-", arguments.format)
    given_layout(arguments, file_format in formats.SUBTITLES)
    if arguments.output:
        check_writable(arguments.output)
    if file_format != "lines":
        _translate_document(arguments, file_format)
    elif arguments.output:
        _translate_lines_to_file(arguments)
    else:
        _translate_lines(arguments)


def _translate_document(arguments: argparse.Namespace, file_format: str) -> None:
    about = f"{file_format} (see --format lines)"
    refuse_flags(arguments, ("json", "n_best", "target_prefix", "draft_file"), about)
    if arguments.text:
        raise ZooError(f"give {file_format} with --input or on standard input, not as TEXT")
    if file_format == "docx" and not arguments.output and sys.stdout.isatty():
        raise ZooError("a Word file cannot be printed; give --output FILE.docx")
    if arguments.input not in (None, "-"):
        Path(arguments.input).expanduser().stat()  # A missing file must not wait for the model.
    result = load_model(arguments, "translate").translate_file(
        arguments.input or "-",
        arguments.output,
        format=file_format,
        max_line_width=arguments.max_line_width,
        max_lines=arguments.max_lines,
        progress=True,
    )
    if not arguments.output:
        sys.stdout.flush()
        sys.stdout.buffer.write(result.content)
    if result.untranslated:
        sys.exit(1)


def _translate_lines_to_file(arguments: argparse.Namespace) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            _translate_lines(arguments)
        except SystemExit:  # A line was bad. The others have their answers all the same.
            write_file(arguments.output, printed.getvalue().encode())
            raise
    write_file(arguments.output, printed.getvalue().encode())


def _translate_lines(arguments: argparse.Namespace) -> None:
    """Answers each line as it comes, so that a pipe or a file of any length works."""
    groups = read_text_input(arguments)
    drafts = None
    if arguments.draft_file:
        drafts, groups = _with_drafts(arguments.draft_file, groups)
    translator = load_model(arguments, "translate", n_best=arguments.n_best)
    as_json = arguments.json or (arguments.n_best or 1) > 1
    # A raw model may have been trained on any text, and a declared format is not questioned.
    is_doubtful = translator.stored.processor.is_prose and not (arguments.text or arguments.format)
    may_warn = is_doubtful

    def answer(lines: list[str], first: int) -> Iterator[str | ZooError]:
        nonlocal may_warn
        if is_doubtful and first == 1:
            name = "standard input" if arguments.input in (None, "-") else arguments.input
            formats.check_not_structured(lines, name)
        may_warn = may_warn and not _warn_if_wrapped(lines, first)
        results = translator.stream(
            lines,
            arguments.target_prefix,
            first_line=first,
            keep_going=True,
            progress=len(lines) > 1,
            draft_file=drafts and drafts[first - 1 : first - 1 + len(lines)],
        )
        for number, candidates in enumerate(results, first):
            if isinstance(candidates, ZooError):
                yield candidates
                continue
            for warning in candidates[0].warnings:
                logger.warning(f"line {number}: {warning}")
            if as_json:
                records = list(map(_record, candidates))
                record = records[0] | ({"n_best": records} if arguments.n_best else {})
                yield json.dumps(record, ensure_ascii=False)
            else:  # Each input line gets one output line.
                yield re.sub(r" ?[\r\n]\s*", " ", candidates[0].text)

    answer_lines(groups, answer, as_json)


def _warn_if_wrapped(lines: list[str], first: int) -> bool:
    for number, (before, line) in enumerate(itertools.pairwise(lines), first + 1):
        if seems_wrapped(before, line):
            logger.warning(
                f"line {number} seems to continue the one before, but each line is "
                "translated alone; give --format text to join a paragraph's lines"
            )
            return True
    return False


def _with_drafts(path: str, groups: LineGroups) -> tuple[list[str], LineGroups]:
    """Reads all the input first, so that files which do not pair up are refused before any work."""
    from zoo.inference.drafts import read_drafts

    read = list(groups)
    return read_drafts(path, sum(map(len, read))), iter(read)


def _record(translation: "Translation") -> dict[str, Any]:
    extras = {"warnings": translation.warnings, "tokens_per_pass": translation.tokens_per_pass}
    return translation._asdict() | {name: x for name, x in extras.items() if x}
