"""Transcribe audio or video files of any length."""

import argparse
import contextlib
import hashlib
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import fingerprint
from zoo.cli.live import print_live
from zoo.cli.options import add_layout_options, add_model_options, given_layout, load_model
from zoo.cli.transcript_folder import TranscriptFolder, checksum
from zoo.inference import subtitles
from zoo.inference.speech.transcript import Segment, Transcript, text_pieces
from zoo.inference.speech.tts import DEFAULT_VOICE, Speaker, speaker_for
from zoo.inference.subtitles import Layout
from zoo.pretrained.catalogue import DEFAULT_TRANSCRIBER, is_served, locate

Outcome = Transcript | ZooError  # a recording's transcript, or why it cannot be read
Results = Generator[Segment | Outcome, None, None]  # each recording's segments, then its outcome

_SUFFIXES = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}
_SUBTITLES = ("srt", "vtt")
# A command may differ in these arguments from the one that it resumes. Any other is compared.
_FREE_ON_RESUMING = ("audio", "output_dir", "overwrite", "batch_size", "run")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", nargs="+", type=Path, metavar="AUDIO", help="a recording's file, or - for stdin")
    about = "write plain text (the default), JSON with word times, or SRT or WebVTT subtitles"
    add("--format", choices=list(_SUFFIXES), help=about)
    add("--live", action="store_true", help="print words as they become certain, as audio arrives")
    about = "time the words of this transcript, and write them (by default as SRT)"
    add("--align", type=Path, metavar="TEXT_FILE", help=about)
    about = "mix the channels (the default), or transcribe each separately, as for a call's sides"
    add("--channels", choices=["mix", "separate"], default="mix", help=about)
    about = "read this audio track: its number, from 1, or language (default: the file's default)"
    add("--track", metavar="N|LANGUAGE", help=about)
    about = "give each word its times; with no --format, the output is JSON"
    add("--word_timestamps", action="store_true", help=about)
    about = "write one transcript for each recording into this folder; a second run resumes"
    add("--output_dir", type=Path, help=about)
    add("--overwrite", action="store_true", help="replace output files that already exist")
    add("--speak", type=Path, metavar="OUT.wav", help="also synthesise the text into this WAV file")
    add("--voice", help=f"the Piper voice for --speak, by name or file (default: {DEFAULT_VOICE})")
    add_layout_options(parser, "max_line_width", "max_lines", "max_cue_seconds")
    groups = ["speech", "voice", "search", "parallel", "running"]
    add_model_options(parser, groups, DEFAULT_TRANSCRIBER)


def run(arguments: argparse.Namespace) -> None:
    """Exits with 1 if a recording is unreadable, cut short or damaged, after doing all the rest."""
    arguments.format = _format(arguments)
    layout = given_layout(arguments, arguments.format in _SUBTITLES)
    _check_flags(arguments)
    if arguments.live:
        print_live(arguments, layout)
        return
    speaker = _speaker(arguments)
    transcribe = _write_transcripts if arguments.output_dir else _print_transcripts
    if not transcribe(arguments, layout, speaker):
        sys.exit(1)


def output_path(arguments: argparse.Namespace, recording: Path) -> Path:
    """Returns the file in `--output_dir` that gets this recording's transcript."""
    stem = "stdin" if str(recording) == "-" else recording.stem
    return arguments.output_dir / (stem + _SUFFIXES[_format(arguments)])


def _format(arguments: argparse.Namespace) -> str:
    if arguments.format:
        return arguments.format
    if arguments.word_timestamps:
        return "json"
    return "srt" if arguments.align else "text"


def _check_flags(arguments: argparse.Namespace) -> None:
    if arguments.word_timestamps and arguments.format == "text":
        raise ZooError("plain text has no times; use --word_timestamps with json, srt or vtt")
    if len(arguments.audio) > 1 and not arguments.output_dir:
        if arguments.format in _SUBTITLES:
            raise ZooError("subtitles for several recordings need --output_dir")
        if arguments.format == "text" and arguments.channels == "separate":
            raise ZooError("separate channels for several recordings need --output_dir")


def _speaker(arguments: argparse.Namespace) -> Speaker | None:
    if not (arguments.speak or arguments.voice):
        return None
    speaker = speaker_for(arguments.audio, arguments.speak, arguments.voice)
    # A transcript's file does not hold enough to speak from, so this command cannot resume.
    outputs = [arguments.speak.expanduser()]
    if arguments.output_dir:
        outputs.append(output_path(arguments, arguments.audio[0]))
    for output in outputs:
        if output.exists() and not arguments.overwrite:
            raise ZooError(f"{output} exists; name another, or use --overwrite")
    return speaker


def _results(arguments: argparse.Namespace, recordings: Sequence[Path], streaming: bool) -> Results:
    """Loads the model and transcribes. Segments come only if `streaming`, each when it is known."""
    yield from load_model(arguments, "transcribe").stream(
        recordings,
        with_segments=streaming,
        channels=arguments.channels,
        track=arguments.track,
        timestamps=arguments.format != "text" or bool(arguments.speak),
        word_timestamps=arguments.word_timestamps,
        align=arguments.align,
        progress=bool(arguments.align) or not (streaming and sys.stdout.isatty()),
    )


class _NextRecording:
    """The next recording's part of `results`: first its `segments`, and then its `outcome`."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._next = next(results)

    def segments(self) -> Iterator[Segment]:
        while isinstance(self._next, Segment):
            yield self._next
            self._next = next(self._results)

    def outcome(self) -> Outcome:
        assert not isinstance(self._next, Segment), "read the segments first"
        return self._next


def _print_transcripts(
    arguments: argparse.Namespace, layout: Layout, speaker: Speaker | None
) -> bool:
    """Prints text and cues as they are decoded. Returns whether every recording was intact."""
    form, all_intact = arguments.format, True
    with contextlib.closing(_results(arguments, arguments.audio, form != "json")) as results:
        for path in arguments.audio:
            recording = _NextRecording(results)
            if form != "json":
                for piece in _pieces(recording.segments(), form, layout):
                    print(piece, end="", flush=True)
            outcome = recording.outcome()
            # An unreadable recording gets a line too, so that line N is that of recording N.
            if form == "json":
                print("null" if isinstance(outcome, ZooError) else _json(outcome, path))
            elif form == "text":
                print()
            all_intact &= _finish(outcome, arguments, speaker)
    return all_intact


def _write_transcripts(
    arguments: argparse.Namespace, layout: Layout, speaker: Speaker | None
) -> bool:
    """Writes the transcripts that `--output_dir` lacks, and prints the path of each transcript.
    Returns whether every recording was intact, also those that an earlier run did."""
    outputs = {path: output_path(arguments, path) for path in arguments.audio}
    folder = TranscriptFolder(outputs, _options(arguments))
    finished = {} if arguments.overwrite else folder.finished()
    missing = [path for path in outputs if path not in finished]
    all_intact = True
    with contextlib.closing(_results(arguments, missing, streaming=False)) as results:
        for path, output in outputs.items():
            if record := finished.get(path):
                folder.keep(path, record)
                print(output)
                all_intact &= not record.damaged
                continue
            outcome = _NextRecording(results).outcome()
            if isinstance(outcome, Transcript):
                content = _content(outcome, path, arguments.format, layout)
                folder.write(path, content, outcome.warnings, outcome.damaged)
                print(output)
            all_intact &= _finish(outcome, arguments, speaker)
    return all_intact


def _finish(outcome: Outcome, arguments: argparse.Namespace, speaker: Speaker | None) -> bool:
    """Reports an error, or speaks the transcript. Returns whether the recording was intact."""
    if isinstance(outcome, ZooError):
        print(f"error: {outcome}", file=sys.stderr)
        return False
    if speaker:
        speaker.speak(outcome, arguments.task == "translate")
    return not outcome.damaged


def _pieces(segments: Iterable[Segment], form: str, layout: Layout) -> Iterable[str]:
    return subtitles.pieces(segments, form, layout) if form in _SUBTITLES else text_pieces(segments)


def _json(transcript: Transcript, path: Path) -> str:
    return transcript.to_json(audio=str(path).encode(errors="replace").decode())


def _content(transcript: Transcript, path: Path, form: str, layout: Layout) -> str:
    if form in _SUBTITLES:
        return "".join(subtitles.pieces(transcript.segments, form, layout))
    return (_json(transcript, path) if form == "json" else transcript.text) + "\n"


def _options(arguments: argparse.Namespace) -> dict[str, str]:
    """Returns the flags that can change a transcript. A file or a model counts by its content."""
    options = {}
    for name, value in vars(arguments).items():
        # Flags that are not given are left out, so that a later release may add some.
        if name in _FREE_ON_RESUMING or value is None or value is False:
            continue
        if name == "model":
            options[name] = _model_version(value)
        else:
            options[name] = checksum(value) if isinstance(value, Path) else str(value)
    return options


def _model_version(model: str) -> str:
    """Returns a key that changes when a folder is trained again, or a download is updated."""
    if is_served(model):
        return model  # A server's replicas may be at several versions, so only its address counts.
    folder = locate(model)
    # Subfolders do not count, since `--output_dir` may be one.
    files = (path for path in folder.path.iterdir() if path.is_file())
    version = folder.fingerprint if folder.repository else fingerprint(files)
    return hashlib.sha256(version.encode()).hexdigest()
