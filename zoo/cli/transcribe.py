"""Transcribe recordings: WAV, FLAC, MP3 or Ogg, of any length."""

import argparse
import sys
from pathlib import Path

from zoo.cli.options import add_model_options, load_model
from zoo.errors import ZooError
from zoo.files import write_atomically
from zoo.store.catalogue import DEFAULT_TRANSCRIBER

_SUFFIXES = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="+", type=Path, metavar="AUDIO")
    parser.add_argument("--format", choices=list(_SUFFIXES), default="text")
    parser.add_argument(
        "--word_timestamps", action="store_true", help="Whisper: time words in JSON"
    )
    parser.add_argument("--output_dir", type=Path, help="write a file for each recording here")
    parser.add_argument("--overwrite", action="store_true", help="replace files in --output_dir")
    add_model_options(parser, ["search", "parallel", "speech", "running"], DEFAULT_TRANSCRIBER)


def run(arguments: argparse.Namespace) -> None:
    form, subtitles = arguments.format, arguments.format in ("srt", "vtt")
    if arguments.word_timestamps and form != "json":
        raise ZooError("--word_timestamps needs --format json")
    if subtitles and len(arguments.audio) > 1 and not arguments.output_dir:
        raise ZooError("subtitles for several recordings need --output_dir")
    destinations = _destinations(arguments)
    transcriber = load_model(arguments, "transcribe")
    results = transcriber.stream(
        arguments.audio,
        timestamps=form != "text",
        word_timestamps=arguments.word_timestamps,
        progress=True,
    )
    failed = False
    for path, result in zip(arguments.audio, results, strict=True):
        name = str(path).encode(errors="replace").decode()
        if isinstance(result, ZooError):
            print(f"error: {result}", file=sys.stderr)
            failed = True
            if not (destinations or subtitles):
                print("null" if form == "json" else "")  # Line N still answers file N.
            continue
        lines = {"text": result.text, "json": result.to_json(audio=name)}
        content = getattr(result, f"to_{form}")() if subtitles else lines[form] + "\n"
        if destinations:
            write_atomically(destinations[path], content.encode())
        print(f"{destinations[path]}\n" if destinations else content, end="")
    if failed:
        sys.exit(1)


def _destinations(arguments: argparse.Namespace) -> dict[Path, Path]:
    sources: dict[Path, Path] = {}
    for path in arguments.audio if arguments.output_dir else ():
        destination = arguments.output_dir / (path.stem + _SUFFIXES[arguments.format])
        if sources.setdefault(destination, path) != path:
            raise ZooError(f"{sources[destination]} and {path} would both write {destination}")
        if destination.exists() and not arguments.overwrite:
            raise ZooError(f"{destination} exists; name another folder, or use --overwrite")
    return {path: destination for destination, path in sources.items()}
