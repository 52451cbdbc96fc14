"""Translate text or subtitles, or generate from a prompt: one output line for each input line."""

import argparse
import itertools
import json
import logging
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from zoo._core.errors import ZooError
from zoo.cli import chat
from zoo.cli.options import (
    LineGroups,
    add_layout_options,
    add_model_options,
    add_text_input,
    answer_lines,
    given_layout,
    load_model,
    read_text_input,
    refuse_flags,
)
from zoo.inference.subtitles import Layout
from zoo.inference.text import markdown
from zoo.inference.text.markdown import CodeBlocks
from zoo.inference.text.subtitle_files import SubtitleFile, is_subtitles

if TYPE_CHECKING:
    from zoo.inference.text.search import Translation

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_text_input(parser)
    add = parser.add_argument
    add("--target_prefix", metavar="TEXT", help="force each output to start with this text")
    add("--draft_file", metavar="FILE", help="speed up greedy search with a likely output per line")
    add("--json", action="store_true", help="print each output as a JSON object, with its score")
    add("--n_best", type=int, metavar="N", help="print the N best outputs for each input, as JSON")
    add("--chat", action="store_true", help="chat with a language model: each line is your turn")
    add("--system", metavar="TEXT", help="start a --chat with this system message")
    add_layout_options(parser, "max_line_width", "max_lines")
    add_model_options(parser, ["search", "text", "terminology", "parallel", "running"])


def run(arguments: argparse.Namespace) -> None:
    has_cues = is_subtitles(arguments.input)
    layout = given_layout(arguments, has_cues)
    groups = read_text_input(arguments)
    if arguments.chat:
        chat.run(arguments, groups)
        return
    if arguments.system:
        raise ZooError("--system applies only to --chat")
    if has_cues:
        _translate_subtitles(arguments, layout)
        return
    drafts = None
    if arguments.draft_file:
        drafts, groups = _with_drafts(arguments.draft_file, groups)
    translator = load_model(arguments, "translate", n_best=arguments.n_best)
    as_json = arguments.json or (arguments.n_best or 1) > 1
    is_markdown = (arguments.input or "").lower().endswith((".md", ".markdown"))
    skips_code = translator.stored.role == "translator" and not arguments.text
    joins_lines = is_markdown and skips_code and not (arguments.n_best or drafts)
    blocks = CodeBlocks(is_markdown)
    may_warn = skips_code
    if joins_lines:  # Read all the input at once, so that no paragraph is split between two groups.
        groups = iter([list(itertools.chain(*groups))])

    def answer(lines: list[str], first: int) -> Iterator[str | ZooError]:
        nonlocal may_warn
        parts = [  # Each line's leading markup, its text to translate, and its trailing markup.
            blocks.split(line, number) if skips_code else ("", line, "")
            for number, line in enumerate(lines, first)
        ]
        prose = [text for _, text, _ in parts]
        if joins_lines:
            whole = ["" if start or end else text for start, text, end in parts]
            runs = list(markdown.sentence_runs(whole))
        else:
            runs = [range(i, i + 1) for i in range(len(lines))]
            may_warn = may_warn and not _warn_if_wrapped(prose, first, is_markdown)
        # A run of wrapped lines is joined on its first line, so that line numbers stay right.
        texts = [
            markdown.joined(prose[i : run.stop]) if i == run.start else ""
            for run in runs
            for i in run
        ]
        options: dict[str, Any] = {
            "first_line": first,
            "keep_going": True,
            "progress": len(lines) > 1,
            "draft_file": drafts and drafts[first - 1 : first - 1 + len(lines)],
        }
        results = translator.stream(texts, arguments.target_prefix, **options)
        for run in runs:
            candidates, *_ = itertools.islice(results, len(run))
            if isinstance(candidates, ZooError):
                yield from [candidates] * len(run)
                continue
            for warning in candidates[0].warnings:
                logger.warning(f"line {first + run.start}: {warning}")
            start, _, end = parts[run.start]
            records = [_record(x, start + x.text + end) for x in candidates]
            record = records[0] | ({"n_best": records} if arguments.n_best else {})
            for text in markdown.wrapped_like(records[0]["text"], prose[run.start : run.stop]):
                line = re.sub(r" ?[\r\n]\s*", " ", text)  # Each input line gets one output line.
                yield json.dumps(record | {"text": text}, ensure_ascii=False) if as_json else line

    answer_lines(groups, answer, as_json)
    if blocks.opened:
        logger.warning(f"line {blocks.opened}: this block never ends, so the rest was kept")


def _warn_if_wrapped(lines: list[str], first: int, is_markdown: bool) -> bool:
    remedy = "do without --n_best and --draft_file" if is_markdown else "read it from an .md file"
    for number, (before, line) in enumerate(itertools.pairwise(lines), first + 1):
        if markdown.seems_wrapped(before, line):
            logger.warning(
                f"line {number} seems to continue the one before, but each line is "
                f"translated alone; join a paragraph's lines, or {remedy}"
            )
            return True
    return False


def _with_drafts(path: str, groups: LineGroups) -> tuple[list[str], LineGroups]:
    """Reads all the input first, so that files which do not pair up are refused before any work."""
    from zoo.inference.drafts import read_drafts

    read = list(groups)
    return read_drafts(path, sum(map(len, read))), iter(read)


def _record(translation: "Translation", text: str) -> dict[str, Any]:
    extras = {"warnings": translation.warnings, "tokens_per_pass": translation.tokens_per_pass}
    return translation._asdict() | {"text": text} | {name: x for name, x in extras.items() if x}


def _translate_subtitles(arguments: argparse.Namespace, layout: Layout) -> None:
    def warn(line: int, message: str) -> None:
        logger.warning(f"{arguments.input}:{line}: {message}")

    refuse_flags(arguments, ("json", "n_best", "target_prefix", "draft_file"), "subtitles")
    subtitles = SubtitleFile(arguments.input)
    translator = load_model(arguments, "translate")
    if translator.stored.role != "translator":
        raise ZooError(
            f"subtitles need a translator of prose; give {arguments.model} --prose, or a --prefix "
            "that says what to translate"
        )
    sentences = subtitles.sentences(translator.stored.processor.language)
    texts = []
    results = translator.search([text for _, text in sentences], progress=True)
    for (line, _), (best, *_) in zip(sentences, results, strict=True):
        texts.append(best.text)
        for warning in best.warnings:
            warn(line, warning)
    print(subtitles.translated(texts, layout, warn), end="")
