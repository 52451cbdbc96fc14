"""Refuses a command that would overwrite one of its own input files."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from zoo._core.files import check_outputs
from zoo.cli import transcribe
from zoo.pretrained.catalogue import BUNDLED, CATALOGUE
from zoo.pretrained.folder import MODEL_FILES

# The arguments that name files, by their `dest`. A test fails for a FILE flag that is in neither.
INPUTS = (
    "input",
    "source",
    "reference",
    "hypotheses",
    "baseline",
    "data",
    "glossary",
    "draft_file",
    "gold",
    "audio",
    "align",
    "images",
    "voice",
    "api_key_file",
)
OUTPUTS = ("output", "speak", "output_dir")
_MODELS = ("model", "ensemble", "draft", "rerank")


def check_files(arguments: argparse.Namespace) -> None:
    """Raises `ZooError` if the command would write to a file that it reads. It opens no file."""
    check_outputs(_outputs(arguments), _inputs(arguments))


def check_listed_files(arguments: argparse.Namespace, paths: Iterable[str]) -> None:
    """Raises `ZooError` if an output is among `paths`, the files that `--data` lists."""
    check_outputs(_outputs(arguments), [(path, path) for path in paths])


def _outputs(arguments: argparse.Namespace) -> dict[str, object]:
    outputs: dict[str, object] = {"standard output": sys.stdout}
    for name in OUTPUTS:
        if path := getattr(arguments, name, None):
            outputs[f"--{name} {path}"] = path
    if getattr(arguments, "output_dir", None):
        for recording in arguments.audio:
            path = transcribe.output_path(arguments, recording)
            outputs[f"{path}, in --output_dir,"] = path
    return outputs


def _inputs(arguments: argparse.Namespace) -> Iterator[tuple[str, object]]:
    """Yields each input's name for error messages, and its path (which may not exist) or stream."""
    for name in INPUTS:
        for path in _values(arguments, name):
            yield str(path), path
            if str(path) == "-":
                yield "standard input", sys.stdin
    if getattr(arguments, "text", None) == [] and not arguments.input:
        yield "standard input", sys.stdin
    for path in _sides(getattr(arguments, "data", None) or ""):
        yield path, path
    if voice := getattr(arguments, "voice", None):
        yield f"{voice}.json", f"{voice}.json"
    for module in arguments.modules or ():
        for file in _module_files(module):
            yield f"--import {module}", file
    for name in _MODELS:
        for model in _values(arguments, name):
            for file in model_files(model):
                yield f"{file.name} of --{name} {model}", file


def _values(arguments: argparse.Namespace, name: str) -> list[Any]:
    given = getattr(arguments, name, None) or []
    return given if isinstance(given, list) else [given]


def _sides(data: str) -> Iterator[str]:
    """Yields the files of `SOURCE,TARGET`. A path may hold a comma, so every comma is tried."""
    for index, character in enumerate(data):
        if character == ",":
            yield data[:index]
            yield data[index + 1 :].strip()


def _module_files(module: str) -> Iterator[Path]:
    """Yields the paths that `--import` may load. `find_spec` would run the parent packages."""
    if module.endswith(".py"):
        yield Path(module)
        return
    relative = module.replace(".", "/")
    for folder in [*sys.path, "."]:
        yield Path(folder, f"{relative}.py")
        yield Path(folder, relative, "__init__.py")


def model_files(model: str) -> Iterator[Path]:
    """Yields the files of a bundled model or a model folder. A Hugging Face id has none."""
    is_bundled = model in CATALOGUE and (BUNDLED / model).is_dir()
    folder = BUNDLED / model if is_bundled else Path(model).expanduser()
    for pattern in MODEL_FILES:
        yield from folder.glob(pattern)
