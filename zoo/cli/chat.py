"""`zoo generate --chat`: each input line is the user's next turn."""

import argparse
import json
import sys
from typing import TYPE_CHECKING

from zoo._core.errors import ZooError
from zoo.cli.options import LineGroups, load_model, refuse_flags
from zoo.pretrained.catalogue import DEFAULT_CHAT

if TYPE_CHECKING:
    from zoo.inference.text.chat import Chat

_NOT_FOR_CHAT = ("n_best", "target_prefix", "draft_file", "glossary", "split", "prose")


def run(arguments: argparse.Namespace, groups: LineGroups) -> None:
    refuse_flags(arguments, _NOT_FOR_CHAT, "--chat")
    from zoo.inference.text.chat import Chat

    if arguments.model is None:  # The default translator cannot chat.
        arguments.model = DEFAULT_CHAT
    chat = Chat(load_model(arguments, "translate"), arguments.system)
    failed = False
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


def _answer(chat: "Chat", line: str, as_json: bool) -> None:
    if as_json:
        reply = chat(line)
        warnings = {"warnings": reply.warnings} if reply.warnings else {}
        print(json.dumps(reply._asdict() | warnings, ensure_ascii=False))
        return
    reply = chat(line, lambda piece: print(piece, end="", flush=True))
    print("\n")  # A reply may have several lines, so a blank line marks its end.
    if not reply.complete:
        print(f"warning: {reply.warnings[-1]}", file=sys.stderr)
