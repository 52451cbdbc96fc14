"""Translate text or subtitles, or generate from text: one line out for each line in."""

import argparse
import itertools
import json
import logging
import re
from collections.abc import Iterator
from typing import Any

from zoo._core.errors import ZooError
from zoo.cli import chat
from zoo.cli.options import (
    add_layout_options,
    add_model_options,
    add_text_input,
    answer_lines,
    given_layout,
    load_model,
    read_text_input,
)
from zoo.inference.subtitles import Layout
from zoo.inference.text import markdown
from zoo.inference.text.markdown import CodeBlocks
from zoo.inference.text.subtitle_files import SubtitleFile, is_subtitles

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_text_input(parser)
    parser.add_argument("--target_prefix", metavar="TEXT", help="force how each output starts")
    parser.add_argument(
        "--draft_file",
        metavar="FILE",
        help="a likely output for each line, which speeds up greedy search",
    )
    parser.add_argument("--json", action="store_true", help="print JSON objects, with scores")
    parser.add_argument("--n_best", type=int, metavar="N", help="list this many outputs, as JSON")
    parser.add_argument("--chat", action="store_true", help="talk: each line is your next turn")
    parser.add_argument("--system", metavar="TEXT", help="a chat's system message")
    add_layout_options(parser, "max_line_width", "max_lines")
    add_model_options(parser, ["search", "text", "terminology", "parallel", "running"])


def run(arguments: argparse.Namespace) -> None:
    has_cues = is_subtitles(arguments.input)
    layout, groups = given_layout(arguments, has_cues), read_text_input(arguments)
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
    has_blocks = translator.stored.role == "translator" and not arguments.text
    joins = is_markdown and has_blocks and not (arguments.n_best or drafts)
    blocks, may_warn = CodeBlocks(is_markdown), has_blocks
    if joins:  # A paragraph must not lie in two groups.
        groups = iter([list(itertools.chain(*groups))])

    def answer(lines: list[str], first: int) -> Iterator[str | ZooError]:
        nonlocal may_warn
        parts = [
            blocks.split(x, i) if has_blocks else ("", x, "") for i, x in enumerate(lines, first)
        ]
        prose = [text for _, text, _ in parts]
        if joins:
            whole = ["" if start or end else text for start, text, end in parts]
            runs = list(markdown.sentence_runs(whole))
        else:
            runs = [range(i, i + 1) for i in range(len(lines))]
            may_warn = may_warn and not _warn_if_wrapped(prose, first, is_markdown)
        # A run's text stands on its first line, so that lines keep their numbers.
        texts = [
            markdown.joined(prose[i : run.stop]) if i == run.start else ""
            for run in runs
            for i in run
        ]
        how: dict[str, Any] = {"first_line": first, "keep_going": True, "progress": len(lines) > 1}
        how["draft_file"] = drafts and drafts[first - 1 : first - 1 + len(lines)]
        results = translator.stream(texts, arguments.target_prefix, **how)
        for run in runs:
            found, *_ = itertools.islice(results, len(run))
            if isinstance(found, ZooError):
                yield from [found] * len(run)
                continue
            for warning in found[0].warnings:
                logger.warning(f"line {first + run.start}: {warning}")
            start, _, end = parts[run.start]
            records = [_record(x, start + x.text + end) for x in found]
            record = records[0] | ({"n_best": records} if arguments.n_best else {})
            for text in markdown.wrapped_like(records[0]["text"], prose[run.start : run.stop]):
                line = re.sub(r" ?[\r\n]\s*", " ", text)  # Line N must answer line N.
                yield json.dumps(record | {"text": text}, ensure_ascii=False) if as_json else line

    answer_lines(groups, answer, as_json)
    if blocks.opened:
        logger.warning(f"line {blocks.opened}: this block never ends, so the rest was kept")


def _warn_if_wrapped(lines: list[str], first: int, is_markdown: bool) -> bool:
    way = "do without --n_best and --draft_file" if is_markdown else "read it from an .md file"
    for number, (before, line) in enumerate(itertools.pairwise(lines), first + 1):
        if markdown.seems_wrapped(before, line):
            logger.warning(
                f"line {number} seems to go on from the one before, but each line is "
                f"translated alone; join a paragraph's lines, or {way}"
            )
            return True
    return False


def _with_drafts(path: str, groups: Iterator[list[Any]]) -> tuple[list[str], Iterator[list[Any]]]:
    """Reads all the input first, so that files which do not pair up are refused before any work."""
    from zoo.inference.drafts import read_drafts

    read = list(groups)
    return read_drafts(path, sum(map(len, read))), iter(read)


def _record(translation: Any, text: str) -> dict[str, Any]:
    more = {x: getattr(translation, x) for x in ("warnings", "tokens_per_pass")}
    return translation._asdict() | {"text": text} | {name: x for name, x in more.items() if x}


def _translate_subtitles(arguments: argparse.Namespace, layout: Layout) -> None:
    def warn(line: int, message: str) -> None:
        logger.warning(f"{arguments.input}:{line}: {message}")

    for name in (
        x for x in ("json", "n_best", "target_prefix", "draft_file") if getattr(arguments, x)
    ):
        raise ZooError(f"--{name} does not apply to subtitles")
    subtitles, translator = SubtitleFile(arguments.input), load_model(arguments, "translate")
    if translator.stored.role != "translator":
        raise ZooError(
            f"subtitles need a translator of prose; give {arguments.model} --prose, or a --prefix "
            "that says what to translate"
        )
    sentences, texts = subtitles.sentences(translator.stored.processor.language), []
    results = translator.search([text for _, text in sentences], progress=True)
    for (line, _), (best, *_) in zip(sentences, results, strict=True):
        texts.append(best.text)
        for warning in best.warnings:
            warn(line, warning)
    print(subtitles.translated(texts, layout, warn), end="")
