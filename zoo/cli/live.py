"""`zoo transcribe --live`: reads audio while the model works, and prints each addition at once."""

import argparse
import contextlib
import dataclasses
import itertools
import json
import logging
import math
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.cli.options import load_model, refuse_flags
from zoo.data.audio.read import SAMPLE_RATE, name_of, stream_channels
from zoo.data.audio.tracks import Track
from zoo.inference import subtitles
from zoo.inference.speech.live import LiveTranscriber
from zoo.inference.speech.transcript import Segment, text_pieces

logger = logging.getLogger(__name__)

# All in seconds.
_BLOCK = 0.1  # of audio that is read at a time
_BEHIND = 3  # of waiting audio, from which the user is told
_LONGEST_STEP = 60
_LONGEST_BACKLOG = 600  # 38 MB
_GRACE = 0.5  # after Ctrl-C, for the program that writes to our pipe to send its last audio
_PATIENCE = 10  # without any audio, after which the user is told


def print_live(arguments: argparse.Namespace, layout: subtitles.Layout) -> None:
    """Prints the last words however the input ends. The exit status then tells how it did."""
    others = ["output_dir", "overwrite", "speak", "voice", "draft", "align"]
    refuse_flags(arguments, others, "--live")
    if len(arguments.audio) > 1:
        raise ZooError("--live takes one recording, usually - for standard input")
    # Reading starts before the model loads, since a recorder loses sound once its pipe is full.
    backlog = Backlog(_source(arguments.audio[0]), arguments.track)
    live = load_model(arguments, "transcribe").live(channels=arguments.channels)
    with _stopping_on_interrupt(backlog):
        for piece in _pieces(_steps(live, backlog), arguments.format, layout):
            print(piece, end="", flush=True)
    if backlog.error:
        raise backlog.error
    if backlog.stopped:
        raise KeyboardInterrupt
    if backlog.damaged:
        sys.exit(1)


class Backlog:
    """The audio that has arrived and is not yet transcribed. A thread reads it from `source`.

    Attributes:
        damaged: whether sound was lost in the input.
        error: what ended the reading, if not the end of the input.
        stopped: whether `stop` was called.
    """

    def __init__(self, source: Any, track: Track = None) -> None:
        self.damaged = False
        self.error: Exception | None = None
        self.stopped = False
        self._name = name_of(source)
        self._deadline = math.inf  # of reading
        self._seconds_read = 0.0
        self._ended = threading.Event()
        self._blocks: queue.Queue[np.ndarray] = queue.Queue(round(_LONGEST_BACKLOG / _BLOCK))
        threading.Thread(target=self._read, args=[source, track], daemon=True).start()

    def stop(self) -> None:
        """Ends the input shortly. What has arrived by then is still given out."""
        self.stopped, self._deadline = True, time.monotonic() + _GRACE

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yields all the samples that are waiting each time, so a slow caller gets larger steps."""
        seconds_given = 0.0
        warn_from: float = _BEHIND
        overdue = time.monotonic() + _PATIENCE
        while True:
            is_over = self._ended.is_set() or time.monotonic() > self._deadline
            if self._blocks.full() and warn_from < math.inf:
                warn_from = math.inf
                self._warn("ten minutes behind, so reading pauses; a recorder may lose sound")
            if len(samples := self._take()):
                overdue = math.inf
                if (seconds := self._seconds_read - seconds_given) >= warn_from:
                    warn_from = 2 * seconds
                    self._warn(f"{seconds:.0f} s behind, so steps are larger; no audio is dropped")
                seconds_given += len(samples) / SAMPLE_RATE
                yield samples
            elif is_over:
                return
            elif time.monotonic() > overdue:
                overdue = math.inf
                self._warn("no audio yet; MP4 and AU are read only once they end, so send WAV")

    def _take(self) -> np.ndarray:
        blocks = [np.zeros(0, "float32")]
        with contextlib.suppress(queue.Empty):
            blocks.append(self._blocks.get(timeout=_BLOCK))
            while len(blocks) * _BLOCK < _LONGEST_STEP:
                blocks.append(self._blocks.get_nowait())
        return np.concatenate(blocks)

    def _read(self, source: Any, track: Track) -> None:
        blocks = stream_channels(
            source, self._warn, track=track, damaged=self._on_damage, block_seconds=_BLOCK
        )
        try:
            for block in blocks:
                self._seconds_read += len(block) / SAMPLE_RATE
                self._blocks.put(block[:, 0])
                if time.monotonic() > self._deadline:
                    break
        except Exception as error:  # The main thread raises it, after the words so far.
            self.error = error
        finally:
            self._ended.set()

    def _on_damage(self, message: str) -> None:
        self.damaged = True
        self._warn(message)

    def _warn(self, message: str) -> None:
        logger.warning(f"{self._name}: {message}")


def _source(path: Any) -> Any:
    if str(path) != "-":
        return path
    if sys.stdin.isatty():
        raise ZooError("--live needs audio piped to it; docs/live.md shows how for a microphone")
    # Python aborts at its exit if a thread is waiting in a buffered read of standard input.
    stream: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    stream.name = name_of(path)
    return stream


@contextlib.contextmanager
def _stopping_on_interrupt(backlog: Backlog) -> Iterator[None]:
    """Makes the first Ctrl-C end the input, so that the last words are still printed."""

    def stop(*_: object) -> None:
        backlog.stop()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    usual = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _steps(live: LiveTranscriber, backlog: Backlog) -> Iterator[tuple[list[Segment], float]]:
    """Yields each step's additions, and the seconds of audio so far."""
    for samples in backlog:
        yield live.feed(samples), live.seconds
    yield live.finish(), live.seconds


def _pieces(
    steps: Iterator[tuple[list[Segment], float]], form: str, layout: subtitles.Layout
) -> Iterator[str]:
    if form in ("srt", "vtt"):
        return subtitles.pieces(subtitles.gathered(steps, layout), form, layout)
    additions = (addition for step, _ in steps for addition in step)
    if form == "json":
        return (json.dumps(dataclasses.asdict(x), ensure_ascii=False) + "\n" for x in additions)
    return itertools.chain(text_pieces(additions), ["\n"])
