"""The `zoo` command. Each verb's module has `add_arguments` and `run`, and imports Keras late."""

import argparse
import os
from collections.abc import Sequence
from typing import Any, NoReturn

# NumPy reads this on import. Its few products here are small, and its idle threads would spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from zoo._core.errors import reported
from zoo._core.user_modules import HELP, import_modules
from zoo.cli import (
    detect,
    evaluate,
    explain,
    export,
    list_models,
    predict,
    serve,
    train,
    transcribe,
    translate,
)
from zoo.cli.guard import check_files

_VERBS = {
    "list": list_models,
    "translate": translate,
    "transcribe": transcribe,
    "predict": predict,
    "detect": detect,
    "evaluate": evaluate,
    "explain": explain,
    "train": train,
    "export": export,
    "serve": serve,
}
_ALIASES = {"translate": ["generate"]}
# Only flags with these actions may be repeated: "append", "extend", "append_const" and "count".
_REPEATABLE = (argparse._AppendAction, argparse._AppendConstAction, argparse._CountAction)


class _Parser(argparse.ArgumentParser):
    """Refuses a flag that is given twice, where argparse would keep only its last value."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._given: dict[str, argparse.Action] = {}  # by `dest`, which flags may share
        return super().parse_known_args(args, namespace)

    def _get_values(self, action: argparse.Action, arg_strings: list[str]) -> Any:
        # argparse calls this for each use of a flag, whatever its action, and has no public hook.
        if action.option_strings and not isinstance(action, _REPEATABLE):
            if (earlier := self._given.get(action.dest)) is action:
                raise argparse.ArgumentError(action, "given more than once")
            if earlier:
                other = "/".join(earlier.option_strings)
                raise argparse.ArgumentError(action, f"not allowed with argument {other}")
            self._given[action.dest] = action
        return super()._get_values(action, arg_strings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to import

        print(f"seq2seq-zoo {version('seq2seq-zoo')}")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    # Abbreviated flags would stop working when a later release adds a flag that starts alike.
    parser = _Parser(prog="zoo", description="Sequence-to-sequence models.", allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    for name, verb in _VERBS.items():
        summary = verb.__doc__
        verb_parser = verbs.add_parser(
            name,
            aliases=_ALIASES.get(name, []),
            help=summary,
            description=summary,
            allow_abbrev=False,
        )
        verb_parser.add_argument(
            "--import", action="append", dest="modules", metavar="MODULE", help=HELP
        )
        verb.add_arguments(verb_parser)
        verb_parser.set_defaults(run=verb.run)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = make_parser().parse_args(argv)
    with reported():
        check_files(arguments)
        import_modules(arguments.modules or ())
        arguments.run(arguments)
