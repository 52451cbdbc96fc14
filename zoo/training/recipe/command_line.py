"""Checks a recipe's command line, so that no flag is ignored and no input is overwritten."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from absl import flags

from zoo._core.errors import ZooError
from zoo._core.files import check_outputs
from zoo.pretrained.folder import CARD, CONFIG, WEIGHTS
from zoo.pretrained.tokenizer_file import TOKENIZERS
from zoo.training.checkpoints import Checkpoints
from zoo.training.recipe.flags import CORPUS_FLAGS, LANGUAGES_PREFIX, NOT_REPEATED
from zoo.training.reporting import CURVE, FLAGFILE, event_files

_WRITTEN = (CONFIG, WEIGHTS, CARD, *TOKENIZERS, CURVE, FLAGFILE)
_MODEL_FLAGS = (
    "init_from",
    "teacher",
    "ensemble",
    "backbone",
    "reverse_model",
)  # Each may name a model folder.


class CommandLine(NamedTuple):
    """A recipe's arguments, with the flagfiles expanded.

    Attributes:
        arguments: what absl should parse. If a flag is repeated, the last value wins.
        flagfiles: every flagfile that was read.
        origins: for each flag that takes one value or names corpora, where it was given.
    """

    arguments: list[str]
    flagfiles: list[Path]
    origins: dict[str, str]


def read_command_line(
    arguments: Sequence[str],
    known: flags.FlagValues,
    origin: str = "the command line",
    parents: tuple[Path, ...] = (),
) -> CommandLine:
    """Expands flagfiles. Refuses a flag given twice in one place, or by two sibling flagfiles.

    A flag overrides the flagfiles that are named beside it, in either order. So a `--train`
    replaces all of theirs. `origin` says where the `arguments` came from, and `parents` are the
    flagfiles that included that place.
    """
    direct: list[str] = []
    origins: dict[str, str] = {}
    included = CommandLine([], [], {})
    for name, words in _split(arguments, known):
        if name == "flagfile":
            inner = _read_flagfile(words, known, parents)
            if shared := sorted(inner.origins.keys() & included.origins.keys()):
                places = f"{included.origins[shared[0]]} and in {inner.origins[shared[0]]}"
                raise ZooError(f"--{shared[0]} is given in {places}; keep one")
            included.arguments.extend(inner.arguments)
            included.flagfiles.extend(inner.flagfiles)
            included.origins.update(inner.origins)
            continue
        takes_one = name in known and not isinstance(known[name], flags.MultiFlag)
        if takes_one and name in origins:
            raise ZooError(f"--{name} is given twice in {origin}, but takes one value; keep one")
        if takes_one or name in (*CORPUS_FLAGS, "ensemble"):
            origins[name] = origin
        direct += words
    inherited = _split(included.arguments, known)
    kept = [word for name, words in inherited if name not in origins for word in words]
    return CommandLine(kept + direct, included.flagfiles, included.origins | origins)


def check_inputs_survive(
    known: flags.FlagValues, flagfiles: Sequence[Path], output_dir: Path
) -> None:
    """Refuses a run that would replace or delete a file that one of its flags names."""
    inputs = [("flagfile", str(path)) for path in flagfiles if not _is_written_by_a_run(path)]
    for name in known:
        if known[name].present and name != "output_dir":
            inputs += [(known[name].name, path) for path in _paths_in(known[name].value)]
    checkpoints = Checkpoints(output_dir)
    outputs = [output_dir / name for name in _WRITTEN] + event_files(output_dir)
    for folder in map(checkpoints.path, checkpoints.steps()):
        outputs += folder.rglob("*")
    named = [
        (f"--{name} {path}", Path(path, CONFIG) if name in _MODEL_FLAGS else path)
        for name, path in inputs
    ]
    check_outputs({"standard output": sys.stdout}, named)
    for output in outputs:  # One at a time, since a tool may have linked equal checkpoint files.
        check_outputs({f"{output}, in --output_dir,": output}, named)


def _split(arguments: Sequence[str], known: flags.FlagValues) -> Iterator[tuple[str, list[str]]]:
    """Yields each flag's full name and its one or two words, as absl parses them; "" if no flag."""
    rest = list(arguments)
    while rest:
        word = rest.pop(0)
        name, has_value, _ = word.removeprefix("-").removeprefix("-").partition("=")
        if not word.startswith("-"):
            yield "", [word]
        elif name == "flagfile" or (name in known and not known[name].boolean):
            value = [rest.pop(0)] if rest and not has_value else []
            yield known[name].name if name in known else name, [word, *value]
        else:
            name = name if name in known else name.removeprefix("no")
            is_switch = name in known and known[name].boolean
            yield known[name].name if is_switch else "", [word]


def _read_flagfile(
    words: list[str], known: flags.FlagValues, parents: tuple[Path, ...]
) -> CommandLine:
    name = words[1] if len(words) > 1 else words[0].partition("=")[2]
    if not name.strip():
        raise ZooError("--flagfile needs the name of a file")
    path = Path(name.strip()).expanduser()
    if path.resolve() in parents:
        raise ZooError(f"{path} includes itself; remove that --flagfile")
    lines = [line.strip() for line in path.read_text("utf-8", "surrogateescape").split("\n")]
    lines = [line for line in lines if line and not line.startswith(("#", "//"))]
    parsed = read_command_line(lines, known, str(path), (*parents, path.resolve()))
    return parsed._replace(flagfiles=[path, *parsed.flagfiles])


def _is_written_by_a_run(path: Path) -> bool:
    """Whether `path` is an unedited `flags.txt`, which a run may both read and update."""
    if not path.is_file():
        return False
    lines = path.read_text("utf-8", "surrogateescape").removesuffix("\n").split("\n")
    if not all(re.match(r"--\w+=", line) for line in lines):
        return False
    names = [line[2:].partition("=")[0] for line in lines]
    return names == sorted(names) and "seed" in names and not set(names) & set(NOT_REPEATED)


def _paths_in(value: object) -> list[str]:
    """Returns the possible paths in a flag's value: all of it, and each side of a comma."""
    if isinstance(value, list):
        return [path for item in value for path in _paths_in(item)]
    if not isinstance(value, str):
        return []
    paths = [value]
    if prefix := LANGUAGES_PREFIX.match(value):
        paths += _paths_in(value[prefix.end() :])
    for comma in re.finditer(",", value):
        paths += [value[: comma.start()], value[comma.end() :].strip()]
    return [path for path in paths if path]
