"""`zoo generate --chat`: each line in is the user's next turn."""

import argparse
import json
import sys
from collections.abc import Iterator
from typing import Any

from zoo._core.errors import ZooError
from zoo.cli.options import load_model
from zoo.pretrained.catalogue import DEFAULT_CHAT, DEFAULT_TRANSLATOR

_NOT_FOR_CHAT = ("n_best", "target_prefix", "draft_file", "glossary", "split", "prose")


def run(arguments: argparse.Namespace, groups: Iterator[list[Any]]) -> None:
    for name in (x for x in _NOT_FOR_CHAT if getattr(arguments, x)):
        raise ZooError(f"--{name} does not apply to --chat")
    from zoo.inference.text.chat import Chat

    if arguments.model == DEFAULT_TRANSLATOR:  # which cannot chat
        arguments.model = DEFAULT_CHAT
    chat, failed = Chat(load_model(arguments, "translate"), arguments.system), False
    for number, line in enumerate((line for group in groups for line in group), start=1):
        try:
            if isinstance(line, ZooError):
                raise line
            if line.strip():
                _answer(chat, line, arguments.json)
        except ZooError as error:
            place = "" if error is line else f"line {number}: "
            print(f"error: {place}{error}", file=sys.stderr)
            print("null" if arguments.json else "")
            failed = True
    if failed:
        sys.exit(1)


def _answer(chat: Any, line: str, as_json: bool) -> None:
    if as_json:
        reply = chat(line)
        warnings = {"warnings": reply.warnings} if reply.warnings else {}
        print(json.dumps(reply._asdict() | warnings, ensure_ascii=False))
        return
    reply = chat(line, lambda piece: print(piece, end="", flush=True))
    print("\n")  # A reply may have several lines, so a blank one ends it.
    if not reply.complete:
        print(f"warning: {reply.warnings[-1]}", file=sys.stderr)
