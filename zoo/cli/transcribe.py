"""Transcribe audio or video files of any length."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo.cli.options import add_layout_options, add_model_options, given_layout, load_model
from zoo.inference import subtitles
from zoo.inference.speech.transcript import Segment, Transcript, text_pieces
from zoo.inference.speech.tts import DEFAULT_VOICE, speaker_for
from zoo.inference.subtitles import Layout
from zoo.pretrained.catalogue import DEFAULT_TRANSCRIBER

_SUFFIXES = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", nargs="+", type=Path, metavar="AUDIO", help="a recording's file, or - for stdin")
    about = "write plain text (the default), JSON with word times, or SRT or WebVTT subtitles"
    add("--format", choices=list(_SUFFIXES), default="text", help=about)
    about = "mix the channels (the default), or transcribe each separately, as for a call's sides"
    add("--channels", choices=["mix", "separate"], default="mix", help=about)
    about = "with --format json: refuse a model that can only estimate the times of words"
    add("--word_timestamps", action="store_true", help=about)
    add("--output_dir", type=Path, help="write one transcript for each recording into this folder")
    add("--overwrite", action="store_true", help="replace output files that already exist")
    add("--speak", type=Path, metavar="OUT.wav", help="also synthesise the text into this WAV file")
    add("--voice", help=f"the Piper voice for --speak, by name or file (default: {DEFAULT_VOICE})")
    add_layout_options(parser, "max_line_width", "max_lines", "max_cue_seconds")
    groups = ["speech", "voice", "search", "parallel", "running"]
    add_model_options(parser, groups, DEFAULT_TRANSCRIBER)


def run(arguments: argparse.Namespace) -> None:
    form = arguments.format
    has_cues = form in ("srt", "vtt")
    layout = given_layout(arguments, has_cues)
    if arguments.word_timestamps and form != "json":
        raise ZooError("--word_timestamps needs --format json")
    one_line_each = form == "json" or (form == "text" and arguments.channels == "mix")
    if not one_line_each and len(arguments.audio) > 1 and not arguments.output_dir:
        what = "subtitles" if has_cues else "separate channels"
        raise ZooError(f"{what} for several recordings need --output_dir")
    destinations = _destinations(arguments)
    speaker = None
    if arguments.speak or arguments.voice:
        speaker = speaker_for(arguments.audio, arguments.speak, arguments.voice)
        if arguments.speak.expanduser().exists() and not arguments.overwrite:
            raise ZooError(f"{arguments.speak} exists; name another file, or use --overwrite")
    streaming = not destinations and form != "json"
    results = load_model(arguments, "transcribe").stream(
        arguments.audio,
        with_segments=streaming,
        channels=arguments.channels,
        timestamps=form != "text" or bool(speaker),
        word_timestamps=arguments.word_timestamps,
        progress=not (streaming and sys.stdout.isatty()),
    )
    failed = False
    for path in arguments.audio:
        outcome: list[Any] = []
        segments = _segments(results, outcome)
        pieces = subtitles.pieces(segments, form, layout) if has_cues else text_pieces(segments)
        for piece in pieces:
            print(piece if streaming else "", end="", flush=True)
        if isinstance(result := outcome[0], ZooError):
            print(f"error: {result}", file=sys.stderr)
            failed = True
            if not (destinations or has_cues):
                print("null" if form == "json" else "")  # Output line N must match file N.
        elif destinations:
            write_atomically(destinations[path], _content(result, path, form, layout).encode())
            print(destinations[path])
        elif not has_cues:
            print("" if streaming else _content(result, path, form, layout).rstrip())
    results.close()
    if speaker and not failed:
        speaker.speak(result, arguments.task == "translate")
    if failed:
        sys.exit(1)


def _segments(results: Iterator[Any], outcome: list[Any]) -> Iterator[Segment]:
    """Yields the next recording's segments, then appends its transcript or error to `outcome`."""
    while isinstance(result := next(results), Segment):
        yield result
    outcome.append(result)


def _content(transcript: Transcript, path: Path, form: str, layout: Layout) -> str:
    if form in ("srt", "vtt"):
        return "".join(subtitles.pieces(transcript.segments, form, layout))
    name = str(path).encode(errors="replace").decode()
    return (transcript.to_json(audio=name) if form == "json" else transcript.text) + "\n"


def output_path(arguments: argparse.Namespace, recording: Path) -> Path:
    """Returns the file in `--output_dir` that gets this recording's transcript."""
    stem = "stdin" if str(recording) == "-" else recording.stem
    return arguments.output_dir / (stem + _SUFFIXES[arguments.format])


def _destinations(arguments: argparse.Namespace) -> dict[Path, Path]:
    if not arguments.output_dir:
        return {}
    sources: dict[Path, Path] = {}
    for path in arguments.audio:
        destination = output_path(arguments, path)
        if sources.setdefault(destination, path) != path:
            raise ZooError(f"{sources[destination]} and {path} would both write {destination}")
        if destination.exists() and not arguments.overwrite:
            raise ZooError(f"{destination} exists; name another folder, or use --overwrite")
    return {path: destination for destination, path in sources.items()}
